#include "io/data/corpus.h"

#include "base/integer.h"
#include "io/data/column_check.h"
#include "io/data/corpus_files.h"
#include "io/data/masking.h"
#include "io/data/records/columns.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum { LONGEST_ROW = 1 << 24, LEAST_CHECKED_TARGETS = 32 };

// ---- Counting rows ----

static stc_status frame_stream(stc_corpus *corpus) {
    const stc_dataset_options *options = &corpus->options;
    STC_TRY(stc_masking_check(options));
    stc_token_frame frame = corpus->frame = stc_tokenizer_frame(options->tokenizer);
    STC_TRY(stc_check_vocabulary(options, frame.before, frame.before_count));
    STC_TRY(stc_check_vocabulary(options, frame.after, frame.after_count));
    corpus->stride -= frame.before_count + frame.after_count;
    STC_REQUIRE(corpus->stride > 0,
                "a row of %" PRId64 " tokens has no room beside the %d that frame it; make rows "
                "longer",
                corpus->facts.row_length, frame.before_count + frame.after_count);
    return STC_OK;
}

static int64_t choose_row_length(const stc_corpus *corpus) {
    if (corpus->options.row_length)
        return corpus->options.row_length;
    int64_t filled = stc_min(STC_STREAM_ROW_LENGTH, corpus->options.positions);
    bool fills_rows = corpus->stream.tokens || corpus->options.pack;
    return stc_max(corpus->records.longest_row, fills_rows ? filled : 1);
}

static stc_row_widths choose_widths(const stc_corpus *corpus) {
    if (!corpus->options.format)
        return (stc_row_widths){{corpus->facts.row_length}};
    stc_row_widths widths = corpus->records.widths;
    for (int index = 0; index < corpus->layout.lengths_count; index++)
        widths.of[index] = stc_max(widths.of[index], 1);
    return widths;
}

// A length that no more than `longer` rows exceed. The stream's rows are all full.
static int64_t length_of_all_but(const stc_corpus *corpus, int64_t longer) {
    return corpus->stream_rows > longer
               ? corpus->facts.row_length
               : stc_length_of_all_but(&corpus->record_rows.lengths, longer - corpus->stream_rows);
}

// A long row drains the pipeline before and after it, so only about one batch in eight may have
// one. A few are allowed in any case, so that this serves small data too.
static void choose_usual_lengths(stc_corpus *corpus) {
    enum { BATCHES_FOR_EACH = 8, FEW = 4 };
    stc_dataset_facts *facts = &corpus->facts;
    int64_t batches = facts->rows / stc_max(corpus->options.batch_rows, 1);
    int64_t rare = stc_min(FEW + batches / BATCHES_FOR_EACH, facts->rows / FEW);
    int64_t usual = length_of_all_but(corpus, rare);
    facts->usual_row_length = 2 * usual <= facts->widths.of[0] ? usual : 0;
    const stc_length_classes *sources = &corpus->records.sources;
    usual = stc_length_of_all_but(sources, rare);
    facts->usual_source_length = 2 * usual <= stc_length_of_all_but(sources, 0) ? usual : 0;
}

// The stream is not read, so its special tokens count as ones that masks are drawn from.
static stc_row_size stream_row(const stc_corpus *corpus, int64_t tokens) {
    int64_t length = tokens + corpus->frame.before_count + corpus->frame.after_count;
    int64_t targets = corpus->options.masked ? stc_masking_count(tokens) : tokens;
    return (stc_row_size){length, targets, 1, length * length};
}

static stc_row_statistics find_statistics(const stc_corpus *corpus) {
    const stc_dataset_facts *facts = &corpus->facts;
    int64_t limit = facts->usual_row_length ? facts->usual_row_length : facts->widths.of[0];
    stc_row_sums all = corpus->record_rows.sums;
    stc_row_sums usual = stc_lengths_up_to(&corpus->record_rows.lengths, limit);
    if (corpus->stream_rows) {
        int64_t full = corpus->stream_rows - 1;
        int64_t rest = corpus->stream.tokens - !corpus->options.masked - full * corpus->stride;
        stc_row_size whole = stream_row(corpus, corpus->stride), last = stream_row(corpus, rest);
        stc_row_sums_add(&all, full, whole);
        stc_row_sums_add(&all, 1, last);
        stc_row_sums_add(&usual, whole.length <= limit ? full : 0, whole);
        stc_row_sums_add(&usual, last.length <= limit, last);
    }
    stc_row_statistics statistics = stc_row_sums_statistics(&all, &usual);
    all = usual = stc_lengths_up_to(&corpus->records.sources, INT64_MAX);
    if (facts->usual_source_length)
        usual = stc_lengths_up_to(&corpus->records.sources, facts->usual_source_length);
    if (all.rows) {
        stc_row_statistics of_sources = stc_row_sums_statistics(&all, &usual);
        statistics.mean_source_length = of_sources.mean_length;
        statistics.source_deviation = of_sources.length_deviation;
    }
    return statistics;
}

