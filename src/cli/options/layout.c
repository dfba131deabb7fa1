#include "cli/options/layout.h"

#include "cli/output/console.h"

#include <string.h>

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

void layout_suit_device(settings *s, micro_batch_workload workload) {
    if (!s->precision)
        s->precision = s->device.kind == STC_CUDA ? "bf16" : "fp32";
    if (!s->micro_batch_size)
        s->micro_batch_size = micro_batch_default_rows(s, workload);
}

void layout_request(const settings *s, stc_trainer_options *options) {
    options->device = s->device.kind;
    options->gpus = s->device.gpus;
    options->gpu_count = s->device.count;
    options->ranks = (int)s->pp;
    options->replicas = (int)s->dp;
    options->tensor_parallel = (int)s->tp;
    options->context_parallel = (int)s->cp;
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
    options->precision.parameters = s->precision ? layout_dtype(s->precision) : STC_F32;
    options->precision.reduction = layout_dtype(s->reduce_dtype);
    options->memory_limit = s->memory_limit;
    options->timeout = s->timeout;
    options->detect_anomaly = s->detect_anomaly;
    options->warn = console_pass_on;
}

static stc_layout_wording wording_of(const settings *s) {
    return (stc_layout_wording){
        .ranks = "--pp",
        .replicas = "--dp",
        .tensor_parallel = "--tp",
        .context_parallel = "--cp",
        .layers_per_stage = "--balance",
        .shard_size = "--shard-size",
        .micro_batch_rows = "--micro-batch-size",
        .batch_rows = "--batch-size",
        .open_cut = "--balance cost",
        .hybrid = "--shard hybrid",
        .starter = s->gpu ? "the cluster" : "the launcher",
        .layers_remark = " (the embedding, two for each block, and the head)",
    };
}

stc_status layout_check_schedule(settings *s, int64_t batch_rows) {
    stc_layout_wording wording = wording_of(s);
    stc_trainer_options options = {0};
    layout_request(s, &options);
    STC_TRY(stc_layout_check_schedule(&options, batch_rows, &wording));
    s->pp = options.ranks;
    return STC_OK;
}

stc_status layout_check_degrees(const settings *s, const stc_model *model) {
    stc_layout_wording wording = wording_of(s);
    stc_trainer_options options = {.tensor_parallel = (int)s->tp,
                                   .context_parallel = (int)s->cp,
                                   .sharding.exact = s->exact,
                                   .precision.reduction = layout_dtype(s->reduce_dtype)};
    return stc_layout_check_model(&options, model, 0, &wording);
}

stc_status layout_check(settings *s, const stc_model *model, int ranks) {
    stc_layout_wording wording = wording_of(s);
    stc_trainer_options options = {0};
    layout_request(s, &options);
    STC_TRY(stc_layout_check_model(&options, model, ranks, &wording));
    s->pp = options.ranks;
    s->dp = options.replicas;
    return STC_OK;
}

int layout_rank_count(stc_layout layout) {
    return layout.ranks * layout_ranks_per_stage(layout);
}

int layout_ranks_per_stage(stc_layout layout) {
    return layout.replicas * layout.context_parallel * layout.tensor_parallel;
}

void layout_adopt(settings *s, stc_layout layout) {
    s->pp = layout.ranks;
    s->dp = layout.replicas;
    s->tp = layout.tensor_parallel;
    s->cp = layout.context_parallel;
    s->shard = stc_strategy_name(layout.sharding.strategy);
    if (strcmp(s->shard, "hybrid") == 0)
        s->shard_size = layout.sharding.shard_size;
    s->threads = layout.threads;
    s->schedule = layout.scheduler->name;
    if (strcmp(s->schedule, "interleaved") == 0)
        s->chunks = layout.stages / layout.ranks;
    s->recompute = stc_recompute_name(layout.recompute);
}
