// A heap owns many allocations that die together: those of a graph, a plan, or one pass over them.
// It remembers a failure, so code may allocate several things and then check once.
#ifndef STC_BASE_HEAP_H
#define STC_BASE_HEAP_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

// Zero is an empty heap.
typedef struct stc_heap {
    struct stc_heap_block *blocks;
    bool failed;
} stc_heap;

// Each gives zeroed or filled memory, or NULL and marks the heap as failed.
void *stc_heap_allocate(stc_heap *heap, int64_t count, size_t item_size);
void *stc_heap_copy(stc_heap *heap, const void *data, size_t bytes);
char *stc_heap_string(stc_heap *heap, const char *text);
char *stc_heap_format(stc_heap *heap, const char *format, va_list arguments);

// Frees everything, and leaves the heap empty.
void stc_heap_clear(stc_heap *heap);

// What it takes of the host's memory, with an allocator's usual overhead, and the same on every
// rank. It visits each allocation.
int64_t stc_heap_bytes(const stc_heap *heap);

STC_MUST_USE static inline stc_status stc_heap_status(const stc_heap *heap) {
    return heap->failed ? stc_out_of_memory() : STC_OK;
}

#define STC_NEW(heap, type, count) ((type *)stc_heap_allocate((heap), (count), sizeof(type)))

// A growing array in a heap. Zero is an empty list. Growing moves the items.
#define STC_LIST(type)                                                                             \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a declaration */                       \
        int count;                                                                                 \
        int capacity;                                                                              \
    }

// Appends an item and gives true, or marks the heap as failed and gives false.
#define STC_PUSH(heap, list, ...)                                                                  \
    (((list)->items = stc_heap_reserve((heap), (list)->items, (list)->count, &(list)->capacity,    \
                                       sizeof *(list)->items)),                                    \
     (list)->count < (list)->capacity                                                              \
         ? ((list)->items[(list)->count] = (__VA_ARGS__), stc_list_grew(&(list)->count))           \
         : stc_list_is_full(heap))

// The parts of STC_PUSH.
void *stc_heap_reserve(stc_heap *heap, void *items, int count, int *capacity, size_t item_size);

static inline bool stc_list_grew(int *count) {
    ++*count;
    return true;
}

static inline bool stc_list_is_full(stc_heap *heap) {
    heap->failed = true;
    return false;
}

#endif
