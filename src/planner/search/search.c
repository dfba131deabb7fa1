// Lowering the candidates, fastest first, until one fits.
#include "planner/search/candidates.h"

#include "checkpoint/policy.h"

#include <limits.h>
#include <math.h>

// A plan that is larger than its estimate is made again with more recomputation, so many times.
enum { MOST_CORRECTIONS = 4 };

// The most plans that are made in search of the fastest, and the share of its time that one more
// must promise to gain.
enum { MOST_TRIALS = 48 };
static const double least_gain = 1e-3;

static const stc_recompute_way never = {.recompute = STC_RECOMPUTE_NEVER};
static const stc_recompute_way ways[] = {
    {STC_RECOMPUTE_SELECTIVE, .selective = true},
    {.recompute = STC_RECOMPUTE_EXCEPT_LAST},
    {STC_RECOMPUTE_EXCEPT_LAST, .prefers_r = true},
    {STC_RECOMPUTE_EXCEPT_LAST, .selective = true},
    {STC_RECOMPUTE_EXCEPT_LAST, .selective = true, .prefers_r = true},
};

// Advice, and a candidate that skips rounds, may leave no plan that can be run.
static stc_status lower(stc_search_state *s, const stc_candidate *c, stc_status *refusal) {
    s->lowered = *c;
    if (s->planner->advising && s->planner->programs_are_large)
        return stc_lower_candidate(s->planner, c, INT_MAX, refusal);
    if (s->planner->advising && stc_is_costly_to_lower(s, c))
        return stc_lower_candidate(s->planner, c, 1, refusal);
    int trial = stc_trial_rounds(s, c);
    if (trial < stc_all_rounds(s, c)) {
        STC_TRY(stc_lower_candidate(s->planner, c, trial, refusal));
        if (*refusal || c->skipped_rounds)
            return STC_OK;
    }
    return stc_lower_candidate(s->planner, c, INT_MAX, refusal);
}

// Adds to the candidate's estimates what they lacked of the plan that was made for it. One that was
// too large lowers none, or two such plans could each lead back to the other.
static stc_status correct_estimates(stc_search_state *s, stc_candidate *c, bool too_large) {
    stc_demand *unseen = STC_NEW(&s->planner->heap, stc_demand, c->layout.degrees.ranks);
    for (int rank = 0; unseen && rank < c->layout.degrees.ranks; rank++) {
        stc_demand lacked = s->planner->plan->demands[rank];
        stc_add_demand(&lacked, -1, c->estimated[rank]);
        if (too_large && c->unseen)
            lacked = (stc_demand){.device = fmax(lacked.device, 0),
                                  .host = fmax(lacked.host, 0),
                                  .graphs = fmax(lacked.graphs, 0)};
        unseen[rank] = c->unseen ? c->unseen[rank] : (stc_demand){0};
        stc_add_demand(&unseen[rank], 1, lacked);
    }
    c->unseen = unseen;
    return stc_heap_status(&s->planner->heap);
}

// A candidate that recomputes just enough by its estimate is mostly a little too large.
static stc_status fit_recomputation(stc_search_state *s, stc_candidate *c, stc_status *refusal) {
    stc_candidate tried = *c;
    for (int corrections = 0;; corrections++) {
        STC_TRY(stc_refine_cut(s, &tried));
        STC_TRY(lower(s, &tried, refusal));
        if (!corrections)
            *c = tried;
        if (!*refusal || !stc_recomputes_layers(c->layout.recompute) ||
            tried.estimates.excess > 0 || corrections == MOST_CORRECTIONS)
            return STC_OK;
        STC_TRY(correct_estimates(s, &tried, true));
        tried.spare = corrections + 1 < MOST_CORRECTIONS ? tried.spare : 1;
    }
}

// Work stealing needs scratch memory, which no estimate sees and a run can do without.
static stc_status try_candidate(stc_search_state *s, stc_candidate *c, stc_status *refusal) {
    for (;; c->layout.kernel_threads = c->layout.degrees.threads) {
        STC_TRY(fit_recomputation(s, c, refusal));
        if (!*refusal || !stc_steals_work(&c->layout))
            return STC_OK;
    }
}

// The fastest cut may go right up to the limit by its estimate, and so over it by its plan. Cuts
// that leave ever more to spare are tried then, and last the leanest.
static stc_status back_off(stc_search_state *s, stc_candidate c, stc_status *refusal) {
    static const double spares[] = {0.05, 0.15, 1};
    if (s->asked->layers_per_stage || s->asked->balance == STC_BALANCE_MEMORY)
        return STC_OK;
    for (int i = 0; i < STC_COUNT(spares) && *refusal && c.estimates.excess <= 0; i++) {
        double refused_bytes = c.estimates.worst_bytes;
        c.spare = spares[i];
        STC_TRY(stc_refine_cut(s, &c));
        if (c.estimates.worst_bytes < refused_bytes)
            STC_TRY(lower(s, &c, refusal));
    }
    return STC_OK;
}

