// The plan cache keeps what has been compiled, lowered and allocated, so that a batch whose shapes
// have been seen costs only a search. In a world, every rank makes the same calls.
#ifndef STC_TRAIN_PLAN_CACHE_H
#define STC_TRAIN_PLAN_CACHE_H

#include "planner/plan.h"
#include "train/workers/worker_threads.h"

// Zero is an empty cache. The caller fills in the first two fields, which it borrows, sets up the
// splitter, and has the planner make the plan.
typedef struct stc_plan_cache {
    stc_group *world;
    stc_hardware *hardware;
    stc_batch_splitter splitter;
    stc_plan plan;

    // Once it has started. It borrows the first.
    stc_worker_threads *workers;
    int64_t *peak_bytes;     // by rank
    stc_block gather_buffer; // host memory for the scalars of all ranks, or some spans of one
} stc_plan_cache;

// Has the ranks make their groups, checks again that the plan fits beside NCCL's communicators, and
// has them allocate it and capture its graphs. It lowers the GPU's budget to the room that is left.
STC_MUST_USE stc_status stc_plan_cache_start(stc_plan_cache *cache, stc_worker_threads *workers);

// Adds a pass that the plan lacks: lowers it, checks that it fits, and has any ranks that have
// started allocate and capture what it needs. Passes that were found earlier may move.
STC_MUST_USE stc_status stc_plan_cache_add_pass(stc_plan_cache *cache, const stc_batch_split *split,
                                                stc_pass_key key, stc_pass **out_pass);

// No rank may be left that could still use it.
void stc_plan_cache_clear(stc_plan_cache *cache);

#endif
