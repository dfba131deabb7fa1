#include "io/data/mixture/component_files.h"

#include "io/data/column_check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

void stc_close_surplus_files(stc_corpus *corpus, int64_t *open_files) {
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    for (int index = 0; index < corpus->file_count; index++) {
        stc_reader *reader = &corpus->files[index].reader;
        if (reader->path && (rlim_t)(++*open_files) > limit.rlim_cur / 4)
            stc_reader_close(reader);
    }
}

static int compare_identities(const void *one, const void *other) {
    const struct stat *a = &((const stc_source_file *)one)->opened;
    const struct stat *b = &((const stc_source_file *)other)->opened;
    if (a->st_dev != b->st_dev)
        return a->st_dev < b->st_dev ? -1 : 1;
    return (a->st_ino > b->st_ino) - (a->st_ino < b->st_ino);
}

typedef STC_LIST(stc_source_file) file_list;

static stc_status sort_files(const stc_components *components, stc_heap *heap, file_list *files) {
    for (const stc_component *each = components->items;
         each < components->items + components->count; each++)
        for (int index = 0; index < each->corpus.file_count; index++)
            (void)STC_PUSH(heap, files, each->corpus.files[index]);
    STC_TRY(stc_heap_status(heap));
    if (files->items)
        qsort(files->items, (size_t)files->count, sizeof *files->items, compare_identities);
    return STC_OK;
}

// One copy of a record could be held out, and the other trained on.
static stc_status refuse_repeated_files(file_list files) {
    for (int index = 1; index < files.count; index++)
        STC_REQUIRE(compare_identities(&files.items[index - 1], &files.items[index]) != 0,
                    "%s is named twice, so what is held out of it would be trained on too; name it "
                    "once, and give it a higher weight",
                    files.items[index].path);
    return STC_OK;
}

static bool was_read(file_list files, const char *path) {
    stc_source_file file = {0};
    return files.items && stat(path, &file.opened) == 0 &&
           bsearch(&file, files.items, (size_t)files.count, sizeof file, compare_identities);
}

// Sorted, with each name once, at most `most` of them, and then NULL.
static stc_status publish_list(stc_heap *heap, stc_names names, int most,
                               const char *const **out_list) {
    int all = names.count;
    stc_sort_names(names.items, all);
    names.count = 0;
    for (int index = 0; index < all && names.count < most; index++)
        if (!names.count || strcmp(names.items[names.count - 1], names.items[index]) != 0)
            names.items[names.count++] = names.items[index];
    (void)STC_PUSH(heap, &names, NULL);
    *out_list = names.items;
    return stc_heap_status(heap);
}

// What one component's folder leaves out may be another component.
static stc_status list_names(stc_components *components, file_list files) {
    stc_heap *heap = &components->heap;
    stc_names left_out = {0}, ignored = {0};
    for (const stc_component *each = components->items;
         each < components->items + components->count; each++) {
        stc_names paths = each->corpus.left_out, keys = each->corpus.records.ignored_keys;
        for (int index = 0; index < paths.count; index++)
            if (components->count == 1 || !was_read(files, paths.items[index]))
                (void)STC_PUSH(heap, &left_out, paths.items[index]);
        for (int index = 0; index < keys.count; index++)
            (void)STC_PUSH(heap, &ignored, keys.items[index]);
    }
    STC_TRY(publish_list(heap, left_out, left_out.count, &components->facts.left_out));
    return publish_list(heap, ignored, STC_MOST_IGNORED_KEYS, &components->facts.ignored_keys);
}

static stc_status check_files(stc_components *components, stc_heap *scratch) {
    file_list files = {0};
    stc_names paths = {0};
    STC_TRY(sort_files(components, scratch, &files));
    if (components->options->val_split > 0)
        STC_TRY(refuse_repeated_files(files));
    STC_TRY(list_names(components, files));
    for (const stc_component *each = components->items;
         each < components->items + components->count; each++)
        for (int index = 0; index < each->corpus.file_count; index++)
            (void)STC_PUSH(scratch, &paths, each->corpus.files[index].path);
    STC_TRY(stc_heap_status(scratch));
    return stc_check_columns_in_files(components->options, paths, components->facts.ignored_keys);
}

stc_status stc_components_check_files(stc_components *components) {
    stc_heap scratch = {0};
    stc_status status = check_files(components, &scratch);
    stc_heap_clear(&scratch);
    return status;
}
