// What a heap takes of the host's memory, for the plan.
#ifndef STC_BASE_HEAP_BYTES_H
#define STC_BASE_HEAP_BYTES_H

#include "base/heap.h"

// With an allocator's usual overhead, and the same on every rank. It visits each allocation.
int64_t stc_heap_bytes(const stc_heap *heap);

#endif
