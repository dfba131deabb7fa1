#include "io/data/corpus_files.h"

#include "io/data/arrow/table.h"
#include "io/data/cache/corpus_cache.h"
#include "io/data/files/compressed.h"
#include "io/data/records/format.h"
#include "io/data/records/lines.h"
#include "io/data/records/record_file.h"
#include "io/data/stream/text_reader.h"
#include "io/data/stream/vocabulary_check.h"

#include <sys/resource.h>

static stc_status start_part(stc_corpus *corpus, stc_file_kind kind) {
    stc_file_kind before = corpus->last_streamed;
    corpus->first_streamed = before ? corpus->first_streamed : kind;
    corpus->last_streamed = kind;
    bool is_separated = stc_files_are_separated(before, kind);
    return is_separated ? stc_append_end_of_text(&corpus->queue) : STC_OK;
}

static stc_status check_stream_is_wanted(const stc_open_context *context, const char *contents) {
    const stc_record_format *format = context->options->format;
    STC_REQUIRE(
        !format,
        "%s holds %s, but this task learns from records, which need %s; give a JSON, JSON Lines, "
        "CSV, Parquet or Arrow file of those",
        context->file->path, contents, stc_needed_keys(format).text);
    return STC_OK;
}

static stc_status append_tokens(stc_corpus *corpus, const stc_open_context *context) {
    if (corpus->records.rules.visitor)
        return STC_OK;
    STC_TRY(check_stream_is_wanted(context, "tokens"));
    stc_token_array array;
    STC_TRY(start_part(corpus, STC_TOKEN_FILE));
    STC_TRY(stc_text_queue_flush(&corpus->queue));
    STC_TRY(stc_token_file_examine(&context->file->reader, &array));
    return stc_id_stream_refer(&corpus->stream, context->heap, context->file, array);
}

static stc_status append_text(stc_corpus *corpus, const stc_open_context *context, stc_text *text,
                              stc_file_kind named) {
    stc_file_kind kind = named;
    if (!named)
        STC_TRY(stc_file_kind_by_start(text, context->options, &kind));
    if (kind == STC_TEXT_FILE && corpus->records.rules.visitor)
        return stc_visit_lines(text, context->options, &corpus->records.rules);
    if (kind == STC_TEXT_FILE) {
        STC_TRY(check_stream_is_wanted(context, "plain text"));
        STC_TRY(start_part(corpus, kind));
        return stc_append_text_file(&corpus->queue, text);
    }
    stc_status status = stc_record_file_read(text, kind, context, &corpus->records);
    if (named || context->options->format || stc_status_code(status) != STC_INVALID)
        return status;
    return stc_status_append(status, " (the file starts as records do; to mean plain text, give it "
                                     "the extension .text)");
}

static stc_status append_file(stc_corpus *corpus, const stc_open_context *context) {
    bool has_header = false;
    STC_TRY(stc_token_file_detect(&context->file->reader, &has_header));
    stc_file_kind named = stc_file_kind_by_name(context->file->path);
    if (has_header || named == STC_TOKEN_FILE)
        return append_tokens(corpus, context);
    stc_arrow_format arrow = STC_NOT_ARROW;
    STC_TRY(stc_arrow_detect(&context->file->reader, &arrow));
    if (arrow || named == STC_ARROW_FILE)
        return stc_record_file_read(NULL, STC_ARROW_FILE, context, &corpus->records);
    if (!corpus->records.rules.visitor)
        STC_TRY(stc_check_compressed_file(context));
    stc_text text;
    STC_TRY(stc_text_begin_decompressing(context->file->path, &text));
    stc_status status = append_text(corpus, context, &text, named);
    stc_text_close(&text);
    return status;
}

// The rest of the program needs descriptors too, and may have other data sets.
static bool may_stay_open(int extents) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)extents <= limit.rlim_cur / 4;
}

static bool keeps_open(const stc_corpus *corpus, const stc_source_file *file) {
    int count = corpus->stream.extents.count;
    return count && corpus->stream.extents.items[count - 1].file == file && may_stay_open(count);
}

// Every read checks that such a file is still the one that the cache saw.
static stc_status open_files_in_place(stc_corpus *corpus) {
    for (int index = 0; index < corpus->stream.extents.count; index++) {
        const stc_source_file *file = corpus->stream.extents.items[index].file;
        if (file && !file->reader.path && may_stay_open(index + 1))
            STC_TRY(stc_reader_open(file->path, &corpus->files[file - corpus->files].reader));
    }
    return STC_OK;
}

static stc_status append_files(stc_corpus *corpus, stc_open_context *context, stc_names paths) {
    const stc_record_visitor *visitor = corpus->records.rules.visitor;
    for (int index = 0; index < paths.count && !(visitor && visitor->has_stopped); index++) {
        stc_source_file *file = &corpus->files[corpus->file_count++];
        STC_TRY(stc_source_file_open(paths.items[index], file));
        context->file = file;
        STC_TRY(append_file(corpus, context));
        STC_TRY(stc_source_file_check(file, &file->reader));
        context->bytes_before += file->reader.size;
        if (!keeps_open(corpus, file))
            stc_reader_close(&file->reader);
    }
    return STC_OK;
}

// What is still in the queue came before any error, and so does its own.
static stc_status tokenize(stc_corpus *corpus, stc_open_context *context, stc_names paths) {
    corpus->files = STC_NEW(&corpus->heap, stc_source_file, paths.count);
    STC_TRY(stc_heap_status(&corpus->heap));
    corpus->queue = (stc_text_queue){&corpus->stream, .context = context};
    stc_status later = append_files(corpus, context, paths);
    stc_status status = stc_text_queue_flush(&corpus->queue);
    stc_keep_first(&status, later);
    stc_text_queue_clear(&corpus->queue);
    return status;
}

static stc_status read_files(stc_corpus *corpus, stc_open_context *context, stc_names paths) {
    STC_TRY(stc_corpus_tokenize_once(corpus, context, paths, tokenize));
    STC_TRY(open_files_in_place(corpus));
    return stc_check_stream_vocabulary(&corpus->stream, context->pool, &corpus->unchecked_tokens);
}

stc_status stc_corpus_read_files(stc_corpus *corpus, const char *const *paths, int path_count,
                                 stc_listing *out_listing) {
    STC_TRY(stc_list_files(&corpus->heap, paths, path_count, &corpus->options, out_listing));
    stc_open_context context = {.options = &corpus->options, .heap = &corpus->heap};
    STC_TRY(stc_open_context_begin(&context, out_listing->files));
    stc_status status = read_files(corpus, &context, out_listing->files);
    stc_pool_destroy(context.pool);
    return status;
}
