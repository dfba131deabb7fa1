// Data that is large enough to be cached, and ways to look at the folder "cache".
#ifndef STC_TESTS_IO_DATA_CACHE_CACHED_H
#define STC_TESTS_IO_DATA_CACHE_CACHED_H

#include "io/data/reading.h"

#include <stdatomic.h>

// The records, with ' for ", and then a megabyte of white space, which is quick to read.
void put_padded(const char *path, const char *records);

// chatting(), with the cache and two threads.
stc_dataset_options caching(void);

// The same, with a format that counts its records in `encoded`, and adds the context's int to ids.
stc_dataset_options counting(void);
extern atomic_int encoded;

// How many records opening and closing it encodes.
int records_encoded(const char *path, stc_dataset_options options);

// Of the cache's files that match a glob, as "*" STC_CACHE_ENTRY. There must be one for the second.
int count_cached(const char *glob);
const char *only_cached(const char *glob);

// Its facts, its fingerprint and a digest of all its batches.
const char *portrait(stc_dataset *dataset);

// Opens it, and checks that it is as with no cache. Gives whether it came from the cache.
bool is_hit(const char *paths, stc_dataset_options options);

#endif
