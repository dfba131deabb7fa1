#include "io/data/mixture/sources.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/column_check.h"
#include "io/data/masking.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// ---- Files ----

static int compare_identities(const void *one, const void *other) {
    const struct stat *a = &((const stc_source_file *)one)->opened;
    const struct stat *b = &((const stc_source_file *)other)->opened;
    if (a->st_dev != b->st_dev)
        return a->st_dev < b->st_dev ? -1 : 1;
    return (a->st_ino > b->st_ino) - (a->st_ino < b->st_ino);
}

typedef STC_LIST(stc_source_file) file_list;

static stc_status sort_files(const stc_sources *sources, stc_heap *heap, file_list *files) {
    for (const stc_source *each = sources->items; each < sources->items + sources->count; each++)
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

// Each corpus keeps as many open as a data set may.
static void close_surplus_files(stc_corpus *corpus, int64_t *open_files) {
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    for (int index = 0; index < corpus->file_count; index++) {
        stc_reader *reader = &corpus->files[index].reader;
        if (reader->path && (rlim_t)(++*open_files) > limit.rlim_cur / 4)
            stc_reader_close(reader);
    }
}

// ---- Facts ----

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

// What one source's folder leaves out may be another source.
static stc_status list_names(stc_sources *sources, file_list files) {
    stc_heap *heap = &sources->heap;
    stc_names left_out = {0}, ignored = {0};
    for (const stc_source *each = sources->items; each < sources->items + sources->count; each++) {
        stc_names paths = each->corpus.left_out, keys = each->corpus.records.ignored_keys;
        for (int index = 0; index < paths.count; index++)
            if (sources->count == 1 || !was_read(files, paths.items[index]))
                (void)STC_PUSH(heap, &left_out, paths.items[index]);
        for (int index = 0; index < keys.count; index++)
            (void)STC_PUSH(heap, &ignored, keys.items[index]);
    }
    STC_TRY(publish_list(heap, left_out, left_out.count, &sources->facts.left_out));
    return publish_list(heap, ignored, STC_MOST_IGNORED_KEYS, &sources->facts.ignored_keys);
}

static stc_status check_files(stc_sources *sources, stc_heap *scratch) {
    file_list files = {0};
    stc_names paths = {0};
    STC_TRY(sort_files(sources, scratch, &files));
    if (sources->options->val_split > 0)
        STC_TRY(refuse_repeated_files(files));
    STC_TRY(list_names(sources, files));
    for (const stc_source *each = sources->items; each < sources->items + sources->count; each++)
        for (int index = 0; index < each->corpus.file_count; index++)
            (void)STC_PUSH(scratch, &paths, each->corpus.files[index].path);
    STC_TRY(stc_heap_status(scratch));
    return stc_check_columns_in_files(sources->options, paths, sources->facts.ignored_keys);
}

static void add_count(stc_record_count *sum, stc_record_count more) {
    sum->first = sum->count ? sum->first : more.first;
    sum->count += more.count;
}

static void add_facts(stc_dataset_facts *facts, const stc_corpus *corpus) {
    const stc_records *records = &corpus->records;
    add_count(&facts->prepacked, records->prepacked);
    add_count(&facts->overlong, records->overlong);
    add_count(&facts->continued, records->continued);
    add_count(&facts->unscored, records->unscored);
    add_count(&facts->labelled, records->labelled);
    facts->has_chats |= records->has_chats;
    facts->is_also_held_out |= corpus->is_also_held_out;
    facts->unchecked_tokens += corpus->unchecked_tokens;
}

// ---- The shape of rows ----

static stc_status frame_stream(stc_sources *sources) {
    const stc_dataset_options *options = sources->options;
    STC_TRY(stc_masking_check(options));
    stc_token_frame frame = sources->frame = stc_tokenizer_frame(options->tokenizer);
    STC_TRY(stc_check_vocabulary(options, frame.before, frame.before_count));
    STC_TRY(stc_check_vocabulary(options, frame.after, frame.after_count));
    sources->stride -= frame.before_count + frame.after_count;
    STC_REQUIRE(sources->stride > 0,
                "a row of %" PRId64 " tokens has no room beside the %d that frame it; make rows "
                "longer",
                sources->facts.row_length, frame.before_count + frame.after_count);
    return STC_OK;
}

// A format's rows are padded to the widths of their own corpus, so all get the widest.
static void choose_widths(stc_sources *sources) {
    stc_row_widths *widths = &sources->facts.widths;
    if (!sources->options->format) {
        *widths = (stc_row_widths){{sources->facts.row_length}};
        return;
    }
    for (stc_source *each = sources->items; each < sources->items + sources->count; each++)
        for (int index = 0; index < each->corpus.layout.lengths_count; index++)
            widths->of[index] =
                stc_max(stc_max(widths->of[index], 1), each->corpus.records.widths.of[index]);
    for (int index = 0; index < sources->count; index++)
        sources->items[index].corpus.records.widths = *widths;
}

static stc_status shape_rows(stc_sources *sources) {
    const stc_dataset_options *options = sources->options;
    stc_dataset_facts *facts = &sources->facts;
    const stc_records *longest = &sources->items[0].corpus.records;
    const stc_corpus *streamed = NULL;
    for (int index = 0; index < sources->count; index++) {
        const stc_corpus *corpus = &sources->items[index].corpus;
        longest = corpus->records.longest_row > longest->longest_row ? &corpus->records : longest;
        streamed = !streamed && corpus->stream.tokens ? corpus : streamed;
    }
    int64_t least =
        streamed || options->pack ? stc_min(STC_STREAM_ROW_LENGTH, options->positions) : 1;
    facts->row_length = sources->stride =
        options->row_length ? options->row_length : stc_max(longest->longest_row, least);
    choose_widths(sources);
    if (!options->row_length && longest->longest_row == facts->row_length)
        facts->longest_record =
            stc_heap_string(&sources->heap, stc_record_place_describe(longest->longest_place).text);
    if (streamed && options->masked)
        STC_TRY(stc_status_wrap(frame_stream(sources), "%s", streamed->files[0].path));
    return stc_heap_status(&sources->heap);
}

// ---- The split ----

static int compare_first_files(const void *one, const void *other) {
    return strcmp((*(stc_source *const *)one)->corpus.files[0].path,
                  (*(stc_source *const *)other)->corpus.files[0].path);
}

static stc_status draw_split(stc_sources *sources) {
    const stc_tokenizer *tokenizer = sources->options->tokenizer;
    bool has_end = tokenizer && stc_tokenizer_role(tokenizer, STC_TOKEN_END) != STC_NO_TOKEN;
    stc_source *sorted[STC_MOST_SOURCES];
    for (int index = 0; index < sources->count; index++)
        sorted[index] = &sources->items[index];
    qsort((void *)sorted, (size_t)sources->count, sizeof(stc_source *), compare_first_files);
    int64_t records = 0, tokens = 0;
    stc_file_kind before = STC_UNKNOWN_FILE;
    for (int index = 0; index < sources->count; index++) {
        const stc_corpus *corpus = &sorted[index]->corpus;
        tokens += has_end && stc_files_are_separated(before, corpus->first_streamed);
        before = corpus->last_streamed ? corpus->last_streamed : before;
        sorted[index]->first_record = records;
        sorted[index]->first_token = tokens;
        records += corpus->records.read;
        tokens += corpus->stream.tokens;
    }
    stc_split *split = &sources->split;
    STC_TRY(stc_split_draw(sources->options, records, tokens, sources->stride, split));
    sources->facts.held_out_records = split->held_records;
    for (int index = 0; index < split->span_count; index++)
        sources->facts.held_out_tokens += split->spans[index].end - split->spans[index].first;
    return STC_OK;
}

// ---- The whole ----

static stc_status read_corpora(stc_sources *sources, const char *const *paths, int path_count,
                               const stc_dataset_options *options) {
    int count = sources->blend.count ? path_count : 1;
    sources->items = STC_NEW(&sources->heap, stc_source, count);
    STC_TRY(stc_heap_status(&sources->heap));
    sources->options = &sources->items[0].corpus.options;
    for (int64_t index = 0, open_files = 0; index < count; index++) {
        stc_source *source = &sources->items[sources->count++];
        STC_TRY(stc_corpus_open(&source->corpus, paths + index, path_count / count, options));
        STC_REQUIRE(count == 1 || !source->corpus.is_also_held_out,
                    "%s has a weight, but all of it is held out; leave it out of one of the two",
                    paths[index]);
        source->path = stc_heap_string(&sources->heap, paths[index]);
        close_surplus_files(&source->corpus, &open_files);
        add_facts(&sources->facts, &source->corpus);
    }
    return stc_heap_status(&sources->heap);
}

stc_status stc_sources_open(const char *const *paths, int path_count,
                            const stc_dataset_options *options, stc_sources **out_sources) {
    stc_sources *sources = *out_sources = stc_allocate(1, sizeof *sources);
    if (!sources)
        return stc_out_of_memory();
    sources->users = 1;
    STC_TRY(stc_split_check(options));
    if (options->weights)
        STC_TRY(stc_blend_init(&sources->blend, options->weights, path_count));
    if (path_count < 2)
        sources->blend.count = 0;
    STC_TRY(read_corpora(sources, paths, path_count, options));
    stc_heap scratch = {0};
    stc_status status = check_files(sources, &scratch);
    stc_heap_clear(&scratch);
    STC_TRY(status);
    STC_TRY(shape_rows(sources));
    for (int index = 0; index < sources->count; index++)
        STC_TRY(stc_corpus_check_targets(&sources->items[index].corpus, sources->facts.row_length));
    return options->val_split > 0 ? draw_split(sources) : STC_OK;
}

stc_sources *stc_sources_retain(stc_sources *sources) {
    sources->users++;
    return sources;
}

void stc_sources_release(stc_sources *sources) {
    if (!sources || --sources->users)
        return;
    for (int index = 0; index < sources->count; index++)
        stc_corpus_close(&sources->items[index].corpus);
    stc_heap_clear(&sources->heap);
    stc_free(sources);
}
