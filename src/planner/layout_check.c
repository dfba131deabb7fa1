// The options of a layout, checked against each other, the model's layers and the ranks at hand.
#include "planner/layout_check.h"

#include "base/integer.h"
#include "base/status.h"
#include "pipe/schedule/schedule.h"

#include <stagecoach/format.h>

#include <inttypes.h>
#include <stdio.h>

static bool is_fixed(const stc_trainer_options *options) {
    return options->scheduler && options->scheduler->fixed;
}

static int64_t count_stages(const stc_trainer_options *options, int64_t ranks) {
    int64_t on_one = options->scheduler ? stc_scheduler_stages(options->scheduler, 1) : 1;
    return is_fixed(options) ? on_one : ranks * (on_one > 1 ? on_one : 1);
}

static stc_status check_stage_count(const stc_trainer_options *options,
                                    const stc_layout_wording *wording) {
    int64_t stages = count_stages(options, options->ranks);
    stc_short_text listed = stc_format_amount(options->stage_count, "stage");
    if (stages == options->stage_count)
        return STC_OK;
    if (!is_fixed(options) && stages == options->ranks)
        return stc_fail(STC_INVALID,
                        "%s lists %s, but %s is %d; give one number for each rank, or use %s %d",
                        wording->layers_per_stage, listed.text, wording->ranks, options->ranks,
                        wording->ranks, options->stage_count);
    return stc_fail(STC_INVALID,
                    "%s lists %s, but %s has %" PRId64 " on %s; give one number for each stage",
                    wording->layers_per_stage, listed.text, options->scheduler->name, stages,
                    stc_format_amount(options->ranks, "rank").text);
}

int stc_asked_pipeline_ranks(const stc_trainer_options *options) {
    if (options->ranks || !options->layers_per_stage)
        return options->ranks;
    return (int)stc_max(options->stage_count / count_stages(options, 1), 1);
}

static stc_status check_cut(stc_trainer_options *options, int layers,
                            const stc_layout_wording *wording) {
    options->ranks = stc_asked_pipeline_ranks(options);
    STC_TRY(check_stage_count(options, wording));
    int64_t total = 0;
    for (int stage = 0; stage < options->stage_count; stage++) {
        STC_REQUIRE(options->layers_per_stage[stage] >= 1,
                    "stage %d is given %d layers, and needs at least 1", stage,
                    options->layers_per_stage[stage]);
        total += options->layers_per_stage[stage];
    }
    STC_REQUIRE(total == layers,
                "%s adds up to %s, but this model has %d%s; make it add up to %d, or use %s",
                wording->layers_per_stage, stc_format_amount(total, "layer").text, layers,
                wording->layers_remark, layers, wording->open_cut);
    return STC_OK;
}

static stc_status check_depth(const stc_trainer_options *options, int layers,
                              const stc_layout_wording *wording) {
    int ranks = options->ranks ? options->ranks : 1;
    int64_t stages = count_stages(options, ranks);
    if (stages <= layers)
        return STC_OK;
    STC_REQUIRE(is_fixed(options) || stages != ranks,
                "%s %d needs at least %d layers, but this model has %d; use %s %d or less",
                wording->ranks, ranks, ranks, layers, wording->ranks, layers);
    int64_t most = layers / count_stages(options, 1); // 0 for a fixed schedule
    stc_short_text way_out = {"another schedule"};
    if (most)
        snprintf(way_out.text, sizeof way_out.text, "%.64s %" PRId64 " or less", wording->ranks,
                 most);
    return stc_fail(STC_INVALID, "%s has %s on %s, but this model has only %s; use %s",
                    options->scheduler->name, stc_format_amount(stages, "stage").text,
                    stc_format_amount(ranks, "rank").text, stc_format_amount(layers, "layer").text,
                    way_out.text);
}

