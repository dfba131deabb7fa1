// stc_dataset_summarize.
#include "io/data/cache/cache.h"
#include "io/data/files/listing.h"

#include <stdlib.h>
#include <string.h>

typedef struct summary {
    stc_dataset_options options;
    stc_summarizer *summarize;
    void *context;
    char *bytes;
    size_t size;
} summary;

static stc_status find(void *subject, const stc_cache *cache, bool *out_found) {
    summary *s = subject;
    stc_cache_entry entry;
    STC_TRY(stc_cache_entry_open(cache->context, cache->folder, cache->key, &entry));
    *out_found = entry.file.path;
    if (!*out_found)
        return STC_OK;
    s->size = (size_t)entry.index.size;
    s->bytes = calloc(s->size + 1, 1);
    if (s->bytes)
        memcpy(s->bytes, entry.index.bytes, s->size);
    stc_cache_entry_close(&entry);
    return s->bytes ? STC_OK : stc_out_of_memory();
}

static stc_status make(void *subject) {
    summary *s = subject;
    FILE *out = open_memstream(&s->bytes, &s->size);
    if (!out)
        return stc_out_of_memory();
    stc_status status = s->summarize(&s->options, s->context, out);
    bool has_failed = ferror(out);
    if (fclose(out) || has_failed || !s->bytes)
        stc_keep_first(&status, stc_out_of_memory());
    return status;
}

static stc_status describe(void *subject, const stc_cache *cache, stc_cache_key *out_key,
                           stc_cache_contents *out_contents) {
    const summary *s = subject;
    *out_key = cache->key;
    return stc_buffer_append(&out_contents->index, s->bytes, (int64_t)s->size);
}

static stc_status find_or_make(summary *s, stc_open_context *context, const char *const *paths,
                               int path_count) {
    stc_cached_work work = {.subject = s, .find = find, .make = make, .describe = describe};
    stc_listing listing;
    STC_TRY(stc_list_files(context->heap, paths, path_count, &s->options, &listing));
    STC_TRY(stc_open_context_begin(context, listing.files));
    return stc_cache_suits(context) && stc_cache_key_add_reader(&work.key, &s->options) &&
                   stc_cache_key_add_code(&work.key, (uintptr_t)s->summarize)
               ? stc_cache_run(context, &s->options, listing.files, &work)
               : make(s);
}

stc_status stc_dataset_summarize(const char *const *paths, int path_count,
                                 const stc_dataset_options *options, stc_summarizer *summarize,
                                 void *context, char **out_bytes, size_t *out_size) {
    summary s = {*options, summarize, .context = context};
    stc_heap heap = {0};
    stc_open_context opening = {.options = &s.options, .heap = &heap};
    stc_status status = find_or_make(&s, &opening, paths, path_count);
    stc_pool_destroy(opening.pool);
    stc_heap_clear(&heap);
    if (status)
        free(s.bytes);
    *out_bytes = status ? NULL : s.bytes;
    *out_size = status ? 0 : s.size;
    return status;
}
