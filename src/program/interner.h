// Keeps one copy of each string of bytes, so that equal ones have equal addresses.
#ifndef STC_PROGRAM_INTERNER_H
#define STC_PROGRAM_INTERNER_H

#include "base/heap.h"

// Zero is an empty interner.
typedef struct stc_interner {
    struct stc_interned *table;
    int64_t capacity;
    int64_t count;
} stc_interner;

// The copies go into `heap`, and outlive the interner. It gives NULL for no bytes, and if the heap
// has failed.
const void *stc_intern(stc_interner *interner, stc_heap *heap, const void *data, size_t bytes);

int64_t stc_interner_table_bytes(const stc_interner *interner);

void stc_interner_clear(stc_interner *interner);

#endif
