// Which runs of layers cost the same as which others. Most models repeat one block, so a run is
// like those that lie whole blocks further on, as far as the repetition goes.
#ifndef STC_TRAIN_PLAN_LIKENESS_H
#define STC_TRAIN_PLAN_LIKENESS_H

#include "train/plan/planner.h"

typedef struct stc_likeness {
    int period;
    int *since; // by layer: from which on all up to this one are like those a period before
} stc_likeness;

// The result lives in `heap`.
STC_MUST_USE stc_status stc_find_likeness(const stc_planner *planner, stc_heap *heap,
                                          stc_likeness *out_likeness);

// The first layer of the earliest run that is like the one from `first` to before `end`.
static inline int stc_earliest_alike(const stc_likeness *likeness, int first, int end) {
    int since = likeness->since[end - 1];
    return first < since ? first : since - likeness->period + (first - since) % likeness->period;
}

#endif
