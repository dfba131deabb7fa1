#include "base/memory.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Smaller blocks come from the heap, where sanitizers can see their ends.
enum { HUGE_PAGE_BYTES = 2 << 20, PAGE_BYTES = 4096 };

void *stc_allocate(int64_t count, size_t item_size) {
    return count < 0 ? NULL : calloc(count ? (size_t)count : 1, item_size ? item_size : 1);
}

void stc_free(void *memory) {
    free(memory);
}

// A huge page lies on a multiple of its size. A block of a few that began anywhere else would have
// small pages for much of its length.
static void *map_huge_pages(size_t bytes) {
    char *mapped = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
    if (before)
        munmap(mapped, before);
    munmap(mapped + before + (bytes + page - 1) / page * page, HUGE_PAGE_BYTES - before);
    madvise(mapped + before, bytes, MADV_HUGEPAGE); // only a hint, so its failure is none of ours
    return mapped + before;
}

void *stc_allocate_pages(int64_t bytes) {
    if (bytes < HUGE_PAGE_BYTES) {
        void *memory = NULL;
        if (posix_memalign(&memory, PAGE_BYTES, (size_t)stc_max(bytes, 1)))
            return NULL;
        return memset(memory, 0, (size_t)bytes);
    }
    return map_huge_pages((size_t)bytes);
}

void stc_free_pages(void *memory, int64_t bytes) {
    if (bytes < HUGE_PAGE_BYTES)
        free(memory);
    else if (memory)
        munmap(memory, (size_t)bytes);
}
