#include "train/plan/diagram.h"

#include <string.h>

stc_bound *stc_create_bounds(const stc_estimator *e, int count, stc_heap *heap) {
    const stc_schedule *schedule = e->simulation->schedule;
    stc_bound *bounds = STC_NEW(heap, stc_bound, count);
    stc_stage_counts *counts = STC_NEW(heap, stc_stage_counts, (int64_t)count * schedule->stages);
    double *ranks = STC_NEW(heap, double, (int64_t)count * schedule->ranks);
    if (!bounds || !counts || !ranks)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        bounds[i] =
            (stc_bound){STC_SECONDS, &counts[i * schedule->stages], &ranks[i * schedule->ranks]};
    return bounds;
}

static void reset(const stc_estimator *e, stc_cut_measure measure, stc_bound *bound) {
    const stc_schedule *schedule = e->simulation->schedule;
    bound->measure = measure;
    memset(bound->counts, 0, (size_t)schedule->stages * sizeof *bound->counts);
    memset(bound->ranks, 0, (size_t)schedule->ranks * sizeof *bound->ranks);
}

void stc_explain_bound(const stc_estimator *e, stc_cut_measure measure, int rank, stc_bound *bound,
                       int64_t *effort) {
    reset(e, measure, bound);
    bound->ranks[rank] = 1;
    *effort -= e->simulation->order.count / 2;
    if (measure == STC_SECONDS)
        stc_explain_makespan(e->simulation, bound->counts);
    else if (!(e->c->offload & STC_OFFLOAD_ACTIVATIONS))
        stc_explain_peak(e->simulation, rank, bound->counts);
}

void stc_mix_bounds(const stc_estimator *e, const stc_bound *bounds, const double *shares,
                    int count, stc_bound *mixture) {
    const stc_schedule *schedule = e->simulation->schedule;
    reset(e, bounds->measure, mixture);
    for (int i = 0; i < count; i++) {
        for (int stage = 0; shares[i] > 0 && stage < schedule->stages; stage++)
            stc_add_counts(&mixture->counts[stage], shares[i], &bounds[i].counts[stage]);
        for (int rank = 0; rank < schedule->ranks; rank++)
            mixture->ranks[rank] += shares[i] * bounds[i].ranks[rank];
    }
}
