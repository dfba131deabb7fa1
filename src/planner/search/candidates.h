// The candidates of one search.
#ifndef STC_PLANNER_SEARCH_CANDIDATES_H
#define STC_PLANNER_SEARCH_CANDIDATES_H

#include "planner/search/search.h"

// An estimate is not wrong by more than this share of the memory.
#define STC_CLEAR_MARGIN 0.25

// On the cut of every mesh and schedule, as stc_improve_cut counts it.
enum { STC_EFFORT_FOR_EACH = 1000000 };

// A way to recompute.
typedef struct stc_recompute_way {
    stc_recompute recompute;
    bool selective;
    bool prefers_r;
} stc_recompute_way;

typedef struct stc_search_state {
    stc_planner *planner;
    const stc_trainer_options *asked;
    const stc_recompute_way *ways; // of the candidates that are being listed
    int way_count;
    STC_LIST(stc_candidate) candidates;
    STC_LIST(stc_candidate) even_cuts; // one for each mesh and count of stages
    stc_status obstacle;               // why the first that was left out is impossible
    int refined;
    stc_candidate lowered; // the one that the planner's plan is of; zero before the first
} stc_search_state;

// Whether recomputation is the planner's to choose.
bool stc_recompute_is_open(const stc_search_state *s);

// Adds a candidate for each mesh, schedule, sharding and way, and sorts them all. It fails if the
// options leave none, though not where the planner's `seconds_to_beat` may be the cause.
STC_MUST_USE stc_status stc_list_candidates(stc_search_state *s, const stc_recompute_way *ways,
                                            int way_count);

// Those that fit come first, the fastest ahead. Then the others, the leanest ahead.
void stc_sort_candidates(stc_search_state *s);
int stc_by_merit(const void *left, const void *right); // of two candidates, in that order
double stc_handicapped_seconds(const stc_candidate *c);

// Gives the candidate a cut of its own, and says what each stage recomputes.
STC_MUST_USE stc_status stc_refine_cut(stc_search_state *s, stc_candidate *c);

// A replica's micro-batches in a step, and in a shorter one that needs as much memory.
int64_t stc_all_rounds(const stc_search_state *s, const stc_candidate *c);
int stc_trial_rounds(const stc_search_state *s, const stc_candidate *c);

// The shorter step, and the whole one.
bool stc_is_costly_to_lower(const stc_search_state *s, const stc_candidate *c);
bool stc_is_costly_to_lower_whole(const stc_search_state *s, const stc_candidate *c);

// ---- variations.c ----

// Adds them with their estimates. They share one cut, which is improved for the best of them.
STC_MUST_USE stc_status stc_weigh_variations(stc_search_state *s, stc_simulation *simulation,
                                             stc_candidate *base);

// ---- baseline.c ----

// `c` is the candidate that was lowered last. It loses the recomputation with which it holds more
// than it would without, and then has to be estimated and lowered again.
STC_MUST_USE stc_status stc_drop_useless_recomputation(stc_search_state *s, stc_candidate *c,
                                                       bool *out_dropped);

#endif
