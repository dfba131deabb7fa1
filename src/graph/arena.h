// The arena planner: it gives offsets to buffers so that those alive at one time never overlap.
#ifndef STC_GRAPH_ARENA_H
#define STC_GRAPH_ARENA_H

#include <stagecoach/status.h>

#include <stdbool.h>
#include <stdint.h>

typedef struct stc_lifetime {
    int64_t bytes;
    int first; // it is alive from time `first` to time `last`, both included
    int last;
    int64_t offset; // the result, a multiple of STC_ALIGNMENT
    bool best_fit;  // for stc_arena_recycle
} stc_lifetime;

// Packs tightly: the largest buffer first, each at the lowest offset that is free for its lifetime.
// It takes quadratic time, which suits the values of one graph.
STC_MUST_USE stc_status stc_arena_pack(stc_lifetime *buffers, int count, int64_t *out_bytes);

// Which free place a buffer takes.
typedef enum stc_reuse {
    STC_REUSE_LATEST, // the last to be freed, which a cache may still hold
    STC_REUSE_LOWEST, // so that the same buffers get the same addresses again and again
} stc_reuse;

// Reuses memory only between buffers of one size. That is quick and cannot fragment, so a pattern
// that repeats needs no more memory however long it goes on. It suits the buffers of a pipeline.
// They must come in order of `first`.
//
// `best_fit` is for buffers of many sizes, few of which are alive at a time. They are placed apart,
// the largest first, each in the smallest slot of a larger one that is vacant for its lifetime.
STC_MUST_USE stc_status stc_arena_recycle(stc_lifetime *buffers, int count, stc_reuse reuse,
                                          int64_t *out_bytes);

#endif
