// The candidates of one search.
#ifndef STC_PLANNER_CANDIDATES_H
#define STC_PLANNER_CANDIDATES_H

#include "planner/search.h"

// An estimate is not wrong by more than this share of the memory.
#define STC_CLEAR_MARGIN 0.25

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
    stc_status obstacle; // why the first that was left out is impossible
    int refined;
    stc_candidate lowered; // the one that the planner's plan is of; zero before the first
} stc_search_state;

// Whether recomputation is the planner's to choose.
bool stc_recompute_is_open(const stc_search_state *s);

// Adds a candidate for each mesh, schedule, sharding and way, and sorts them all. It fails if the
// options leave none.
STC_MUST_USE stc_status stc_list_candidates(stc_search_state *s, const stc_recompute_way *ways,
                                            int way_count);

// Those that fit come first, the fastest ahead. Then the others, the leanest ahead.
void stc_sort_candidates(stc_search_state *s);
double stc_handicapped_seconds(const stc_candidate *c);

// Gives the candidate a cut of its own, and says what each stage recomputes.
STC_MUST_USE stc_status stc_refine_cut(stc_search_state *s, stc_candidate *c);

// A replica's micro-batches in a step, and in a shorter one that needs as much memory.
int64_t stc_all_rounds(const stc_search_state *s, const stc_candidate *c);
int stc_trial_rounds(const stc_search_state *s, const stc_candidate *c);

// The shorter step, and the whole one.
bool stc_is_costly_to_lower(const stc_search_state *s, const stc_candidate *c);
bool stc_is_costly_to_lower_whole(const stc_search_state *s, const stc_candidate *c);

// ---- baseline.c ----

// `c` is the candidate that was lowered last. It loses the recomputation with which it holds more
// than it would without, and then has to be estimated and lowered again.
STC_MUST_USE stc_status stc_drop_useless_recomputation(stc_search_state *s, stc_candidate *c,
                                                       bool *out_dropped);

#endif
