// Adding a timed invocation to the timeline. The invocation happens whatever becomes of that, so a
// lack of memory only leaves the timeline short, and never keeps a rank from a call that the others
// make.
#include "train/trainer.h"

#include "train/tracing/clock_offset.h"

#include <math.h>

enum { BARRIERS = 6 };

void stc_trainer_record(stc_trainer *trainer, bool on) {
    trainer->tracing = on;
}

stc_timeline stc_trainer_timeline(const stc_trainer *trainer) {
    return (stc_timeline){.spans = trainer->spans.items,
                          .count = trainer->spans.count,
                          .passes = trainer->recorded_passes.items,
                          .pass_count = trainer->recorded_passes.count,
                          .clocks = trainer->clocks};
}

// ---- Clocks ----

// Each gather is a barrier, and tells of the one before. The inbox has room for this, because every
// rank's scalars in a pass are more than an interval.
static stc_status compare_clocks(stc_trainer *trainer, bool first) {
    if (!trainer->options.world)
        return STC_OK;
    int own = trainer->options.world->rank;
    stc_interval *all = (stc_interval *)trainer->inbox.data;
    stc_interval visit = {0}, bounds = {-INFINITY, INFINITY};
    for (int round = 0; round <= BARRIERS; round++) {
        all[own] = visit;
        visit.start = stc_clock_seconds();
        STC_TRY(stc_workers_gather(trainer->workers, "the clocks", all, sizeof *all));
        visit.end = stc_clock_seconds();
        if (round)
            bounds = stc_clock_offset_intersect(bounds, stc_clock_offset_bounds(all[own], all[0]));
    }
    all[own] = bounds;
    STC_TRY(stc_workers_gather(trainer->workers, "the clocks", all, sizeof *all));
    for (int rank = 1; trainer->clocks && rank < stc_all_ranks(trainer); rank++) {
        if (first)
            trainer->clocks[rank] = stc_clock_offset_estimate(all[rank]);
        else
            stc_clock_offset_widen(&trainer->clocks[rank], all[rank]);
    }
    return STC_OK;
}

// A GPU's times are counted back from a moment that the host sees a little late. They are late by
// no more than the first of them is after the invocation's start.
static stc_status allow_for_gpus(stc_trainer *trainer, double began) {
    if (trainer->options.device != STC_CUDA)
        return STC_OK;
    double *lags = (double *)trainer->inbox.data;
    for (int rank = 0; rank < stc_all_ranks(trainer); rank++) {
        const stc_executor *executor = stc_workers_executor(trainer->workers, rank);
        int count =
            trainer->invocation.program->ranks[rank / trainer->options.replicas].spans.count;
        double earliest = INFINITY;
        for (int i = 0; executor && i < count; i++)
            if (executor->times[i].end != 0)
                earliest = fmin(earliest, executor->times[i].start);
        lags[rank] = isfinite(earliest) ? fabs(earliest - began) : 0;
    }
    STC_TRY(stc_workers_gather(trainer->workers, "the clocks", lags, sizeof *lags));
    for (int rank = 0; trainer->clocks && rank < stc_all_ranks(trainer); rank++)
        trainer->clocks[rank].lag = fmax(trainer->clocks[rank].lag, lags[rank]);
    return STC_OK;
}

// ---- Passes ----

static void note_stages(stc_trainer *trainer, const stc_model_signature *signature,
                        stc_timeline_pass *pass) {
    const int *stage_of = trainer->placement.stage_of_layer;
    STC_LIST(stc_stage_link) links = {0};
    for (int i = 0; i < signature->buffers.count; i++) {
        const stc_logical_buffer *buffer = &signature->buffers.items[i];
        if (stage_of[buffer->from] != stage_of[buffer->to])
            STC_PUSH(&trainer->heap, &links,
                     (stc_stage_link){stage_of[buffer->from], stage_of[buffer->to]});
    }
    bool *has_backward = STC_NEW(&trainer->heap, bool, trainer->placement.stages);
    for (int layer = 0; has_backward && layer < signature->layer_count; layer++)
        has_backward[stage_of[layer]] |= signature->layers[layer].works[STC_PHASE_INPUT] ||
                                         signature->layers[layer].works[STC_PHASE_WEIGHT];
    pass->links = links.items;
    pass->link_count = links.count;
    pass->has_backward = has_backward;
}

