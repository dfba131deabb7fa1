// Nested loops that step through up to three operands, each by strides of its own. A kernel can
// then find where any one turn of the innermost loop is, and so share the turns among threads.
#ifndef STC_OPS_LOOP_NEST_H
#define STC_OPS_LOOP_NEST_H

#include <stagecoach/tensor.h>

#include "base/host_device.h"

// Distances in the two inputs and in the output.
typedef struct stc_offsets {
    int64_t a, b, y;
} stc_offsets;

typedef struct stc_loop {
    int64_t count;
    stc_offsets strides;
} stc_loop;

// Zero has no loops, and so one turn.
typedef struct stc_loop_nest {
    int depth;
    stc_loop loops[STC_MAX_AXES]; // the innermost first
} stc_loop_nest;

// Puts a loop around the others. It joins the one inside it, if it goes on where that ends.
static inline void stc_nest_wrap(stc_loop_nest *nest, stc_loop loop) {
    stc_loop *inner = &nest->loops[nest->depth ? nest->depth - 1 : 0];
    if (loop.count == 1)
        return;
    if (nest->depth && loop.strides.a == inner->count * inner->strides.a &&
        loop.strides.b == inner->count * inner->strides.b &&
        loop.strides.y == inner->count * inner->strides.y)
        inner->count *= loop.count;
    else
        nest->loops[nest->depth++] = loop;
}

// Takes a loop out. One that is not there has a single turn.
static inline stc_loop stc_nest_take(stc_loop_nest *nest, int level) {
    stc_loop taken = {1, {0, 0, 0}};
    if (level >= nest->depth)
        return taken;
    taken = nest->loops[level];
    for (nest->depth--; level < nest->depth; level++)
        nest->loops[level] = nest->loops[level + 1];
    return taken;
}

static inline int64_t stc_nest_turns(const stc_loop_nest *nest) {
    int64_t turns = 1;
    for (int level = 0; level < nest->depth; level++)
        turns *= nest->loops[level].count;
    return turns;
}

STC_HOST_DEVICE stc_offsets stc_nest_at(const stc_loop_nest *nest, int64_t turn) {
    stc_offsets at = {0, 0, 0};
    for (int level = 0; level < nest->depth; level++) {
        const stc_loop *loop = &nest->loops[level];
        int64_t outer = level + 1 < nest->depth ? turn / loop->count : 0;
        int64_t own = turn - outer * loop->count;
        at.a += own * loop->strides.a;
        at.b += own * loop->strides.b;
        at.y += own * loop->strides.y;
        turn = outer;
    }
    return at;
}

#endif
