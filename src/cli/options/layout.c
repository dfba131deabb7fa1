#include "cli/options/layout.h"

#include "cli/options/micro_batch.h"
#include "cli/options/schedule_choice.h"
#include "cli/output/console.h"

#include <inttypes.h>
#include <string.h>

static stc_status check_balance(int layers, settings *s) {
    if (!s->balance.count)
        return STC_OK;
    int64_t ranks = schedule_ranks(s);
    bool one_each = !s->schedule_file && schedule_stages(s, 1) == 1;
    if (!one_each && schedule_stages(s, ranks ? ranks : 1) != s->balance.count)
        return stc_fail(STC_INVALID,
                        "--balance lists %s, but %s has %" PRId64
                        " on %s; give one number for each stage",
                        stc_format_amount(s->balance.count, "stage").text, s->schedule,
                        schedule_stages(s, ranks ? ranks : 1),
                        stc_format_amount(ranks ? ranks : 1, "rank").text);
    if (one_each && ranks != s->balance.count)
        return stc_fail(STC_INVALID,
                        "--balance lists %s, but --pp is %" PRId64
                        "; give one number for each rank, or use --pp %d",
                        stc_format_amount(s->balance.count, "stage").text, s->pp, s->balance.count);
    s->pp = ranks;
    int64_t listed = 0;
    for (int stage = 0; stage < s->balance.count; stage++)
        listed += s->balance.layers[stage];
    if (listed == layers)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--balance adds up to %s, but this model has %d (the embedding, two for each "
                    "block, and the head); make it add up to %d, or use --balance cost",
                    stc_format_amount(listed, "layer").text, layers, layers);
}

static stc_status fit_to_launcher(settings *s, int ranks) {
    const char *owner = s->gpu ? "the cluster" : "the launcher";
    if (s->pp && s->dp && s->pp * s->dp != ranks)
        return stc_fail(STC_INVALID,
                        "--pp %" PRId64 " --dp %" PRId64 " needs %s, but %s started %d; "
                        "start as many, or leave one of the two options out",
                        s->pp, s->dp, stc_format_amount(s->pp * s->dp, "rank").text, owner, ranks);
    int64_t given = s->pp ? s->pp : s->dp;
    if (!given)
        return STC_OK;
    if (ranks % given && s->schedule_file)
        return stc_fail(STC_INVALID,
                        "%s has rows for %s, which do not divide %s's %d; start a "
                        "multiple of %" PRId64,
                        s->schedule, stc_format_amount(given, "rank").text, owner, ranks, given);
    if (ranks % given)
        return stc_fail(
            STC_INVALID, "--%s %" PRId64 " does not divide %s's %s; start a multiple of %" PRId64,
            s->pp ? "pp" : "dp", given, owner, stc_format_amount(ranks, "rank").text, given);
    *(s->pp ? &s->dp : &s->pp) = ranks / given;
    return STC_OK;
}

static stc_status check_sharding(const settings *s) {
    bool hybrid = s->shard && strcmp(s->shard, "hybrid") == 0;
    if (hybrid && !s->shard_size)
        return stc_fail(STC_INVALID, "--shard hybrid needs to know how many replicas share a copy "
                                     "of the model; add --shard-size");
    if (!hybrid && s->shard_size)
        return stc_fail(STC_INVALID, "--shard-size does nothing alone; add --shard hybrid");
    if (hybrid && s->dp % s->shard_size)
        return stc_fail(STC_INVALID,
                        "--shard-size %" PRId64 " does not divide --dp %" PRId64
                        "; change one of them",
                        s->shard_size, s->dp);
    return STC_OK;
}

static stc_status check_depth(const settings *s, int layers) {
    int64_t ranks = s->pp ? s->pp : 1;
    int64_t stages = schedule_stages(s, ranks);
    if (stages <= layers)
        return STC_OK;
    if (stages == ranks && !s->schedule_file)
        return stc_fail(STC_INVALID,
                        "--pp %" PRId64 " needs at least %" PRId64
                        " layers, but this model has %d; use --pp %d or less",
                        ranks, ranks, layers, layers);
    int64_t most = layers / schedule_stages(s, 1); // 0 for a file
    stc_short_text way_out = {"another schedule"};
    if (most)
        snprintf(way_out.text, sizeof way_out.text, "--pp %" PRId64 " or less", most);
    return stc_fail(STC_INVALID, "%s has %s on %s, but this model has only %s; use %s", s->schedule,
                    stc_format_amount(stages, "stage").text, stc_format_amount(ranks, "rank").text,
                    stc_format_amount(layers, "layer").text, way_out.text);
}

