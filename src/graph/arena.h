// The arena planner: it gives offsets to buffers so that those alive at one time never overlap.
#ifndef STC_GRAPH_ARENA_H
#define STC_GRAPH_ARENA_H

#include <stagecoach/status.h>

#include <stdint.h>

typedef struct stc_lifetime {
    int64_t bytes;
    int first; // it is alive from time `first` to time `last`, both included
    int last;
    int64_t offset; // the result, a multiple of STC_ALIGNMENT
} stc_lifetime;

// Packs tightly: the largest buffer first, each at the lowest offset that is free for its lifetime.
// It takes quadratic time, which suits the values of one graph.
STC_MUST_USE stc_status stc_arena_pack(stc_lifetime *buffers, int count, int64_t *out_bytes);

#endif
