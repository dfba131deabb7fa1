// How much of the model the later ranks can take, which keeps the earlier from taking too little.
#include "train/plan/diagram.h"

#include <math.h>

double stc_bulk(const stc_load *load, stc_cut_measure measure) {
    const double *phases = load->work.phases;
    return measure == STC_SECONDS ? phases[0] + phases[1] + phases[2] : load->resident.device;
}

static stc_reach find_rates(const stc_selection *chain, const stc_bound *bound, int rank) {
    double rates[3] = {INFINITY, INFINITY, INFINITY};
    for (int at = 0; at < chain->count; at++) {
        const stc_stage *stage = &chain->diagram->stages[chain->edges[at]];
        double *rate = &rates[(stage->rank >= rank) + (stage->rank > rank)];
        double share = stc_bound_share(bound, stage, &stage->cost);
        double bulk = stc_bulk(&stage->load, bound->measure);
        if (bulk > 0 && share < *rate * bulk)
            *rate = share / bulk;
    }
    for (int i = 0; i < STC_COUNT(rates); i++)
        rates[i] = isinf(rates[i]) ? 0 : rates[i];
    return (stc_reach){
        .before = fmin(rates[0], rates[1]), .own = rates[1], .after = fmin(rates[2], rates[1])};
}

// From the last rank back, each takes as much as its bound could let it.
void stc_find_reaches(stc_brief brief, const stc_selection *chain, stc_reach *out_reaches) {
    const stc_estimator *e = brief.estimator;
    double all = 0;
    for (int layer = 0; layer < e->planner->layers; layer++)
        all += stc_bulk(&e->layers[layer], brief.bounds->measure);
    double through = all;
    for (int rank = e->c->mesh.ranks - 1; rank >= 0; rank--) {
        stc_reach r = find_rates(chain, &brief.bounds[rank], rank);
        *brief.effort -= chain->count;
        r.all = all;
        r.least_through = through - 1e-9 * all; // for rounding
        out_reaches[rank] = r;
        double over = r.own * through + r.after * (all - through) - brief.ceiling;
        through = r.own > 1.001 * r.before ? fmax(0, over / (r.own - r.before)) : 0;
    }
}
