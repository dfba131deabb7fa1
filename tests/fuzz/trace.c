// The input is a trace.
#include "fuzz/small_run.h"

#include <math.h>
#include <stdlib.h>

static void gather_and_sum(stc_graph *graph, const void *weight, stc_tuple *tuple) {
    stc_value x =
        stc_all_gather(graph, stc_mesh_group(graph, STC_AXIS_DP), stc_batch_input(graph, "x"), 0);
    x = stc_multiply(graph, x, stc_use(graph, *(const stc_parameter *)weight));
    x = stc_all_reduce(graph, stc_mesh_group(graph, STC_AXIS_TP), x, STC_SUM);
    stc_add_loss(graph, "sum", stc_sum(graph, x), STC_PER_ROW, NULL);
    tuple->count = 0;
}

static stc_status create_meshed_trainer(stc_trainer_options options, int64_t rows,
                                        stc_trainer **out_trainer) {
    stc_model *model = NULL;
    STC_TRY(stc_model_create(&model));
    stc_parameter weight = stc_model_add_parameter(model, STC_TYPE(STC_F32, 2),
                                                   (stc_parameter_options){.mean = 1}, "w");
    stc_model_add_layer(model, gather_and_sum, &weight, sizeof weight, "layer");
    options.optimizer = stc_sgd(0.01);
    options.threads = 1;
    stc_status status = stc_trainer_create(model, small_batch(rows), &options, out_trainer);
    stc_model_destroy(model);
    return status;
}

// Each span is given the next microsecond, so that the seeds are the same in every run.
static void add_trace(stc_trainer_options options, int64_t rows) {
    stc_trainer *trainer = NULL;
    REQUIRE_OK((options.tensor_parallel ? create_meshed_trainer
                                        : create_small_trainer)(options, rows, &trainer));
    stc_trainer_record(trainer, true);
    REQUIRE_OK(stc_trainer_step(trainer, small_batch(rows), NULL));
    stc_timeline timeline = stc_trainer_timeline(trainer);
    stc_span *spans = calloc((size_t)timeline.count, sizeof *spans);
    REQUIRE(spans);
    for (int index = 0; index < timeline.count; index++) {
        spans[index] = timeline.spans[index];
        spans[index].start = 1e-6 * index;
        spans[index].end = 1e-6 * (index + 1);
    }
    timeline.spans = spans;
    REQUIRE_OK(stc_trace_write("seed.json", timeline, stc_trainer_layout(trainer)));
    ADD_SEED(contents("seed.json"));
    free(spans);
    stc_trainer_destroy(trainer);
}

static void prepare(void) {
    add_trace((stc_trainer_options){.ranks = 1, .scheduler = stc_scheduler_find("zbv")}, 1);
    add_trace((stc_trainer_options){.ranks = 2,
                                    .scheduler = stc_scheduler_find("gpipe"),
                                    .recompute = STC_RECOMPUTE_ALWAYS},
              2);
    add_trace((stc_trainer_options){.ranks = 2, .scheduler = stc_scheduler_find("zb1p")}, 2);
    for (stc_prefetch prefetch = 0; prefetch <= STC_PREFETCH_OFF; prefetch++)
        add_trace((stc_trainer_options){.replicas = 2,
                                        .scheduler = stc_scheduler_find("1f1b"),
                                        .sharding = {.strategy = STC_SHARD_FULL,
                                                     .backward_prefetch = prefetch}},
                  2);
    add_trace((stc_trainer_options){.ranks = 1,
                                    .replicas = 2,
                                    .tensor_parallel = 2,
                                    .scheduler = stc_scheduler_find("1f1b")},
              2);
}

// The command indexes its own tables with these.
static void check_ranges(stc_trace_facts facts) {
    for (int64_t index = 0; index < facts.timeline.count; index++) {
        const stc_span *span = &facts.timeline.spans[index];
        REQUIRE(span->rank >= 0 &&
                span->rank < facts.ranks * facts.replicas * facts.timeline.cp * facts.timeline.tp);
        REQUIRE(!stc_span_is_layer_collective(span->kind) || stc_mesh_axis_name(span->axis));
        REQUIRE(span->stage >= -1 && span->stage < facts.stages);
        REQUIRE(span->pass >= 0 && span->pass < facts.timeline.pass_count);
        REQUIRE(span->micro_batch < facts.timeline.passes[span->pass].micro_batches);
        REQUIRE(span->start >= 0 && span->start <= span->end);
    }
}

static bool run(const input *in) {
    stc_trace *trace = NULL;
    put_file("trace.json", in->parts[0]);
    if (!accepted(stc_trace_read("trace.json", &trace)))
        return false;
    check_ranges(stc_trace_describe(trace));
    stc_audit audit;
    bool whole = accepted(stc_trace_audit(trace, &audit));
    if (whole) {
        REQUIRE(audit.listed <= audit.violation_count && !audit.listed == !audit.violation_count);
        REQUIRE(isfinite(audit.pass_seconds) && isfinite(audit.bubble) && audit.bubble <= 1);
        REQUIRE(audit.violation_count || audit.bubble > -1e-6);
    }
    stc_trace_destroy(trace);
    return whole;
}

const target trace_target = {
    "trace",
    "F I W B R UPDATE SEND_F RECV_F SEND_B RECV_B GATHER REDUCE LAYER X b e M gpipe 1f1b zb1p "
    "interleaved zbv vhalf always never except-last none grad-op full hybrid before after off "
    "ALL_GATHER REDUCE_SCATTER ALL_REDUCE ALL_TO_ALL axis phase pp dp cp tp "
    "traceEvents otherData stage micro_batch peer unit layer last_layer during 0>1, 1>0, 0F0, 0W0,",
    prepare,
    run,
};
