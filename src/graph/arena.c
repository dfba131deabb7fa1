#include "graph/arena.h"

#include "base/heap.h"
#include "base/integer.h"
#include "base/memory.h"

#include <stdlib.h>

static int64_t padded(const stc_lifetime *buffer) {
    return stc_round_up(buffer->bytes, STC_ALIGNMENT);
}

// Ties go by place in the array, so that the result does not depend on the sort.
static int by_size(const void *left, const void *right) {
    const stc_lifetime *a = *(stc_lifetime *const *)left;
    const stc_lifetime *b = *(stc_lifetime *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : (a > b) - (a < b);
}

// `placed` is in order of offset.
static int64_t lowest_gap(stc_lifetime *const *placed, int count, const stc_lifetime *buffer) {
    int64_t offset = 0;
    for (int i = 0; i < count; i++) {
        const stc_lifetime *other = placed[i];
        if (other->last < buffer->first || other->first > buffer->last)
            continue;
        if (offset + padded(buffer) <= other->offset)
            break;
        offset = stc_max(offset, stc_size_add(other->offset, padded(other)));
    }
    return offset;
}

stc_status stc_arena_pack(stc_lifetime *buffers, int count, int64_t *out_bytes) {
    stc_heap heap = {0};
    stc_lifetime **order = STC_NEW(&heap, stc_lifetime *, count);
    if (!order)
        return stc_out_of_memory();
    for (int i = 0; i < count; i++)
        order[i] = &buffers[i];
    qsort(order, (size_t)count, sizeof *order, by_size);
    // The front of `order` holds what has been placed, and the rest what is still to come.
    *out_bytes = 0;
    for (int done = 0; done < count; done++) {
        stc_lifetime *buffer = order[done];
        buffer->offset = lowest_gap(order, done, buffer);
        *out_bytes = stc_max(*out_bytes, stc_size_add(buffer->offset, padded(buffer)));
        int at = done;
        for (; at > 0 && order[at - 1]->offset > buffer->offset; at--)
            order[at] = order[at - 1];
        order[at] = buffer;
    }
    stc_heap_clear(&heap);
    return STC_OK;
}
