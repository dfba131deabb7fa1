// Choosing tp and cp. Each pair has a compiled model of its own, so the search has two levels:
//
//     pairs, simplest first ──bound──▶ compile ──survey──▶ an estimate for each
//     pairs, fastest first ──compile──▶ stc_search ──▶ the plan
//
// A pair is not compiled unless its bound beats the best estimate so far. The bound is the work of
// the pairs that divide it, spread evenly over all ranks, since to divide a layer further only adds
// collectives. One pair's models are held at a time.
#include "planner/search/search.h"

#include "base/integer.h"
#include "planner/layout_check.h"
#include "planner/partitioning.h"

#include <math.h>
#include <stdlib.h>

// Ranks that wait for each other inside every layer go at the pace of the slowest, and have smaller
// kernels. The estimate sees neither, so they must win clearly.
static const double handicap_of_dividing = 0.05, handicap_of_each_doubling = 0.002;

// A search mostly ends within this share of the survey's estimate.
static const double survey_error = 0.03;

// So many of a survey's pairs are searched, each if it promises to gain this share.
enum { MOST_SEARCHES = 3 };
static const double least_gain = 0.01;

typedef struct pair {
    int tp, cp;
    double handicap;
    double least_seconds; // of a step; 0 until it is compiled, and infinite if that fails
    double seconds;       // with the handicap; infinite unless something fits by its estimate
    double excess;        // of the candidate that is nearest to fitting
    bool refused;         // by a search
} pair;

typedef STC_LIST(pair) pair_list;

static int by_simplicity(const void *left, const void *right) {
    const pair *a = left, *b = right;
    return a->tp * a->cp != b->tp * b->cp ? a->tp * a->cp - b->tp * b->cp : a->cp - b->cp;
}

static int by_merit(const void *left, const void *right) {
    const pair *a = left, *b = right;
    double x = a->seconds, y = b->seconds;
    if (isinf(x) && isinf(y)) {
        x = (1 + a->excess) * (1 + a->handicap);
        y = (1 + b->excess) * (1 + b->handicap);
    }
    return x != y ? (x > y) - (x < y) : by_simplicity(left, right);
}

// No tp group then has ranks of two nodes.
static bool stays_in_node(const stc_hardware *hardware, int tp) {
    int size = hardware->rates.node_size;
    return !size || hardware->world_size <= size || size % tp == 0;
}

// Without a backward there are few activations for cp to divide. Without a world there is no pair.
static stc_status list_pairs(stc_planner *planner, const stc_trainer_options *asked,
                             pair_list *pairs) {
    stc_partitioning given = planner->given->split.compiled.partitioning;
    int size = planner->hardware.world_size / (int)stc_max(stc_asked_pipeline_ranks(asked), 1);
    bool open = stc_chooses_tp_or_cp(asked, planner->input.split.compiled.model,
                                     planner->hardware.world_size) &&
                !stc_depends_on_dp(planner);
    int most_tp = !open || asked->tensor_parallel ? given.tp : size;
    int most_cp = !open || asked->context_parallel || asked->purpose != STC_TRAIN ? given.cp : size;
    for (int tp = given.tp; tp <= most_tp; tp++) {
        if (size % tp != 0 || (tp > given.tp && !stays_in_node(&planner->hardware, tp)))
            continue;
        for (int cp = given.cp; cp <= stc_min(most_cp, size / tp); cp++) {
            double doublings = log2((double)tp * cp / (given.tp * given.cp));
            double handicap = (doublings > 0) * handicap_of_dividing +
                              fmax(doublings - 1, 0) * handicap_of_each_doubling;
            if (size / tp % cp == 0 &&
                stc_degrees_suit(planner->input.split.compiled.model, asked, tp, cp))
                STC_PUSH(&planner->heap, pairs,
                         (pair){tp, cp, handicap, 0, INFINITY, INFINITY, false});
        }
    }
    return stc_heap_status(&planner->heap);
}

// It ends the planner's plan, which borrows the models that it replaces.
static stc_status compile_for(stc_planner *planner, const stc_trainer_options *asked, pair p) {
    const stc_planner_input *given = planner->given;
    stc_partitioning now = planner->input.split.compiled.partitioning;
    stc_partitioning first = given->split.compiled.partitioning;
    if (planner->input.splits && p.tp == now.tp && p.cp == now.cp)
        return STC_OK;
    stc_plan_clear(planner->plan);
    stc_batch_splitter_clear(&planner->selective_splitter);
    stc_batch_splitter_clear(&planner->splitter);
    planner->input.split = given->split;
    planner->input.splits = NULL;
    if (p.tp == first.tp && p.cp == first.cp)
        return stc_use_splits(planner, given->splits);
    stc_set_partitioning(&planner->input.split.compiled, asked, planner->hardware.world_size, p.tp,
                         p.cp);
    planner->splitter.options = planner->input.split;
    const stc_batch_split *splits = NULL;
    STC_TRY(stc_split_example(&planner->splitter, asked->purpose, asked->variants, given->example,
                              &splits));
    return stc_use_splits(planner, splits);
}

static double bound_from_divisors(const pair_list *pairs, const pair *p) {
    double least = 0;
    for (const pair *other = pairs->items; other < p; other++)
        if (p->tp % other->tp == 0 && p->cp % other->cp == 0)
            least = fmax(least, other->least_seconds);
    return least;
}

