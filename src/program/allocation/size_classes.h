// Reuses memory only between buffers of one size. That is quick and cannot fragment, so a pattern
// that repeats needs no more memory however long it goes on. It suits the buffers of a pipeline.
#ifndef STC_PROGRAM_ALLOCATION_SIZE_CLASSES_H
#define STC_PROGRAM_ALLOCATION_SIZE_CLASSES_H

#include "base/heap.h"

// The caller fills in the heap, which remembers a failure.
typedef struct stc_size_classes {
    stc_heap *heap;
    STC_LIST(struct stc_size_class) classes;
    int64_t bytes; // of the arena so far
} stc_size_classes;

// Gives the offset of the place that was freed last, which a cache may still hold. Of the places
// that were freed before the last call of stc_size_classes_sort, it takes the lowest.
int64_t stc_size_classes_take(stc_size_classes *arena, int64_t bytes);
void stc_size_classes_free(stc_size_classes *arena, int64_t offset, int64_t bytes);

// Forgets the order in which places were freed, so that the same buffers get the same addresses
// again and again.
void stc_size_classes_sort(stc_size_classes *arena);

#endif
