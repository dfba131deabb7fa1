// The digests that name and check the cache's entries: XXH3 with 128 bits.
#ifndef STC_IO_DATA_CACHE_KEY_H
#define STC_IO_DATA_CACHE_KEY_H

#include "base/file.h"
#include "io/data/open_context.h"

typedef struct stc_cache_key {
    uint64_t low, high;
} stc_cache_key;

static inline bool stc_cache_keys_match(stc_cache_key one, stc_cache_key other) {
    return one.low == other.low && one.high == other.high;
}

void stc_cache_key_add(stc_cache_key *key, const void *bytes, size_t size);
void stc_cache_key_add_number(stc_cache_key *key, int64_t number);
void stc_cache_key_add_text(stc_cache_key *key, const char *text); // which may be NULL

// Adds a function, by the build ID of its program or library and its place there. False if that was
// linked without one.
bool stc_cache_key_add_code(stc_cache_key *key, uintptr_t function);

// Adds this library's code, and the options that decide how files are read as records.
bool stc_cache_key_add_reader(stc_cache_key *key, const stc_dataset_options *options);

// The digest of many bytes is a sum over blocks, so that threads can share them.
enum { STC_CACHE_BLOCK_BYTES = 256 << 10 };
void stc_cache_sum_block(stc_cache_key *sum, int64_t index, const void *bytes, int64_t size);

// Of a file's bytes from `start` on, on the context's threads. The program may stop it.
STC_MUST_USE stc_status stc_cache_sum_file(const stc_open_context *context, const stc_reader *file,
                                           int64_t start, stc_cache_key *out_sum);

#endif
