#include "base/memory.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Smaller blocks come from the heap, where sanitizers can see their ends.
enum { HUGE_PAGE_BYTES = 2 << 20, PAGE_BYTES = 4096 };

void *stc_allocate(int64_t count, size_t item_size) {
    return count < 0 ? NULL : calloc(count ? (size_t)count : 1, item_size ? item_size : 1);
}

void stc_free(void *memory) {
    free(memory);
}

void *stc_allocate_pages(int64_t bytes) {
    if (bytes < HUGE_PAGE_BYTES) {
        void *memory = NULL;
        if (posix_memalign(&memory, PAGE_BYTES, (size_t)stc_max(bytes, 1)))
            return NULL;
        return memset(memory, 0, (size_t)bytes);
    }
    void *memory =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, (size_t)bytes, MADV_HUGEPAGE); // only a hint, so its failure is none of ours
    return memory;
}

void stc_free_pages(void *memory, int64_t bytes) {
    if (bytes < HUGE_PAGE_BYTES)
        free(memory);
    else if (memory)
        munmap(memory, (size_t)bytes);
}