stc_status layout_check(settings *s, int layers, int ranks) {
    STC_TRY(check_balance(layers, s));
    if (ranks)
        STC_TRY(fit_to_launcher(s, ranks));
    else if (s->pp && !s->dp)
        s->dp = 1;
    else if (s->dp && !s->pp)
        s->pp = 1;
    STC_TRY(check_depth(s, layers));
    return check_sharding(s);
}

static stc_recompute chosen_recompute(const settings *s) {
    for (stc_recompute mode = 0; s->recompute && stc_recompute_name(mode); mode++)
        if (strcmp(stc_recompute_name(mode), s->recompute) == 0)
            return mode;
    return STC_RECOMPUTE_AUTO;
}

static stc_strategy chosen_strategy(const settings *s) {
    for (stc_strategy strategy = 0; s->shard && stc_strategy_name(strategy); strategy++)
        if (strcmp(stc_strategy_name(strategy), s->shard) == 0)
            return strategy;
    return STC_SHARD_AUTO;
}

static unsigned chosen_offload(const settings *s) {
    const char *list = s->offload ? s->offload : "";
    return (strstr(list, "activations") ? STC_OFFLOAD_ACTIVATIONS : 0U) |
           (strstr(list, "optimizer") ? STC_OFFLOAD_OPTIMIZER : 0U) |
           (strstr(list, "parameters") ? STC_OFFLOAD_PARAMETERS : 0U);
}

stc_dtype layout_dtype(const char *name) {
    if (strcmp(name, "bf16") == 0)
        return STC_BF16;
    return strcmp(name, "fp16") == 0 ? STC_F16 : STC_F32;
}

const char *layout_dtype_name(stc_dtype dtype) {
    return dtype == STC_BF16 ? "bf16" : dtype == STC_F16 ? "fp16" : "fp32";
}

void layout_suit_device(settings *s, const stc_language_model *model, int64_t gpus) {
    if (!s->precision)
        s->precision = s->device.kind == STC_CUDA ? "bf16" : "fp32";
    if (!s->micro_batch_size)
        s->micro_batch_size = micro_batch_default_rows(s, model, gpus);
}

void layout_request(const settings *s, stc_trainer_options *options) {
    options->device = s->device.kind;
    options->gpus = s->device.gpus;
    options->gpu_count = s->device.count;
    options->ranks = (int)s->pp;
    options->replicas = (int)s->dp;
    options->sharding = (stc_sharding){
        .strategy = chosen_strategy(s), .shard_size = (int)s->shard_size, .exact = s->exact};
    options->threads = (int)s->threads;
    options->micro_batch_rows = s->micro_batch_size;
    options->scheduler = s->scheduler.name ? &s->scheduler : NULL;
    options->layers_per_stage = s->balance.layers;
    options->stage_count = s->balance.count;
    options->balance = s->balance.kind;
    options->recompute = chosen_recompute(s);
    options->offload = chosen_offload(s);
    options->precision.parameters = layout_dtype(s->precision);
    options->memory_limit = s->memory_limit;
    options->timeout = s->timeout;
    options->warn = console_pass_on;
}

void layout_adopt(settings *s, stc_layout layout) {
    s->pp = layout.ranks;
    s->dp = layout.replicas;
    s->shard = stc_strategy_name(layout.sharding.strategy);
    if (strcmp(s->shard, "hybrid") == 0)
        s->shard_size = layout.sharding.shard_size;
    s->threads = layout.threads;
    s->schedule = layout.scheduler->name;
    if (strcmp(s->schedule, "interleaved") == 0)
        s->chunks = layout.stages / layout.ranks;
    s->recompute = stc_recompute_name(layout.recompute);
}
