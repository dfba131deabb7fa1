#include "base/heap.h"

#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

// Every allocation is a block of its own, so that sanitizers see its ends.
struct stc_heap_block {
    struct stc_heap_block *next;
    int64_t bytes;
    max_align_t data[];
};

void *stc_heap_allocate(stc_heap *heap, int64_t count, size_t item_size) {
    struct stc_heap_block *block = NULL;
    int64_t bytes = 0;
    if (count >= 0 && !__builtin_mul_overflow(count, item_size, &bytes) &&
        !__builtin_add_overflow(bytes, sizeof *block, &bytes))
        block = stc_allocate(bytes, 1);
    if (!block) {
        heap->failed = true;
        return NULL;
    }
    block->next = heap->blocks;
    block->bytes = bytes;
    heap->blocks = block;
    return block->data;
}

void *stc_heap_copy(stc_heap *heap, const void *data, size_t bytes) {
    void *copy = stc_heap_allocate(heap, 1, bytes);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *stc_heap_string(stc_heap *heap, const char *text) {
    return stc_heap_copy(heap, text, strlen(text) + 1);
}

char *stc_heap_format(stc_heap *heap, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int64_t bytes = (int64_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = stc_heap_allocate(heap, bytes > 0 ? bytes : -1, 1);
    if (text)
        vsnprintf(text, (size_t)bytes, format, arguments);
    return text;
}

void *stc_heap_reserve(stc_heap *heap, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity || count > INT_MAX / 2)
        return items;
    int wider = count ? 2 * count : 8;
    void *moved = stc_heap_allocate(heap, wider, item_size);
    if (!moved)
        return items;
    if (count)
        memcpy(moved, items, (size_t)count * item_size);
    *capacity = wider;
    return moved;
}

int64_t stc_heap_bytes(const stc_heap *heap) {
    int64_t bytes = 0;
    for (const struct stc_heap_block *block = heap->blocks; block; block = block->next)
        bytes += block->bytes + (int64_t)sizeof *block;
    return bytes;
}

void stc_heap_clear(stc_heap *heap) {
    // The heap may itself live in one of its blocks.
    struct stc_heap_block *block = heap->blocks;
    *heap = (stc_heap){0};
    while (block) {
        struct stc_heap_block *next = block->next;
        stc_free(block);
        block = next;
    }
}
