#include "train/tracing/tracer.h"

#include "base/integer.h"
#include "base/memory.h"
#include "train/tracing/clock_offset.h"
#include "train/tracing/span_reader.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { BARRIERS = 6 };

void stc_tracer_clear(stc_tracer *tracer) {
    stc_free(tracer->spans.items);
    stc_heap_clear(&tracer->heap);
    *tracer = (stc_tracer){0};
}

static stc_mesh_sizes mesh_of(const stc_tracer *tracer) {
    return stc_storage_mesh(&tracer->placement->storage);
}

stc_timeline stc_tracer_timeline(const stc_tracer *tracer) {
    stc_mesh_sizes mesh = tracer->placement ? mesh_of(tracer) : (stc_mesh_sizes){0};
    return (stc_timeline){.spans = tracer->spans.items,
                          .count = tracer->spans.count,
                          .passes = tracer->passes.items,
                          .pass_count = tracer->passes.count,
                          .clocks = tracer->clocks,
                          .pp = mesh.pp,
                          .dp = mesh.dp,
                          .cp = mesh.cp,
                          .tp = mesh.tp};
}

static int world_size(const stc_tracer *tracer) {
    return stc_mesh_rank_count(mesh_of(tracer));
}

static int spans_of_rank(const stc_tracer *tracer, const stc_program *program, int rank) {
    return program->ranks[stc_coordinates_of(mesh_of(tracer), rank).pp].needs.spans;
}

// ---- Clocks ----

// Each gather is a barrier, and tells when each rank entered and left the one before.
static stc_status compare_clocks(stc_tracer *tracer, bool first) {
    const stc_group *world = stc_worker_threads_world(tracer->workers);
    if (!world)
        return STC_OK;
    stc_time_range *all = (stc_time_range *)tracer->scratch->data;
    stc_time_range barrier = {0}, bounds = {-INFINITY, INFINITY};
    for (int round = 0; round <= BARRIERS; round++) {
        all[world->rank] = barrier;
        barrier.start = stc_clock_seconds();
        STC_TRY(stc_worker_threads_gather(tracer->workers, "the clocks", all, sizeof *all));
        barrier.end = stc_clock_seconds();
        if (round)
            bounds = stc_clock_offset_intersect(bounds,
                                                stc_clock_offset_bounds(all[world->rank], all[0]));
    }
    all[world->rank] = bounds;
    STC_TRY(stc_worker_threads_gather(tracer->workers, "the clocks", all, sizeof *all));
    for (int rank = 1; tracer->clocks && rank < world->size; rank++) {
        if (first)
            tracer->clocks[rank] = stc_clock_offset_estimate(all[rank]);
        else
            stc_clock_offset_widen(&tracer->clocks[rank], all[rank]);
    }
    return STC_OK;
}

// A GPU's times are counted back from a moment that the host sees a little late. They are late by
// no more than the first of them is after the pass's start.
static stc_status measure_gpu_lag(stc_tracer *tracer, const stc_program *program) {
    const stc_placement_options *options = &tracer->placement->options;
    if (!options->compiled.backend->accelerator)
        return STC_OK;
    double *lags = (double *)tracer->scratch->data;
    for (int rank = 0; rank < world_size(tracer); rank++) {
        const stc_executor *executor = stc_worker_threads_executor(tracer->workers, rank);
        double earliest = INFINITY;
        for (int i = 0; executor && executor->times && i < spans_of_rank(tracer, program, rank);
             i++)
            if (executor->times[i].end != 0)
                earliest = fmin(earliest, executor->times[i].start);
        lags[rank] = isfinite(earliest) ? fabs(earliest - tracer->pass_began) : 0;
    }
    STC_TRY(stc_worker_threads_gather(tracer->workers, "the clocks", lags, sizeof *lags));
    for (int rank = 0; tracer->clocks && rank < world_size(tracer); rank++)
        tracer->clocks[rank].lag = fmax(tracer->clocks[rank].lag, lags[rank]);
    return STC_OK;
}

// ---- Spans ----

static bool keeps_spans(const stc_tracer *tracer) {
    return !tracer->only_on_rank_0 || stc_worker_threads_first_rank(tracer->workers) == 0;
}

// For a pass and its update.
static void reserve_spans(stc_tracer *tracer, const stc_program *pass) {
    int64_t count = tracer->spans.count, wanted = count;
    for (int rank = 0; rank < world_size(tracer); rank++)
        wanted += spans_of_rank(tracer, pass, rank) + 1;
    if (wanted <= tracer->spans.capacity)
        return;
    wanted = stc_min(stc_max(stc_max(wanted, tracer->planned_spans), 2 * count), INT_MAX);
    stc_span *spans = stc_allocate(wanted, sizeof *spans);
    if (!spans)
        return;
    if (count)
        memcpy(spans, tracer->spans.items, (size_t)count * sizeof *spans);
    stc_free(tracer->spans.items);
    tracer->spans.items = spans;
    tracer->spans.capacity = (int)wanted;
}

