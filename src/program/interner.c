#include "program/interner.h"

#include "base/memory.h"

#include <string.h>

typedef struct stc_interned {
    const void *data;
    size_t bytes;
    uint64_t hash;
} interned;

static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15U;
    return bits ^ bits >> 32;
}

// Fletcher's sums keep up with memory, and the last step spreads them over all bits.
static uint64_t hash_of(const char *data, size_t bytes) {
    uint64_t sum = bytes, weighted = 0, word = 0;
    for (size_t at = 0; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        sum += word;
        weighted += sum;
    }
    memcpy(&word, data + bytes - bytes % sizeof word, bytes % sizeof word);
    return mix(mix(mix(sum) + weighted) + word);
}

// Where an equal entry is, or else would go.
static interned *find(const stc_interner *interner, interned wanted) {
    for (uint64_t at = wanted.hash;; at++) {
        interned *entry = &interner->table[at & (uint64_t)(interner->capacity - 1)];
        if (!entry->data || (entry->hash == wanted.hash && entry->bytes == wanted.bytes &&
                             memcmp(entry->data, wanted.data, wanted.bytes) == 0))
            return entry;
    }
}

static bool grow(stc_interner *interner) {
    stc_interner wider = *interner;
    wider.capacity = interner->capacity ? 2 * interner->capacity : 128;
    wider.table = stc_allocate(wider.capacity, sizeof(interned));
    if (!wider.table)
        return false;
    for (int64_t i = 0; i < interner->capacity; i++)
        if (interner->table[i].data)
            *find(&wider, interner->table[i]) = interner->table[i];
    stc_free(interner->table);
    *interner = wider;
    return true;
}

const void *stc_intern(stc_interner *interner, stc_heap *heap, const void *data, size_t bytes) {
    if (!bytes || heap->failed)
        return NULL;
    if (2 * interner->count >= interner->capacity && !grow(interner)) {
        heap->failed = true;
        return NULL;
    }
    interned wanted = {data, bytes, hash_of(data, bytes)}, *entry = find(interner, wanted);
    if (!entry->data) {
        wanted.data = stc_heap_copy(heap, data, bytes);
        *entry = wanted;
        interner->count++;
    }
    return entry->data;
}

int64_t stc_interner_table_bytes(const stc_interner *interner) {
    return interner->capacity * (int64_t)sizeof(interned);
}

void stc_interner_clear(stc_interner *interner) {
    stc_free(interner->table);
    *interner = (stc_interner){0};
}
