// A queue of memory to prefetch while the register tile computes.
//
// A weight comes from DRAM or the last cache, and is used too briefly to pay for the wait. Fetching
// it in a burst would stall the core just the same. So the tile asks for some lines every few
// steps, of whatever is needed next, and the transfer hides behind the arithmetic. The lines go to
// the first cache, where the next strip's sums are wanted. Only a tile with too few steps for its
// share of the queue asks for the rest in a burst, which still beats waiting for each line.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_LOOKAHEAD_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_LOOKAHEAD_H

#include "device/cpu/kernels/generic/vector.h"

enum { MOST_REGIONS = 8 };

// Fewer would not bring in the weight of a matmul of 64 rows. More come in bursts, which stall.
enum { LINES_TOGETHER = 2 };

// Addresses are integers, because a prefetch may step outside an array and a pointer may not.
typedef struct region {
    uintptr_t row, row_bytes, stride;
    int64_t rows;
} region;

typedef struct lookahead {
    uintptr_t line, row_end; // what is left of the current row; nothing if the queue has run out
    int64_t turns;           // calls of lookahead_step that all the regions take
    int64_t turns_per_tile;  // the burst at the start of each
    int count;
    region regions[MOST_REGIONS]; // the last is being fetched
} lookahead;

INLINE void lookahead_clear(lookahead *ahead) {
    ahead->line = ahead->row_end = 0;
    ahead->turns = ahead->turns_per_tile = 0;
    ahead->count = 0;
}

// Adds (rows, columns) floats at `data`, which may be NULL. The last region added is fetched first.
INLINE void lookahead_add(lookahead *ahead, const float *data, int64_t rows, int64_t columns,
                          int64_t stride) {
    if (!data || rows <= 0 || columns <= 0)
        return;
    ahead->regions[ahead->count++] = (region){(uintptr_t)data, (uintptr_t)columns * sizeof(float),
                                              (uintptr_t)stride * sizeof(float), rows};
    ahead->turns += rows * stc_divide_up(columns, (int64_t)LINES_TOGETHER * LINE_FLOATS);
}

INLINE void lookahead_step(lookahead *ahead) {
    if (ahead->line >= ahead->row_end) {
        if (ahead->count == 0)
            return;
        region *current = &ahead->regions[ahead->count - 1];
        ahead->line = current->row / LINE_BYTES * LINE_BYTES;
        ahead->row_end = current->row + current->row_bytes;
        current->row += current->stride;
        ahead->count -= --current->rows == 0;
    }
    UNROLLED
    for (int i = 0; i < LINES_TOGETHER; i++, ahead->line += LINE_BYTES)
        __builtin_prefetch((const void *)ahead->line); // NOLINT(performance-no-int-to-ptr)
}

#endif
