// Places buffers of many sizes, few of which are alive at a time: the largest first, each in the
// smallest slot that holds it and is vacant for its lifetime. A buffer's place is settled once all
// that it overlaps with is known, so only the recent ones are held.
#ifndef STC_PROGRAM_ALLOCATION_BEST_FIT_H
#define STC_PROGRAM_ALLOCATION_BEST_FIT_H

#include "base/heap.h"

typedef struct stc_best_fit {
    stc_heap *heap; // it remembers a failure
    int64_t bytes;  // of the arena so far

    STC_LIST(struct stc_fit_slot) slots; // from the largest down
    STC_LIST(int64_t) offsets;           // by slot, in the order of their making
    int *slot_of;                        // by buffer
    STC_LIST(struct stc_fit_buffer) recent;
    int dropped; // the buffers before those
    int limit;   // on them, until the next attempt to place them
} stc_best_fit;

// For at most so many buffers.
STC_MUST_USE stc_status stc_best_fit_start(stc_best_fit *arena, stc_heap *heap, int buffers);

// Buffers begin in order of time, and are numbered from 0 as they do. Each is alive from `first` to
// `last`, both included.
void stc_best_fit_begin(stc_best_fit *arena, int64_t bytes, int first);
void stc_best_fit_end(stc_best_fit *arena, int number, int last);

// Follows the end of the last buffer. The offsets and the arena's bytes are then known.
STC_MUST_USE stc_status stc_best_fit_finish(stc_best_fit *arena);

static inline int64_t stc_best_fit_offset(const stc_best_fit *arena, int buffer) {
    return arena->offsets.items[arena->slot_of[buffer]];
}

#endif