static bool note_pass(stc_trainer *trainer, const stc_pass *running) {
    stc_timeline_pass pass = {.step = trainer->step.number, .micro_batches = running->key.rounds};
    while (running->program.data_order[pass.last_micro_batch] != pass.micro_batches - 1)
        pass.last_micro_batch++;
    int replicas = trainer->options.replicas;
    for (int replica = 0; replica < replicas; replica++)
        pass.last_replicas += stc_invocation_micro_batch(&trainer->invocation,
                                                         pass.last_micro_batch, replica, replicas)
                                  ->compiled != NULL;
    note_stages(trainer, running->signature, &pass);
    return trainer->clocks && pass.has_backward &&
           STC_PUSH(&trainer->heap, &trainer->recorded_passes, pass);
}

// An update whose step has no recorded pass is left out.
static bool note_update(stc_trainer *trainer) {
    int count = trainer->recorded_passes.count;
    stc_timeline_pass *pass = count ? &trainer->recorded_passes.items[count - 1] : NULL;
    if (!pass || pass->step != trainer->step.number || pass->updated)
        return false;
    pass->updated = true;
    return true;
}

// ---- Spans ----

// What did not run, as an empty micro-batch or a gather of fresh weights, still has the zeros that
// the last call left.
static stc_status collect_spans(stc_trainer *trainer, int rank, bool wanted) {
    int replicas = trainer->options.replicas;
    const stc_rank_program *own = &trainer->invocation.program->ranks[rank / replicas];
    const stc_executor *executor = stc_workers_executor(trainer->workers, rank);
    stc_interval *times = executor ? executor->times : (stc_interval *)trainer->inbox.data;
    STC_TRY(stc_workers_broadcast(trainer->workers, "a timeline", rank, times,
                                  own->spans.count * (int64_t)sizeof *times));
    for (int i = 0; i < own->spans.count; i++) {
        stc_interval time = times[i];
        times[i] = (stc_interval){0};
        if (!wanted || time.end == 0)
            continue;
        stc_span span = own->spans.items[i];
        span.rank = rank;
        span.peer = span.peer < 0 ? -1 : span.peer * replicas + rank % replicas;
        span.step = trainer->step.number;
        span.pass = trainer->recorded_passes.count - 1;
        span.start = time.start - trainer->clocks[rank].offset;
        span.end = time.end - trainer->clocks[rank].offset;
        STC_PUSH(&trainer->heap, &trainer->spans, span);
    }
    return STC_OK;
}

static stc_status collect_all(stc_trainer *trainer, bool wanted) {
    for (int rank = 0; rank < stc_all_ranks(trainer); rank++)
        STC_TRY(collect_spans(trainer, rank, wanted));
    return STC_OK;
}

stc_status stc_record_pass(stc_trainer *trainer, const stc_pass *pass) {
    bool first = !trainer->clocks;
    if (first)
        trainer->clocks = STC_NEW(&trainer->heap, stc_rank_clock, stc_all_ranks(trainer));
    STC_TRY(compare_clocks(trainer, first));
    double began = stc_clock_seconds();
    STC_TRY(stc_workers_invoke(trainer->workers, &trainer->invocation));
    STC_TRY(compare_clocks(trainer, false));
    STC_TRY(allow_for_gpus(trainer, began));
    return collect_all(trainer, note_pass(trainer, pass));
}

stc_status stc_record_update(stc_trainer *trainer) {
    STC_TRY(stc_workers_invoke(trainer->workers, &trainer->invocation));
    return collect_all(trainer, note_update(trainer));
}
