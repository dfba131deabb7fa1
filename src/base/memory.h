// All of the library's host memory comes from here, so that tests can count and fail allocations.
#ifndef STC_BASE_MEMORY_H
#define STC_BASE_MEMORY_H

#include <stddef.h>
#include <stdint.h>

// Tensors start on a cache line, and so on a vector of any width.
enum { STC_ALIGNMENT = 64 };

// `count` zeroed items, or NULL if there is no memory or the size overflows. A count of 0 is fine.
void *stc_allocate(int64_t count, size_t item_size);
void stc_free(void *memory);

// Zeroed, page-aligned memory for tensors, on huge pages where the system has them. A page belongs
// to the NUMA node of the thread that first writes it. NULL if there is none.
void *stc_allocate_pages(int64_t bytes);
void stc_free_pages(void *memory, int64_t bytes);

#endif
