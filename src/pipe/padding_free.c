#include "pipe/padding_free.h"

#include "base/integer.h"
#include "pipe/spread_sizes.h"

#include <inttypes.h>
#include <math.h>

// ---- Sizes ----

// About one batch in a hundred has more tokens than its mean and so many deviations.
static const double rare_deviations = 2.5;

// Without statistics, any length is taken to be as likely as any other.
static stc_row_statistics statistics_for(const stc_padding_free_options *options, double length) {
    stc_row_statistics known = options->statistics;
    if (known.mean_length == 0) {
        known.mean_length = length / 2;
        known.length_deviation = length / sqrt(12);
    }
    if (known.usual_length == 0)
        known.usual_length = known.mean_length;
    if (known.document_length == 0)
        known.document_length =
            known.mean_length + pow(known.length_deviation, 2) / known.mean_length;
    return known;
}

// Multiples of 8 suit vector units, and those of 64 tensor cores.
static int64_t round_size(double tokens, int64_t multiple) {
    return stc_round_up((int64_t)fmin(fmax(ceil(tokens), 1), (double)STC_TOO_MANY), multiple);
}

static void add_size(stc_length_buckets *sizes, int64_t size) {
    if (size > 0 && size < sizes->lengths[sizes->count - 1])
        sizes->lengths[sizes->count++] = size;
}

// A few sizes for long rows, from `largest` down to `first`.
static void list_long_sizes(int64_t largest, int64_t first, int64_t multiple,
                            stc_length_buckets *sizes) {
    static const double above[] = {64, 16, 8, 4, 3, 2, 1.5, 1.25};
    _Static_assert(2 * (2 + STC_COUNT(above)) <= STC_MAX_LENGTH_BUCKETS, "most are for usual rows");
    *sizes = (stc_length_buckets){1, {largest}, .row_lengths = sizes->row_lengths};
    for (int i = 0; i < STC_COUNT(above); i++)
        if (above[i] * (double)first < 0.9 * (double)largest)
            add_size(sizes, round_size(above[i] * (double)first, multiple));
    add_size(sizes, first);
}

// Balanced micro-batches vary together, as the whole batch does, and among themselves by part of a
// row, since rows are not divided. Gives the most tokens that several rows may have together.
static int64_t list_balanced_sizes(stc_row_statistics known, int64_t batch_rows, int64_t rows,
                                   stc_length_buckets *sizes) {
    int64_t length = sizes->lengths[0];
    double each = (double)batch_rows / (double)stc_divide_up(batch_rows, rows);
    double together = each * known.length_deviation / sqrt((double)batch_rows);
    double apart =
        0.4 * known.length_deviation + (ceil(each) - floor(each)) * known.usual_length / 2;
    double fullest = ceil(each) * known.usual_length + rare_deviations * together +
                     0.75 * known.length_deviation;
    int64_t largest =
        stc_min(stc_max(round_size(fullest, 8), length), stc_size_multiply(rows, length));

    int64_t multiple = fullest >= 2048 ? 64 : 8;
    int64_t first = stc_min(round_size(fullest, multiple), largest);
    list_long_sizes(largest, first, multiple, sizes);
    stc_spread_sizes((stc_token_counts){each * known.usual_length, hypot(together, apart), 0},
                     sizes);
    return first;
}

// The next rows may have any tokens up to all of their padded length, which it gives.
static int64_t list_sizes_in_order(stc_row_statistics known, int64_t rows,
                                   stc_length_buckets *sizes) {
    sizes->count = 1;
    sizes->lengths[0] = stc_size_multiply(rows, sizes->lengths[0]);
    stc_spread_sizes((stc_token_counts){(double)rows * known.usual_length,
                                        sqrt((double)rows) * known.length_deviation,
                                        1 - fmin(known.usual_length / known.mean_length, 1)},
                     sizes);
    return sizes->lengths[0];
}

// cuDNN's work and workspace follow this bound. The more the lengths differ, the more rows some
// micro-batches need to match one that has a long row.
static int64_t most_balanced_rows(stc_row_statistics known, int64_t batch_rows, int64_t rows) {
    double variation = known.length_deviation / known.usual_length;
    bool has_long_rows = known.usual_length < known.mean_length;
    double more = fmax(floor(variation * sqrt((double)rows) + 0.6), has_long_rows);
    int64_t left_by_others = batch_rows - (stc_divide_up(batch_rows, rows) - 1);
    return stc_min(rows + (int64_t)fmin(more, (double)rows), left_by_others);
}

stc_padding_free_options stc_padding_free_options_for(stc_padding_free_options options,
                                                      stc_mode mode) {
    int64_t *most = &options.statistics.most_documents;
    if (mode == STC_EVALUATE && *most) // training rows may be evaluated too
        *most = stc_max(*most, options.most_evaluated_documents);
    return options;
}