static stc_status survey_pair(stc_planner *planner, const stc_trainer_options *asked, double best,
                              pair *p) {
    p->least_seconds = INFINITY;
    STC_TRY(compile_for(planner, asked, *p));
    stc_degrees within = {1, 1, planner->hardware.rates.threads, p->cp, p->tp};
    p->least_seconds =
        stc_least_step_seconds(planner, within) * p->tp * p->cp / planner->hardware.world_size;
    stc_estimates found;
    STC_TRY(stc_survey(planner, asked, isinf(best) ? 0 : best / (1 + p->handicap), &found));
    p->excess = found.excess;
    p->seconds = found.excess > 0 ? INFINITY : found.seconds * (1 + p->handicap);
    return STC_OK;
}

// A pair that the model or the other options refuse is just no choice.
static stc_status survey_pairs(stc_planner *planner, const stc_trainer_options *asked,
                               pair_list *pairs) {
    double best = INFINITY;
    qsort(pairs->items, (size_t)pairs->count, sizeof(pair), by_simplicity);
    for (pair *p = pairs->items; p < pairs->items + pairs->count; p++) {
        if (p->refused || bound_from_divisors(pairs, p) * (1 + p->handicap) >= best)
            continue;
        STC_TRY(stc_status_ignore(survey_pair(planner, asked, best, p), STC_INVALID));
        best = fmin(best, p->seconds);
    }
    qsort(pairs->items, (size_t)pairs->count, sizeof(pair), by_merit);
    return STC_OK;
}

static stc_status search_pair(stc_planner *planner, const stc_trainer_options *asked, pair p,
                              stc_status *refusal) {
    stc_status_free(*refusal);
    *refusal = STC_OK;
    STC_TRY(compile_for(planner, asked, p));
    planner->seconds_to_beat =
        isinf(p.seconds) ? 0 : p.seconds / (1 + p.handicap) * (1 + survey_error);
    stc_status status = stc_search(planner, asked, refusal);
    planner->seconds_to_beat = 0;
    return status;
}

static double seconds_found(const stc_planner *planner, pair p, stc_status refusal) {
    return refusal ? INFINITY : planner->plan->step_seconds * (1 + p.handicap);
}

// Lowering may show that a pair needs more recomputation than its survey had, or does not fit. The
// candidates that were left out then get their turn.
static stc_status search_widely(stc_planner *planner, const stc_trainer_options *asked, pair *p,
                                stc_status *refusal) {
    STC_TRY(search_pair(planner, asked, *p, refusal));
    double found = seconds_found(planner, *p, *refusal);
    if (found <= p->seconds * (1 + survey_error))
        return STC_OK;
    p->seconds = found;
    return search_pair(planner, asked, *p, refusal);
}

static stc_status search_pairs(stc_planner *planner, const stc_trainer_options *asked,
                               const pair_list *pairs, stc_status *refusal, bool *out_fits) {
    pair *best = NULL, *last = NULL;
    double best_seconds = INFINITY;
    for (pair *p = pairs->items; p < pairs->items + stc_min(pairs->count, MOST_SEARCHES) &&
                                 p->seconds * (1 + least_gain) < best_seconds;
         p++) {
        STC_TRY(search_widely(planner, asked, last = p, refusal));
        p->refused = *refusal != NULL;
        double seconds = seconds_found(planner, *p, *refusal);
        if (seconds < best_seconds) {
            best = p;
            best_seconds = seconds;
        }
    }
    *out_fits = best != NULL;
    return best == last || !best ? STC_OK : search_pair(planner, asked, *best, refusal);
}

// A pair that is refused may have kept others from being surveyed. If none fits by its survey, the
// few that miss narrowly are searched, and last the nearest, whose refusal stands for all.
static stc_status choose_pair(stc_planner *planner, const stc_trainer_options *asked,
                              pair_list *pairs, stc_status *refusal) {
    for (bool fits = false;;) {
        STC_TRY(survey_pairs(planner, asked, pairs));
        if (isinf(pairs->items->seconds))
            break;
        STC_TRY(search_pairs(planner, asked, pairs, refusal, &fits));
        if (fits)
            return STC_OK;
    }
    for (int i = (int)stc_min(pairs->count, MOST_SEARCHES) - 1; i >= 0; i--) {
        pair p = pairs->items[i];
        if (i > 0 && (p.refused || p.excess >= survey_error))
            continue;
        STC_TRY(search_pair(planner, asked, p, refusal));
        if (!*refusal)
            break;
    }
    return STC_OK;
}

stc_status stc_search_partitionings(stc_planner *planner, const stc_trainer_options *asked,
                                    stc_status *out_refusal) {
    pair_list pairs = {0};
    *out_refusal = STC_OK;
    STC_TRY(list_pairs(planner, asked, &pairs));

    // Given only the pipeline's ranks, the replicas are what the world leaves, if that fits.
    if (pairs.count > 1 && stc_asked_pipeline_ranks(asked) && !asked->tensor_parallel &&
        !asked->context_parallel) {
        STC_TRY(stc_search(planner, asked, out_refusal));
        if (!*out_refusal)
            return STC_OK;
    }

    // Each replica takes the more micro-batches the more ranks it has, so even one pair's search
    // needs a bound.
    if (!pairs.count || (pairs.count == 1 && pairs.items->tp * pairs.items->cp == 1))
        return stc_search(planner, asked, out_refusal);
    stc_status status = choose_pair(planner, asked, &pairs, out_refusal);
    if (status) {
        stc_status_free(*out_refusal);
        *out_refusal = STC_OK;
    }
    return status;
}