static void add_span(stc_tracer *tracer, int rank, stc_span span) {
    stc_coordinates peer = stc_coordinates_of(mesh_of(tracer), rank);
    peer.pp = span.peer;
    span.rank = rank;
    span.peer = span.peer < 0 ? -1 : stc_rank_at(mesh_of(tracer), peer);
    span.pass = tracer->passes.count - 1;
    span.step = tracer->passes.items[span.pass].step;
    span.start -= tracer->clocks[rank].offset;
    span.end -= tracer->clocks[rank].offset;
    if (tracer->spans.count < tracer->spans.capacity)
        tracer->spans.items[tracer->spans.count++] = span;
}

// Only the rank's own process has its instructions, so that one sends the spans.
static stc_status collect_spans_of_rank(stc_tracer *tracer, const stc_invocation *invocation,
                                        int rank, bool wanted) {
    const stc_executor *executor = stc_worker_threads_executor(tracer->workers, rank);
    stc_span_reader reader =
        executor ? stc_span_reader_of(executor, invocation) : (stc_span_reader){0};
    stc_span *spans = (stc_span *)tracer->scratch->data;
    for (int left = spans_of_rank(tracer, invocation->program, rank); left > 0;
         left -= STC_SPANS_AT_A_TIME) {
        int count = (int)stc_min(left, STC_SPANS_AT_A_TIME);
        for (int i = 0; executor && i < count; i++)
            spans[i] = stc_next_span(&reader);
        int64_t bytes = count * (int64_t)sizeof *spans;
        STC_TRY((tracer->only_on_rank_0 ? stc_worker_threads_send_to_rank_0
                                        : stc_worker_threads_broadcast)(
            tracer->workers, "a timeline", rank, spans, bytes));
        for (int i = 0; wanted && i < count; i++)
            if (spans[i].end != 0)
                add_span(tracer, rank, spans[i]);
    }
    return STC_OK;
}

// If they are wanted, they join the timeline's last pass.
static stc_status collect_spans(stc_tracer *tracer, const stc_invocation *invocation, bool wanted) {
    wanted &= keeps_spans(tracer);
    for (int rank = 0; rank < world_size(tracer); rank++)
        STC_TRY(collect_spans_of_rank(tracer, invocation, rank, wanted));
    return STC_OK;
}

// ---- Passes and updates ----

static void describe_stages(stc_tracer *tracer, const stc_model_signature *signature,
                            stc_timeline_pass *pass) {
    const int *stage_of = tracer->placement->stage_of_layer;
    STC_LIST(stc_stage_link) links = {0};
    for (int i = 0; i < signature->buffers.count; i++) {
        const stc_logical_buffer *buffer = &signature->buffers.items[i];
        if (stage_of[buffer->from] != stage_of[buffer->to])
            STC_PUSH(&tracer->heap, &links,
                     (stc_stage_link){stage_of[buffer->from], stage_of[buffer->to]});
    }
    bool *has_backward = STC_NEW(&tracer->heap, bool, tracer->placement->stages);
    for (int stage = 0; has_backward && stage < tracer->placement->stages; stage++)
        has_backward[stage] = stc_stage_has_backward(tracer->placement, signature, stage);
    pass->links = links.items;
    pass->link_count = links.count;
    pass->has_backward = has_backward;
}

stc_status stc_tracer_begin_pass(stc_tracer *tracer) {
    bool first = !tracer->clocks;
    if (first)
        tracer->clocks = STC_NEW(&tracer->heap, stc_rank_clock, world_size(tracer));
    STC_TRY(compare_clocks(tracer, first));
    tracer->pass_began = stc_clock_seconds();
    return STC_OK;
}

stc_status stc_tracer_end_pass(stc_tracer *tracer, int64_t step, const stc_invocation *invocation,
                               const stc_model_signature *signature, int rounds) {
    STC_TRY(compare_clocks(tracer, false));
    STC_TRY(measure_gpu_lag(tracer, invocation->program));
    stc_timeline_pass pass = {.step = step, .micro_batches = rounds};
    int replicas = tracer->placement->options.replicas, used = rounds;
    while (!invocation->micro_batches[(int64_t)(used - 1) * replicas].compiled)
        used--;
    const int *data_order = invocation->program->data_order;
    while (data_order[pass.last_micro_batch] != used - 1)
        pass.last_micro_batch++;
    bool *empty = used < rounds ? STC_NEW(&tracer->heap, bool, rounds) : NULL;
    for (int micro_batch = 0; empty && micro_batch < rounds; micro_batch++)
        empty[micro_batch] = data_order[micro_batch] >= used;
    pass.empty = empty;
    for (int replica = 0; replica < replicas; replica++)
        pass.last_replicas +=
            stc_invocation_micro_batch(invocation, pass.last_micro_batch, replica, replicas)
                ->compiled != NULL;
    describe_stages(tracer, signature, &pass);
    if (keeps_spans(tracer))
        reserve_spans(tracer, invocation->program);
    bool added =
        tracer->clocks && pass.has_backward && STC_PUSH(&tracer->heap, &tracer->passes, pass);
    return collect_spans(tracer, invocation, added);
}

stc_status stc_tracer_end_update(stc_tracer *tracer, int64_t step, const stc_program *update,
                                 bool wanted) {
    int count = tracer->passes.count;
    stc_timeline_pass *pass = count ? &tracer->passes.items[count - 1] : NULL;
    bool added = wanted && pass && pass->step == step && !pass->updated;
    if (added)
        pass->updated = true;
    return collect_spans(tracer, &(stc_invocation){.program = update, .is_update = true}, added);
}