static stc_status check_shard_size(const stc_trainer_options *options,
                                   const stc_layout_wording *wording) {
    int size = options->sharding.shard_size;
    if (options->sharding.strategy != STC_SHARD_HYBRID) {
        STC_REQUIRE(!size, "%s does nothing alone; add %s", wording->shard_size, wording->hybrid);
        return STC_OK;
    }
    STC_REQUIRE(size >= 1, "%s needs to know how many replicas share a copy of the model; add %s",
                wording->hybrid, wording->shard_size);
    int cp = (int)stc_max(options->context_parallel, 1);
    stc_short_text times_cp = {""};
    if (cp > 1)
        snprintf(times_cp.text, sizeof times_cp.text, " times %.64s %d", wording->context_parallel,
                 cp);
    STC_REQUIRE(options->replicas * cp % size == 0,
                "%s %d does not divide %s %d%s; change one of them", wording->shard_size, size,
                wording->replicas, options->replicas, times_cp.text);
    return STC_OK;
}

static stc_status check_micro_batches(const stc_trainer_options *options, int64_t batch_rows,
                                      const stc_layout_wording *wording) {
    int64_t fixed = options->scheduler->fixed->micro_batches, replicas = options->replicas;
    int64_t rows = options->micro_batch_rows ? options->micro_batch_rows : 1;
    int64_t rounds = stc_divide_up(stc_divide_up(batch_rows, rows), replicas);
    if (rounds == fixed)
        return STC_OK;
    stc_short_text other_way = {""};
    if (batch_rows % (fixed * replicas) == 0)
        snprintf(other_way.text, sizeof other_way.text, ", or %.64s %" PRId64,
                 wording->micro_batch_rows, batch_rows / (fixed * replicas));
    return stc_fail(STC_INVALID,
                    "%s fixes the micro-batches at %" PRId64 ", but %s %" PRId64 " makes %" PRId64
                    "%s; use %s %.0f%s",
                    options->scheduler->name, fixed, wording->batch_rows, batch_rows, rounds,
                    replicas > 1 ? " for each replica" : "", wording->batch_rows,
                    (double)(fixed * replicas) * (double)rows, other_way.text);
}

stc_status stc_layout_check_schedule(stc_trainer_options *options, int64_t batch_rows,
                                     const stc_layout_wording *wording) {
    if (!is_fixed(options))
        return STC_OK;
    stc_layout_wording whole = stc_whole_wording(wording);
    wording = &whole;
    int ranks = options->scheduler->fixed->ranks;
    STC_REQUIRE(!options->ranks || options->ranks == ranks,
                "%s has rows for %s, but %s is %d; leave %s out", options->scheduler->name,
                stc_format_amount(ranks, "rank").text, wording->ranks, options->ranks,
                wording->ranks);
    options->ranks = ranks;
    return batch_rows > 0 && options->replicas > 0
               ? check_micro_batches(options, batch_rows, wording)
               : STC_OK;
}

static stc_status check_layout(stc_trainer_options *options, const stc_model *model, int layers,
                               int started, stc_layout_wording wording) {
    STC_REQUIRE(options->ranks >= 0 && options->replicas >= 0 && started >= 0,
                "a count of ranks or replicas must not be negative");
    STC_TRY(stc_layout_check_schedule(options, 0, &wording));
    if (options->layers_per_stage)
        STC_TRY(check_cut(options, layers, &wording));
    STC_TRY(stc_check_mesh(options, model, started, &wording));
    STC_TRY(check_depth(options, layers, &wording));
    return check_shard_size(options, &wording);
}

stc_status stc_layout_check(stc_trainer_options *options, int layers, int started,
                            const stc_layout_wording *wording) {
    return check_layout(options, NULL, layers, started, stc_whole_wording(wording));
}

stc_status stc_layout_check_model(stc_trainer_options *options, const stc_model *model, int started,
                                  const stc_layout_wording *wording) {
    bool open = stc_chooses_tp_or_cp(options, model, started);
    STC_TRY(check_layout(options, model, stc_model_layer_count(model), started,
                         stc_whole_wording(wording)));
    if (open && options->replicas > 1)
        options->replicas = 0;
    return STC_OK;
}
