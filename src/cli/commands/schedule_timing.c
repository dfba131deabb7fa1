#include "cli/commands/schedule_timing.h"

#include <stagecoach/ext/op.h>

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

// ---- An op that passes its first input on, late ----

// Its gradient rule gives I to the first input and W to the second.
typedef struct delay {
    double seconds[3]; // by action kind
    int64_t kind;
} delay;

static double seconds_of(const stc_call *call) {
    const delay *d = call->attributes;
    return d->seconds[d->kind];
}

// As on a fast device, so that the model's few real operations count for nothing beside it.
static double operations_of(const stc_call *call) {
    return 1e15 * seconds_of(call);
}

static stc_status sleep_and_pass_on(const stc_call *call) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    int64_t nanoseconds = end.tv_nsec + llround(seconds_of(call) * 1e9);
    end.tv_sec += nanoseconds / 1000000000;
    end.tv_nsec = nanoseconds % 1000000000;
    stc_tensor_set(&call->outputs[0], 0, stc_tensor_get(&call->inputs[0], 0));
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward);

static const stc_op delay_op = {
    .name = "delay",
    .attributes_size = sizeof(delay),
    .gradient = differentiate,
    .cost = operations_of,
    .kernel = sleep_and_pass_on,
};

static void differentiate(stc_graph *graph, stc_backward *backward) {
    delay d = *(const delay *)backward->attributes;
    for (int input = 0; input < 2; input++) {
        d.kind = input ? STC_WEIGHT_GRADIENT : STC_INPUT_GRADIENT;
        backward->input_gradients[input] =
            STC_APPLY(graph, &delay_op, &d, backward->output_gradients[0]);
    }
}

// ---- The model ----

typedef struct layer {
    stc_parameter weight;
    delay delay;
    bool last;
} layer;

// Stage 0 begins with this. Without a weight before it, its delay would have no I.
static void forward_source(stc_graph *graph, const void *data, stc_tuple *tuple) {
    stc_value weight = stc_use(graph, ((const layer *)data)->weight);
    *tuple = (stc_tuple){1, {stc_add(graph, stc_batch_input(graph, "x"), weight)}};
}

static void forward_delay(stc_graph *graph, const void *data, stc_tuple *tuple) {
    const layer *l = data;
    tuple->values[0] =
        STC_APPLY(graph, &delay_op, &l->delay, tuple->values[0], stc_use(graph, l->weight));
    if (l->last)
        stc_add_loss(graph, "sum", stc_sum(graph, tuple->values[0]), STC_PER_ROW, NULL);
}

static void add_layer(stc_model *model, stc_layer_forward *forward, layer l) {
    int number = stc_model_layer_count(model);
    l.weight = stc_model_add_parameter(model, STC_TYPE(STC_F32, 1), (stc_parameter_options){0},
                                       "weight %d", number);
    stc_model_add_layer(model, forward, &l, sizeof l, "layer %d", number);
}

// `counts` has room for a number for each stage, and starts as zeros.
static void add_layers(stc_model *model, const timed_run *run, int *counts) {
    stc_schedule_shape shape = run->shape;
    for (int stage = 0; stage < shape.stages; stage++)
        counts[shape.rank_of_stage[stage]]++;
    add_layer(model, forward_source, (layer){0});
    for (int stage = 0; stage < shape.stages; stage++) {
        double chunks = counts[shape.rank_of_stage[stage]];
        delay d = {{run->costs.forward / chunks, run->costs.input_gradient / chunks,
                    run->costs.weight_gradient / chunks},
                   STC_FORWARD};
        add_layer(model, forward_delay, (layer){.delay = d, .last = stage == shape.stages - 1});
    }
}

// ---- The run ----

static double bubble_of(stc_timeline timeline, int64_t step, int ranks) {
    double busy = 0, start = INFINITY, end = -INFINITY;
    for (const stc_span *span = timeline.spans; span < timeline.spans + timeline.count; span++) {
        if (span->step != step || span->kind > STC_SPAN_BACKWARD)
            continue;
        busy += span->end - span->start;
        start = fmin(start, span->start);
        end = fmax(end, span->end);
    }
    return 1 - busy / (ranks * (end - start));
}

static stc_status take_steps(const timed_run *run, stc_trainer *trainer, stc_batch batch,
                             measurement *out_measurement) {
    int64_t fastest = 0;
    out_measurement->seconds = INFINITY;
    stc_trainer_record(trainer, true);
    for (int64_t step = 1; step <= run->steps; step++) {
        double start = stc_clock_seconds();
        STC_TRY(stc_trainer_step(trainer, batch, NULL));
        double seconds = stc_clock_seconds() - start;
        if (seconds < out_measurement->seconds) {
            out_measurement->seconds = seconds;
            fastest = step;
        }
    }
    stc_timeline timeline = stc_trainer_timeline(trainer);
    out_measurement->bubble = bubble_of(timeline, fastest, run->shape.ranks);
    return run->trace ? stc_trace_write(run->trace, timeline, stc_trainer_layout(trainer)) : STC_OK;
}

static stc_status train(const timed_run *run, stc_model *model, int *counts, const float *rows,
                        measurement *out_measurement) {
    add_layers(model, run, counts);
    for (int stage = 0; stage < run->shape.stages; stage++)
        counts[stage] = stage ? 1 : 2;
    stc_batch_tensor x = {"x", STC_TYPE(STC_F32, run->shape.micro_batches), rows, 0};
    stc_batch batch = {&x, 1};
    stc_schedule_costs costs = run->costs;
    stc_trainer_options options = {
        .optimizer = stc_sgd(0),
        .device = STC_CPU,
        .ranks = run->shape.ranks,
        .replicas = 1,
        .threads = 1,
        .scheduler = run->scheduler,
        .layers_per_stage = counts,
        .stage_count = run->shape.stages,
        .recompute = STC_RECOMPUTE_NEVER,
        // Ten minutes more than if no two ranks ever worked at once.
        .timeout = 600 + (costs.forward + costs.input_gradient + costs.weight_gradient) *
                             run->shape.ranks * run->shape.micro_batches,
    };
    stc_trainer *trainer = NULL;
    STC_TRY(stc_trainer_create(model, batch, &options, &trainer));
    stc_status status = stc_status_while_running(take_steps(run, trainer, batch, out_measurement));
    stc_trainer_destroy(trainer);
    return status;
}

stc_status schedule_time(const timed_run *run, measurement *out_measurement) {
    // Or each sleep may be 50 microseconds late. The ranks inherit it.
    prctl(PR_SET_TIMERSLACK, 1UL);
    stc_model *model = NULL;
    STC_TRY(stc_model_create(&model));
    int *counts = calloc((size_t)run->shape.stages, sizeof *counts);
    float *rows = calloc((size_t)run->shape.micro_batches, sizeof *rows);
    stc_status status =
        counts && rows ? train(run, model, counts, rows, out_measurement) : stc_out_of_memory();
    free(counts);
    free(rows);
    stc_model_destroy(model);
    return status;
}
