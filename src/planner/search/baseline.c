// Comparing a plan that recomputes with the same layout's that does not. Where a rank holds little
// more than one layer's activations anyway, as with offloading or one micro-batch in flight, what a
// recomputation works in can outweigh what it frees. No estimate is exact enough to tell.
#include "planner/search/candidates.h"

#include "base/integer.h"

// It need not fit. But lowering ends at the first variant that does not, or if it takes too much.
static stc_status lower_baseline(stc_search_state *s, stc_candidate c, stc_plan *out_plan,
                                 bool *out_is_whole) {
    stc_planner *planner = s->planner;
    c.layout.selective = false;
    c.layout.recomputation = STC_NEW(&planner->heap, stc_stage_recomputation, c.layout.stages);
    STC_TRY(stc_heap_status(&planner->heap));
    stc_plan *plan = planner->plan;
    planner->plan = out_plan;
    stc_status refusal = STC_OK;
    stc_status status = stc_lower_candidate(planner, &c, stc_trial_rounds(s, &c), &refusal);
    planner->plan = plan;
    *out_is_whole =
        !status && (!refusal || (s->asked->variants == 1 && !planner->programs_are_large));
    stc_status_free(refusal);
    return status;
}

// A rank's program depends on no other rank's recomputation, so each decides alone.
static stc_status drop_layers(stc_planner *planner, const stc_plan *baseline, stc_candidate *c,
                              bool *out_dropped) {
    bool *keeps_all = STC_NEW(&planner->heap, bool, c->layout.degrees.ranks);
    for (int rank = 0; keeps_all && rank < c->layout.degrees.ranks; rank++) {
        const stc_needs *own = &planner->plan->needs[rank], *plain = &baseline->needs[rank];
        int64_t more = stc_needs_bytes(own, false) - stc_needs_bytes(plain, false);
        keeps_all[rank] = more > 0 || (!more && own->bytes[STC_SPACE_OFFLOADED_ACTIVATIONS] >
                                                    plain->bytes[STC_SPACE_OFFLOADED_ACTIVATIONS]);
        *out_dropped |= keeps_all[rank];
    }
    c->keeps_all = keeps_all;
    return stc_heap_status(&planner->heap);
}

// All ranks share one compiled model, so the fullest and their sum decide for all.
static bool holds_more(const stc_plan *plan, const stc_plan *baseline) {
    int64_t fullest = 0, fullest_plain = 0, more = 0;
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++) {
        int64_t own = stc_needs_bytes(&plan->needs[rank], false);
        int64_t plain = stc_needs_bytes(&baseline->needs[rank], false);
        fullest = stc_max(fullest, own);
        fullest_plain = stc_max(fullest_plain, plain);
        more += own - plain;
    }
    return fullest > fullest_plain || more > 0;
}

stc_status stc_drop_useless_recomputation(stc_search_state *s, stc_candidate *c,
                                          bool *out_dropped) {
    *out_dropped = false;
    stc_plan baseline = {0};
    bool is_whole = false;
    stc_status status = lower_baseline(s, *c, &baseline, &is_whole);
    if (is_whole && c->layout.selective) {
        *out_dropped = holds_more(s->planner->plan, &baseline);
        c->layout.selective = !*out_dropped;
    } else if (is_whole) {
        status = drop_layers(s->planner, &baseline, c, out_dropped);
    }
    stc_plan_clear(&baseline);
    return status;
}
