#include "io/data/cache/cache.h"

#include "base/integer.h"
#include "io/data/arrow/table.h"
#include "io/data/files/file_kind.h"
#include "io/data/stream/token_file.h"

typedef struct cache_use {
    stc_cache cache;
    const stc_cached_work *work;
    stc_names paths;
    stc_cache_claim claim;
    int64_t room;
    stc_dataset_options asked; // for its `progress`
} cache_use;

static stc_cache_folder folder_of(const stc_dataset_options *options) {
    return (stc_cache_folder){options->cache_folder, options->cache_bytes > 0
                                                         ? options->cache_bytes
                                                         : STC_DEFAULT_CACHE_BYTES};
}

// Text shrinks to no less than about a quarter.
bool stc_cache_suits(const stc_open_context *context) {
    return context->options->cache_folder && context->options->cache_folder[0] &&
           context->total_bytes >= STC_LEAST_CACHED_BYTES &&
           context->total_bytes / 4 <= folder_of(context->options).most_bytes;
}

// Bad files are refused by whoever reads them, and a bad folder only costs time.
static stc_status tolerate(stc_status status) {
    return stc_status_ignore(stc_status_ignore(status, STC_INVALID), STC_IO_FAILED);
}

// ---- The files' contents ----

// Its code is no part of the library's build.
static stc_status add_arrow_module(stc_cache *cache) {
    stc_path path;
    stc_reader module;
    stc_cache_key sum = {0};
    STC_REQUIRE(stc_arrow_find_module(&path), "the module for Arrow cannot be told");
    STC_TRY(stc_reader_open(path.text, &module));
    stc_status status = stc_cache_sum_file(cache->context, &module, 0, &sum);
    stc_reader_close(&module);
    stc_cache_key_add(&cache->key, &sum, sizeof sum);
    return status;
}

// Token files are read in place with or without a cache, so only their shape counts.
static stc_status add_contents(stc_cache *cache, const stc_source_file *file, int64_t *bytes) {
    bool has_header = false;
    stc_file_kind named = stc_file_kind_by_name(file->path);
    STC_TRY(stc_token_file_detect(&file->reader, &has_header));
    stc_cache_key_add_number(&cache->key, named);
    if (has_header || named == STC_TOKEN_FILE) {
        stc_token_array array;
        STC_TRY(stc_token_file_examine(&file->reader, &array));
        int64_t shape[] = {array.offset, array.count, array.width};
        stc_cache_key_add(&cache->key, shape, sizeof shape);
        cache->has_token_files = true;
        return STC_OK;
    }
    stc_arrow_format arrow = STC_NOT_ARROW;
    STC_TRY(stc_arrow_detect(&file->reader, &arrow));
    STC_TRY(arrow ? add_arrow_module(cache) : STC_OK);
    stc_cache_key sum;
    STC_TRY(stc_cache_sum_file(cache->context, &file->reader, 0, &sum));
    stc_cache_key_add(&cache->key, &sum, sizeof sum);
    *bytes += file->reader.size;
    return stc_source_file_check(file, &file->reader);
}

static stc_status identify_files(const cache_use *use, stc_cache *out_cache) {
    stc_open_context *context = use->cache.context;
    stc_cache cache = {context, use->cache.folder, use->work->key, .file_count = use->paths.count};
    cache.files = STC_NEW(context->heap, stc_source_file, cache.file_count);
    STC_TRY(stc_heap_status(context->heap));
    int64_t bytes = 0;
    for (int index = 0; index < cache.file_count; index++) {
        stc_source_file *file = &cache.files[index];
        stc_status status = stc_source_file_open(use->paths.items[index], file);
        if (!status)
            status = add_contents(&cache, file, &bytes);
        stc_reader_close(&file->reader);
        STC_TRY(status);
    }
    STC_REQUIRE(bytes >= STC_LEAST_CACHED_BYTES, "there is too little to cache");
    *out_cache = cache;
    return STC_OK;
}

// The contents tell of a write that left the times as they were, and the time of the last change
// tells of one that was undone.
static stc_status check_files_are_unchanged(const cache_use *use) {
    stc_cache now = {0};
    STC_TRY(identify_files(use, &now));
    bool is_unchanged = stc_cache_keys_match(now.key, use->cache.key);
    for (int index = 0; index < now.file_count; index++) {
        const struct stat *a = &use->cache.files[index].opened, *b = &now.files[index].opened;
        is_unchanged &= a->st_ino == b->st_ino && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
                        a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
    }
    STC_REQUIRE(is_unchanged, "a file changed while it was read");
    return STC_OK;
}

// ---- Making an entry ----

// Those who wait can start on their own as soon as it is clear that there will be no entry.
static bool pass_on_progress(void *context, int64_t done, int64_t total) {
    cache_use *use = context;
    if (use->work->bytes_so_far && use->work->bytes_so_far(use->work->subject) > use->room)
        stc_cache_claim_drop(&use->claim);
    stc_cache_claim_beat(&use->claim, done);
    return !use->asked.progress || use->asked.progress(use->asked.context, done, total);
}

static stc_status store(cache_use *use, stc_cache_contents *contents) {
    const stc_cache *cache = &use->cache;
    stc_cache_key key;
    stc_path path;
    cache->context->bytes_before = cache->context->total_bytes;
    STC_TRY(check_files_are_unchanged(use));
    STC_TRY(use->work->describe(use->work->subject, cache, &key, contents));
    STC_TRY(stc_cache_path(cache->folder, key, STC_CACHE_ENTRY, &path));
    int64_t bytes = stc_cache_entry_bytes(contents);
    if (!use->claim.is_held || !stc_cache_folder_trim(cache->folder, bytes))
        return STC_OK;
    STC_TRY(stc_cache_entry_write(cache->context, &use->claim, key, contents));
    stc_cache_claim_publish(&use->claim, path.text);
    return STC_OK;
}

static stc_status make_and_store(cache_use *use) {
    STC_TRY(use->work->make(use->work->subject));
    stc_cache_contents contents = {0};
    stc_status status = use->claim.is_held ? store(use, &contents) : STC_OK;
    stc_buffer_clear(&contents.index);
    return tolerate(status);
}

// ---- The whole ----

static stc_status find_or_claim(cache_use *use, bool *out_found) {
    const stc_cached_work *work = use->work;
    const stc_cache *cache = &use->cache;
    STC_TRY(identify_files(use, &use->cache));
    STC_TRY(stc_cache_folder_create(cache->folder));
    STC_TRY(work->find(work->subject, cache, out_found));
    if (*out_found)
        return STC_OK;
    stc_cache_key key = cache->key;
    stc_cache_key_add(&key, &work->variant, sizeof work->variant);
    STC_TRY(stc_cache_claim_take(cache->context, cache->folder, key, &use->claim));
    use->room = stc_cache_folder_room(cache->folder);
    return work->find(work->subject, cache, out_found);
}

stc_status stc_cache_run(stc_open_context *context, stc_dataset_options *options, stc_names paths,
                         const stc_cached_work *work) {
    cache_use use = {{context, .folder = folder_of(options)}, work, paths, .asked = *options};
    options->progress = pass_on_progress;
    options->context = &use;
    bool is_found = false;
    stc_status status = tolerate(find_or_claim(&use, &is_found));
    if (!status && !is_found)
        status = make_and_store(&use);
    stc_cache_claim_drop(&use.claim);
    options->progress = use.asked.progress;
    options->context = use.asked.context;
    if (use.cache.files)
        (void)stc_cache_folder_trim(use.cache.folder, 0);
    context->bytes_before = context->total_bytes;
    return status || !is_found ? status : stc_report_reading(context, 0);
}