stc_flat_sizes stc_choose_flat_sizes(const stc_padding_free_options *options, stc_batch batch,
                                     int64_t rows, int64_t usual_row_length,
                                     stc_length_buckets *buckets) {
    int64_t length = buckets->lengths[0], batch_rows = stc_max(options->batch_rows, rows);
    int64_t usual = usual_row_length > 0 ? stc_min(usual_row_length, length) : length;
    stc_row_statistics known = statistics_for(options, (double)length);
    stc_assignment_rules rules = {.most_rows = rows, .balanced = options->balanced && rows > 1};
    double each = (double)rows;
    if (rules.balanced) {
        each = (double)batch_rows / (double)stc_divide_up(batch_rows, rows);
        rules.most_rows = most_balanced_rows(known, batch_rows, rows);
        rules.most_tokens = list_balanced_sizes(known, batch_rows, rows, buckets);
    } else {
        rules.most_tokens = list_sizes_in_order(known, rows, buckets);
    }

    int64_t documents = stc_batch_find(batch, STC_POSITIONS) ? known.most_documents : 1;
    return (stc_flat_sizes){
        .rules = rules,
        .flattening = {.most = stc_size_multiply(rules.most_rows, documents),
                       .longest = length,
                       .usual = round_size(known.document_length, 1)},
        .mean_tokens = round_size(each * known.mean_length, 1),
        .usual_tokens = stc_min(stc_max(rules.most_tokens, usual), stc_size_multiply(rows, usual)),
        .most_passes = stc_divide_up(rows, stc_max(rules.most_tokens / stc_max(length, 1), 1)),
        .target_share =
            known.mean_targets > 0 ? fmin(known.mean_targets / known.mean_length, 1) : 1,
    };
}

stc_flattening stc_flattening_of(const stc_flat_sizes *sizes, const char *lengths, int64_t tokens) {
    int64_t longest = stc_min(sizes->flattening.longest, tokens);
    return (stc_flattening){lengths, stc_min(sizes->flattening.most, tokens), longest,
                            stc_min(sizes->flattening.usual, longest)};
}

// ---- Rows ----

static stc_status measure_documents(const int32_t *positions, int64_t most, stc_batch_row *row) {
    int64_t documents = 0;
    row->pairs = 0;
    for (int32_t at = 0; at < row->length; at++) {
        STC_REQUIRE(positions[at] == 0 || (at > 0 && positions[at] == positions[at - 1] + 1),
                    "the batch's '%s'[%" PRId64 "][%d] is %d, but a position is 0 where a document "
                    "begins, and otherwise one more than the last",
                    STC_POSITIONS, row->index, (int)at, (int)positions[at]);
        documents += positions[at] == 0;
        row->pairs += 2.0 * positions[at] + 1;
    }
    STC_REQUIRE(!most || documents <= most,
                "row %" PRId64 " of the batch has %" PRId64
                " documents, but row_statistics.most_documents is %" PRId64,
                row->index, documents, most);
    return STC_OK;
}

stc_status stc_measure_rows(const stc_padding_free_options *options, stc_batch batch,
                            const int32_t *lengths, int64_t rows, stc_batch_row *out_rows) {
    const stc_batch_tensor *positions = stc_batch_find(batch, STC_POSITIONS);
    for (int64_t i = 0; i < rows; i++) {
        out_rows[i] = (stc_batch_row){i, lengths[i], (double)lengths[i] * lengths[i]};
        if (positions)
            STC_TRY(
                measure_documents((const int32_t *)positions->data + i * positions->type.shape[1],
                                  options->statistics.most_documents, &out_rows[i]));
    }
    return STC_OK;
}

stc_status stc_outline_rows(stc_batch batch, const int32_t *lengths,
                            const stc_batch_tensor *squares, int64_t rows,
                            stc_batch_row *out_rows) {
    bool has_documents = stc_batch_find(batch, STC_POSITIONS) != NULL;
    STC_REQUIRE(!has_documents || (squares && squares->data),
                "under padding_free, a partial batch that has '%s' needs '%s' too", STC_POSITIONS,
                STC_SQUARED_LENGTHS);
    for (int64_t i = 0; i < rows; i++) {
        int64_t most = (int64_t)lengths[i] * lengths[i];
        int64_t pairs = has_documents ? ((const int64_t *)squares->data)[i] : most;
        STC_REQUIRE(pairs >= lengths[i] && pairs <= most,
                    "'%s' gives row %" PRId64 " the sum %" PRId64
                    ", which no documents of %d tokens in all have",
                    STC_SQUARED_LENGTHS, i, pairs, (int)lengths[i]);
        out_rows[i] = (stc_batch_row){i, lengths[i], (double)pairs};
    }
    return STC_OK;
}

stc_status stc_check_outlined_row(const stc_padding_free_options *options, stc_batch batch,
                                  stc_batch_row row) {
    const stc_batch_tensor *positions = stc_batch_find(batch, STC_POSITIONS);
    stc_batch_row measured = row;
    if (positions)
        STC_TRY(measure_documents((const int32_t *)positions->data +
                                      row.index * positions->type.shape[1],
                                  options->statistics.most_documents, &measured));
    STC_REQUIRE(measured.pairs == row.pairs,
                "'%s' gives row %" PRId64 " the sum %.0f, but its '%s' make that %.0f",
                STC_SQUARED_LENGTHS, row.index, row.pairs, STC_POSITIONS, measured.pairs);
    return STC_OK;
}
