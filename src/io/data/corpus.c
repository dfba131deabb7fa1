#include "io/data/corpus.h"

#include "io/data/corpus_files.h"
#include "io/data/records/columns.h"

#include <inttypes.h>

enum { LONGEST_ROW = 1 << 24, LEAST_CHECKED_TARGETS = 32 };

// ---- Targets ----

static stc_status refuse_nothing_to_learn(const stc_corpus *corpus, const char *path,
                                          int64_t row_length) {
    const stc_records *records = &corpus->records;
    if (records->count && records->overlong.count && corpus->options.overlong != STC_OVERLONG_DROP)
        return stc_fail(STC_INVALID,
                        "%s: no record has a token to score within its first %" PRId64
                        "; allow longer rows",
                        records->overlong.first, row_length);
    STC_REQUIRE(!records->count || !corpus->options.format,
                "%s: neither this record nor any other has a target to score",
                records->unscored.first);
    STC_REQUIRE(!records->count,
                "%s: neither this record nor any other has a token to score; a chat needs an "
                "assistant's turn, a text two tokens, and \"labels\" one that is not -100",
                records->unscored.first);
    STC_REQUIRE(!records->overlong.count,
                "%s: this record and all others are overlong, so none is left; allow longer rows, "
                "or have them cut",
                records->overlong.first);
    return stc_fail(STC_INVALID, "%s holds %s, which leaves nothing to predict; give it more text",
                    path, corpus->stream.tokens ? "a single token" : "no tokens");
}

stc_status stc_corpus_check_targets(const stc_corpus *corpus, int64_t row_length) {
    const stc_records *records = &corpus->records;
    const char *first_path = corpus->files[0].path;
    STC_REQUIRE(records->hidden_targets || records->given_targets < LEAST_CHECKED_TARGETS,
                "%s: no token that has a label is the mask token, so \"labels\" seem to be tags, "
                "but this model learns to fill in masked tokens; remove the key if that is what "
                "you want",
                records->labelled.first ? records->labelled.first : first_path);
    bool stream_has_row = corpus->stream.tokens > !corpus->options.masked;
    bool has_any = corpus->options.format
                       ? records->targets || (records->count && !records->unscored.count)
                       : stream_has_row || records->count > records->unscored.count;
    return has_any ? STC_OK : refuse_nothing_to_learn(corpus, first_path, row_length);
}

// ---- Opening ----

static int64_t at_most(int64_t given, int64_t most) {
    return given > 0 && given < most ? given : most;
}

static stc_status take_options(stc_corpus *corpus, const stc_dataset_options *options) {
    STC_REQUIRE(options->row_length >= 0 && options->row_length <= LONGEST_ROW,
                "a data set's row_length must be from 0 to %d, not %" PRId64, LONGEST_ROW,
                options->row_length);
    STC_REQUIRE(options->other_row_length >= 0 && options->other_row_length <= LONGEST_ROW,
                "a data set's other_row_length must be from 0 to %d, not %" PRId64, LONGEST_ROW,
                options->other_row_length);
    STC_TRY(stc_columns_check(options));
    corpus->options = *options;
    corpus->options.positions = at_most(options->positions, LONGEST_ROW);
    corpus->options.vocabulary = at_most(options->vocabulary, INT64_C(1) << 31);
    corpus->stream.options = &corpus->options;
    return STC_OK;
}

static stc_status take_format(stc_corpus *corpus) {
    stc_dataset_options *options = &corpus->options;
    stc_record_format format = stc_record_format_adapt(options->format, options->format_context);
    corpus->layout = stc_row_layout_of(&format);
    if (!options->format)
        return STC_OK;
    options->format = &corpus->layout.format;
    options->masked = false;
    STC_REQUIRE(!options->pack, "this task has one record in each row, so it cannot pack them");
    return stc_row_layout_check(&corpus->layout);
}

// The format is not adapted, since its context may be what the visit is to decide.
stc_status stc_corpus_visit(stc_corpus *corpus, const char *const *paths, int path_count,
                            const stc_dataset_options *options, stc_record_visitor *visitor) {
    STC_TRY(take_options(corpus, options));
    corpus->options.threads = 1;
    corpus->records.rules.visitor = visitor;
    return stc_corpus_read_files(corpus, paths, path_count, &(stc_listing){0});
}

stc_status stc_corpus_open(stc_corpus *corpus, const char *const *paths, int path_count,
                           const stc_dataset_options *options) {
    STC_TRY(take_options(corpus, options));
    STC_TRY(take_format(corpus));
    stc_listing listing;
    STC_TRY(stc_corpus_read_files(corpus, paths, path_count, &listing));
    corpus->left_out = listing.left_out;
    corpus->is_also_held_out = listing.is_also_held_out;
    return STC_OK;
}

void stc_corpus_close(stc_corpus *corpus) {
    for (int index = 0; index < corpus->file_count; index++)
        stc_reader_close(&corpus->files[index].reader);
    stc_reader_close(&corpus->cache_entry.reader);
    stc_records_clear(&corpus->records);
    stc_id_stream_clear(&corpus->stream);
    stc_heap_clear(&corpus->heap);
}