static stc_status try_hard(stc_search_state *s, stc_candidate *c, stc_status *refusal) {
    STC_TRY(try_candidate(s, c, refusal));
    return back_off(s, *c, refusal);
}

// `c` is the nearest to fitting, and by its estimate does not.
static stc_status try_nearest(stc_search_state *s, stc_candidate c, stc_status *refusal) {
    if (c.estimates.excess >= STC_CLEAR_MARGIN && stc_is_costly_to_lower(s, &c)) {
        s->planner->plan->layout.degrees = c.layout.degrees; // advice starts from its mesh
        stc_status_free(*refusal);
        *refusal = stc_status_wrap(stc_report_shortfall(c.estimates.shortfall), "by an estimate");
        return STC_OK;
    }
    STC_TRY(try_hard(s, &c, refusal));
    if (*refusal || !c.skipped_rounds)
        return STC_OK;
    c.skipped_rounds = 0;
    return try_hard(s, &c, refusal);
}

// An estimate leaves some memory out. So once a plan has proved too large, only clearly leaner ones
// are worth making, and last the leanest of all.
static stc_status try_in_order(stc_search_state *s, stc_status *refusal) {
    if (!s->candidates.count) {
        *refusal = stc_fail(STC_INVALID, "no layout is fast enough");
        return STC_OK;
    }
    stc_candidate *leanest = s->candidates.items, *tried = NULL;
    for (stc_candidate *c = leanest; c < s->candidates.items + s->candidates.count; c++) {
        if (c->estimates.excess > 0)
            break;
        if (!tried || c->least_bytes <= 0.99 * tried->least_bytes) {
            STC_TRY(try_candidate(s, tried = c, refusal));
            if (!*refusal)
                return STC_OK;
        }
        leanest = c->least_bytes < leanest->least_bytes ? c : leanest;
    }
    if (tried && leanest != tried)
        STC_TRY(try_candidate(s, leanest, refusal));
    if (tried)
        return back_off(s, *leanest, refusal);
    if (!s->planner->advising)
        return try_nearest(s, *leanest, refusal);
    stc_status_free(*refusal);
    *refusal = stc_fail(STC_INVALID, "it does not fit");
    return STC_OK;
}

// Of the last plan that was refused. Without one, an estimate was far over.
static double bytes_too_many(const stc_planner *planner) {
    const stc_plan *plan = planner->plan;
    if (!plan->demands)
        return INFINITY;
    stc_shortfall s =
        stc_find_shortfall(&planner->hardware, plan->demands, plan->layout.degrees.ranks,
                           stc_ranks_of_a_stage(plan->layout.degrees));
    return s.needed - s.available;
}

static bool is_faster(const stc_candidate *c, const stc_candidate *other, double by_share) {
    return stc_handicapped_seconds(c) < (1 - by_share) * stc_handicapped_seconds(other);
}

// Lowers the fastest candidate, corrects its estimate by that plan, and ranks it anew, until none
// promises to be faster than the best that has fitted. An estimate's error changes with what is
// recomputed, so a plan that fits corrects it too, and may then be made with less recomputation.
static stc_status find_the_fastest(stc_search_state *s, stc_status *refusal, bool *out_fits) {
    stc_candidate best = {0}, *c = s->candidates.items;
    bool best_is_lowered = false;
    for (int trial = 0; trial < MOST_TRIALS && c->estimates.excess <= 0; trial++) {
        if (*out_fits && (stc_is_costly_to_lower_whole(s, c) || !is_faster(c, &best, least_gain)))
            break;
        if (!stc_recomputes_layers(c->layout.recompute)) {
            STC_TRY(try_candidate(s, c, refusal));
        } else {
            if (!c->unseen)
                STC_TRY(stc_refine_cut(s, c));
            STC_TRY(lower(s, c, refusal));
        }
        best_is_lowered = !*refusal && (!*out_fits || is_faster(c, &best, 0));
        if (best_is_lowered) {
            best = *c;
            *out_fits = true;
        }
        if (*refusal && bytes_too_many(s->planner) <= 0) // its lowering was given up
            break;
        STC_TRY(correct_estimates(s, c, *refusal != NULL));
        STC_TRY(stc_refine_cut(s, c));
        stc_sort_candidates(s);
    }
    return *out_fits && !best_is_lowered ? lower(s, &best, refusal) : STC_OK;
}

// What was asked for stays where only that fits, as it may if it spares the host's memory.
static stc_status hold_no_more_than_never(stc_search_state *s, stc_status *refusal) {
    stc_candidate asked = s->lowered, c = asked;
    bool recomputes = c.layout.selective || stc_recomputes_layers(c.layout.recompute);
    if (!recomputes || s->asked->purpose != STC_TRAIN || s->planner->advising ||
        s->planner->programs_are_large || stc_is_costly_to_lower(s, &c))
        return STC_OK;
    bool fitted = !*refusal, dropped = false;
    STC_TRY(stc_drop_useless_recomputation(s, &c, &dropped));
    if (!dropped)
        return STC_OK;
    c.cut_is_fixed = true;
    c.skipped_rounds = 0;
    STC_TRY(stc_refine_cut(s, &c));
    c.gap = asked.gap;
    STC_TRY(lower(s, &c, refusal));
    return fitted && *refusal ? lower(s, &asked, refusal) : STC_OK;
}