static stc_status refuse_nothing_to_learn(const stc_corpus *corpus, const char *path) {
    const stc_records *records = &corpus->records;
    if (records->count && records->overlong.count && corpus->options.overlong != STC_OVERLONG_DROP)
        return stc_fail(STC_INVALID,
                        "%s: no record has a token to score within its first %" PRId64
                        "; allow longer rows",
                        records->overlong.first, corpus->facts.row_length);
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

static stc_status count_rows(stc_corpus *corpus, const char *first_path) {
    const stc_records *records = &corpus->records;
    stc_dataset_facts *facts = &corpus->facts;
    int64_t tokens = corpus->stream.tokens;
    facts->row_length = corpus->stride = choose_row_length(corpus);
    facts->widths = choose_widths(corpus);
    if (tokens && corpus->options.masked)
        STC_TRY(stc_status_wrap(frame_stream(corpus), "%s", first_path));
    if (tokens)
        corpus->stream_rows = stc_divide_up(tokens - !corpus->options.masked, corpus->stride);
    STC_TRY(stc_record_rows_make(&corpus->record_rows, records, facts->row_length));
    facts->records = corpus->record_rows.sums.rows;
    facts->rows = corpus->stream_rows + facts->records;
    facts->tokens = tokens + records->tokens;
    facts->documents = records->count;
    facts->has_positions = corpus->record_rows.are_packed && facts->records;
    facts->prepacked = records->prepacked;
    facts->overlong = records->overlong;
    facts->continued = records->continued;
    facts->unscored = records->unscored;
    facts->labelled = records->labelled;
    facts->has_chats = records->has_chats;
    choose_usual_lengths(corpus);
    facts->median_row_length = length_of_all_but(corpus, facts->rows / 2);
    if (!corpus->options.row_length && records->longest_row == facts->row_length)
        facts->longest_record =
            stc_heap_string(&corpus->heap, stc_record_place_describe(records->longest_place).text);
    STC_TRY(stc_heap_status(&corpus->heap));
    STC_REQUIRE(records->hidden_targets || records->given_targets < LEAST_CHECKED_TARGETS,
                "%s: no token that has a label is the mask token, so \"labels\" seem to be tags, "
                "but this model learns to fill in masked tokens; remove the key if that is what "
                "you want",
                records->labelled.first ? records->labelled.first : first_path);
    if (facts->has_positions && !corpus->options.format)
        corpus->layout.format.documents = INT_MAX;
    int64_t scorable = corpus->options.format ? facts->rows : corpus->stream_rows + records->count;
    if (scorable <= facts->unscored.count)
        return refuse_nothing_to_learn(corpus, first_path);
    facts->row_statistics = find_statistics(corpus);
    return STC_OK;
}

// ---- Opening ----

static int64_t at_most(int64_t given, int64_t most) {
    return given > 0 && given < most ? given : most;
}

static stc_status publish_list(stc_heap *heap, stc_names names, const char *const **out_list) {
    stc_sort_names(names.items, names.count);
    (void)STC_PUSH(heap, &names, NULL);
    *out_list = names.items;
    return stc_heap_status(heap);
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
    corpus->facts.is_also_held_out = listing.is_also_held_out;
    STC_TRY(publish_list(&corpus->heap, listing.left_out, &corpus->facts.left_out));
    STC_TRY(publish_list(&corpus->heap, corpus->records.ignored_keys, &corpus->facts.ignored_keys));
    STC_TRY(
        stc_check_columns_in_files(&corpus->options, listing.files, corpus->facts.ignored_keys));
    return count_rows(corpus, listing.files.items[0]);
}

void stc_corpus_close(stc_corpus *corpus) {
    for (int index = 0; index < corpus->file_count; index++)
        stc_reader_close(&corpus->files[index].reader);
    stc_reader_close(&corpus->cache_entry.reader);
    stc_record_rows_clear(&corpus->record_rows);
    stc_records_clear(&corpus->records);
    stc_id_stream_clear(&corpus->stream);
    stc_heap_clear(&corpus->heap);
}
