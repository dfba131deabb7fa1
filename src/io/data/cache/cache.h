// Keeps what some work makes of a list of files, under the files' contents.
//
// Nothing that goes wrong with the cache is an error, but for want of memory: the work is done.
#ifndef STC_IO_DATA_CACHE_CACHE_H
#define STC_IO_DATA_CACHE_CACHE_H

#include "base/names.h"
#include "io/data/cache/entry.h"

enum { STC_LEAST_CACHED_BYTES = 1 << 20 }; // of files, other than token files

// What the work's functions may read.
typedef struct stc_cache {
    stc_open_context *context;
    stc_cache_folder folder;
    stc_cache_key key; // the work's, with the files' contents added

    // As they were when those were read. They are closed, and live in the context's heap.
    stc_source_file *files;
    int file_count;
    bool has_token_files; // whose tokens the key does not cover
} stc_cache;

// Each function gets `subject`.
typedef struct stc_cached_work {
    stc_cache_key key;     // of all that decides the result, but for the files and its variants
    stc_cache_key variant; // of the rest. Those who agree in both wait for each other
    void *subject;

    // Takes the result from an entry, if it finds one.
    stc_status (*find)(void *subject, const stc_cache *cache, bool *out_found);

    // Works it out. It must report its progress, with the context's options as they are by then.
    stc_status (*make)(void *subject);

    // Says what to store, and under which key. The caller clears the index.
    stc_status (*describe)(void *subject, const stc_cache *cache, stc_cache_key *out_key,
                           stc_cache_contents *out_contents);

    int64_t (*bytes_so_far)(const void *subject); // of the result; may be NULL
} stc_cached_work;

// Whether the options name a folder, and the files are neither too small nor far too large for it.
bool stc_cache_suits(const stc_open_context *context);

// `options` are the context's own, whose `progress` it stands in for meanwhile.
STC_MUST_USE stc_status stc_cache_run(stc_open_context *context, stc_dataset_options *options,
                                      stc_names paths, const stc_cached_work *work);

#endif
