#include "io/data/cache/cached.h"

#include "io/data/cache/cache.h"
#include "io/saved/checksum.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

atomic_int encoded;

void put_padded(const char *path, const char *records) {
    put_json(path, records);
    FILE *file = fopen(path, "a");
    fprintf(file, "%*s", STC_LEAST_CACHED_BYTES, "");
    fclose(file);
}

stc_dataset_options caching(void) {
    stc_dataset_options options = chatting();
    options.cache_folder = "cache";
    options.threads = 2;
    return options;
}

static uint64_t shift_of(const void *context) {
    return context ? (uint64_t)((const int *)context)[0] : 0;
}

static void encode(stc_record *record, const void *context) {
    encoded++;
    stc_ids text = stc_record_tokens(record, "text", STC_BARE);
    for (int64_t at = 0; at < text.count; at++)
        text.ids[at] += (int32_t)shift_of(context);
    // As a classifier's, the row may be shorter than what had to fit.
    int64_t kept = stc_record_fit(record, "ids", text.count);
    stc_record_append(record, "ids", text.ids, kept - (kept == text.count));
}

stc_dataset_options counting(void) {
    static const stc_record_format format = {.keys = {{"text"}},
                                             .tensors = {{"ids", STC_I32, .lengths = "lengths"}},
                                             .encode = encode,
                                             .digest = shift_of};
    stc_dataset_options options = caching();
    options.format = &format;
    return options;
}

int records_encoded(const char *path, stc_dataset_options options) {
    stc_dataset *dataset = NULL;
    encoded = 0;
    must_succeed(stc_dataset_open(&path, 1, &options, &dataset));
    stc_dataset_close(dataset);
    return encoded;
}

static const char *find_cached(const char *pattern, int *out_count) {
    stc_path path;
    glob_t found = {0};
    must_succeed(stc_path_join("cache", pattern, &path));
    *out_count = glob(path.text, 0, NULL, &found) ? 0 : (int)found.gl_pathc;
    const char *first = *out_count ? scratch_keep(strdup(found.gl_pathv[0])) : NULL;
    globfree(&found);
    return first;
}

int count_cached(const char *glob) {
    int count = 0;
    find_cached(glob, &count);
    return count;
}

const char *only_cached(const char *glob) {
    int count = 0;
    const char *path = find_cached(glob, &count);
    cr_assert_eq(count, 1, "the cache has %d of %s", count, glob);
    return path;
}

const char *portrait(stc_dataset *dataset) {
    stc_dataset_facts f = stc_dataset_describe(dataset);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    uint64_t fingerprint = 0, rows = 0;
    must_succeed(stc_dataset_fingerprint(dataset, &fingerprint));
    for (int64_t row = 0; row < f.rows; row++) {
        stc_batch batch = batch_of(dataset, row, 1);
        for (const stc_batch_tensor *t = batch.tensors; t < batch.tensors + batch.count; t++)
            rows = stc_random_derive(rows, stc_checksum(t->data, stc_type_bytes(t->type)));
    }
    fprintf(out, "%" PRIx64 " %" PRIx64 " %s; %s;", fingerprint, rows, joined(f.ignored_keys),
            f.longest_record ? f.longest_record : "");
    int64_t numbers[] = {f.rows,
                         f.row_length,
                         f.tokens,
                         f.records,
                         f.documents,
                         f.has_chats,
                         f.widths.of[0],
                         f.widths.of[1],
                         f.has_positions,
                         f.usual_row_length,
                         f.usual_source_length,
                         f.median_row_length};
    for (int index = 0; index < STC_COUNT(numbers); index++)
        fprintf(out, " %" PRId64, numbers[index]);
    fprintf(out, " %a %a", f.row_statistics.mean_targets, f.row_statistics.mean_source_length);
    stc_record_count kinds[] = {f.overlong, f.unscored, f.labelled, f.continued, f.prepacked};
    for (int index = 0; index < STC_COUNT(kinds); index++)
        fprintf(out, "; %" PRId64 " %s", kinds[index].count,
                kinds[index].first ? kinds[index].first : "");
    fclose(out);
    return scratch_keep(text);
}

// A data set keeps open only an entry that it reads.
static int count_open_entries(void) {
    glob_t links = {0};
    int count = 0;
    cr_assert_eq(glob("/proc/self/fd/*", 0, NULL, &links), 0);
    for (size_t index = 0; index < links.gl_pathc; index++) {
        stc_path path = {""};
        count += readlink(links.gl_pathv[index], path.text, sizeof path.text - 1) > 0 &&
                 strstr(path.text, STC_CACHE_ENTRY);
    }
    globfree(&links);
    return count;
}

bool is_hit(const char *paths, stc_dataset_options options) {
    int before = count_open_entries();
    const char *cached = portrait(must_open(paths, options));
    options.cache_folder = NULL;
    cr_expect_str_eq(cached, portrait(must_open(paths, options)));
    return count_open_entries() > before;
}