static stc_recompute_way way_as_asked(const stc_trainer_options *asked) {
    stc_recompute mode = asked->recompute ? asked->recompute : STC_RECOMPUTE_NEVER;
    return (stc_recompute_way){mode, .selective = mode == STC_RECOMPUTE_SELECTIVE &&
                                                  asked->purpose == STC_TRAIN};
}

static stc_status search_as_asked(stc_search_state *s, stc_status *refusal) {
    stc_recompute_way way = way_as_asked(s->asked);
    STC_TRY(stc_list_candidates(s, &way, 1));
    s->ways = NULL;
    STC_TRY(try_in_order(s, refusal));
    return s->candidates.count ? hold_no_more_than_never(s, refusal) : STC_OK;
}

// Selective recomputation on top of that of layers may be the leaner only by its estimate, and then
// the cut suits the wrong one. What fits with all layers recomputed must fit when that is left
// open.
static stc_status try_layers_alone(stc_search_state *s, stc_status *refusal) {
    bool may_fit = false;
    for (int i = 0; i < s->candidates.count; i++)
        may_fit |= s->candidates.items[i].estimates.excess < STC_CLEAR_MARGIN;
    if (!may_fit)
        return STC_OK;
    double missed_by = bytes_too_many(s->planner);
    stc_trainer_options asked = *s->asked;
    asked.recompute = STC_RECOMPUTE_EXCEPT_LAST;
    stc_status other = STC_OK;
    STC_TRY(stc_search(s->planner, &asked, &other));
    bool nearer = !other || bytes_too_many(s->planner) < missed_by;
    stc_status_free(nearer ? *refusal : other);
    *refusal = nearer ? other : *refusal;
    return STC_OK;
}

// Whether the first candidate fits, and none would be faster if it did too.
static bool memory_costs_no_time(const stc_search_state *s) {
    const stc_candidate *first = s->candidates.items;
    for (int i = 0; i < s->candidates.count; i++)
        if (is_faster(&first[i], first, 0))
            return false;
    return s->candidates.count && first->estimates.excess <= 0;
}

// Most runs need no recomputation, and their search spends nothing on it. Advice only asks whether
// anything fits, so it tries the one way that nearly always holds the least.
static stc_status search_open(stc_search_state *s, stc_status *refusal) {
    STC_TRY(stc_list_candidates(s, &never, 1));
    if (memory_costs_no_time(s)) {
        STC_TRY(try_candidate(s, s->candidates.items, refusal));
        if (!*refusal)
            return STC_OK;
    }
    bool fits = false;
    if (s->planner->advising) {
        STC_TRY(stc_list_candidates(s, &ways[1], 1));
    } else {
        STC_TRY(stc_list_candidates(s, ways, STC_COUNT(ways)));
        if (s->candidates.count)
            STC_TRY(find_the_fastest(s, refusal, &fits));
    }
    if (!fits)
        STC_TRY(try_in_order(s, refusal));
    if (*refusal && !s->planner->advising)
        STC_TRY(try_layers_alone(s, refusal));

    // A better cut may have left no layer that needs it.
    stc_chosen_layout *chosen = &s->planner->plan->layout;
    bool any = *refusal != NULL;
    for (int stage = 0; !any && stage < chosen->stages; stage++)
        any = chosen->recomputation[stage].in_backward ||
              chosen->recomputation[stage].before_backward;
    if (!any)
        chosen->recompute = chosen->selective ? STC_RECOMPUTE_SELECTIVE : STC_RECOMPUTE_NEVER;
    return STC_OK;
}

stc_status stc_search(stc_planner *planner, const stc_trainer_options *asked,
                      stc_status *out_refusal) {
    stc_search_state s = {.planner = planner, .asked = asked};
    *out_refusal = STC_OK;
    stc_status status =
        (stc_recompute_is_open(&s) ? search_open : search_as_asked)(&s, out_refusal);
    stc_status_free(s.obstacle);
    if (status) {
        stc_status_free(*out_refusal);
        *out_refusal = STC_OK;
    }
    return status;
}

stc_status stc_survey(stc_planner *planner, const stc_trainer_options *asked,
                      double seconds_to_beat, stc_estimates *out_estimates) {
    stc_search_state s = {.planner = planner, .asked = asked};
    stc_recompute_way way = way_as_asked(asked);
    planner->surveying = true;
    planner->seconds_to_beat = seconds_to_beat;
    stc_status status = stc_list_candidates(&s, &way, 1);
    if (!status && s.candidates.count && stc_recompute_is_open(&s) && !memory_costs_no_time(&s))
        status = stc_list_candidates(&s, ways, STC_COUNT(ways));
    planner->surveying = false;
    planner->seconds_to_beat = 0;
    *out_estimates = s.candidates.count ? s.candidates.items->estimates
                                        : (stc_estimates){.seconds = INFINITY, .excess = INFINITY};
    stc_status_free(s.obstacle);
    return status;
}
