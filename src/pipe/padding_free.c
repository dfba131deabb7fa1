#include "pipe/padding_free.h"

#include "base/integer.h"

#include <inttypes.h>
#include <math.h>

// ---- Sizes ----

enum { CLOSE_SIZES = 11, SMALL_SIZES = 3 };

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

// From `largest` down: a few for long rows, close ones from `high` to `low`, and then halves. Gives
// `high` as it was rounded.
static int64_t list_sizes(int64_t largest, double high, double low, stc_length_buckets *sizes) {
    static const double above[] = {64, 16, 8, 4, 3, 2, 1.5, 1.25};
    _Static_assert(1 + STC_COUNT(above) + CLOSE_SIZES + SMALL_SIZES <= STC_MAX_LENGTH_BUCKETS, "");
    high = fmin(high, (double)largest);
    low = fmax(fmin(low, high), 1);
    double spacing = fmax((high - low) / (CLOSE_SIZES - 1), high / 64);
    int64_t multiple = spacing >= 48 ? 64 : 8;
    int64_t step = round_size(spacing, multiple), first = round_size(high, multiple);

    sizes->count = 1;
    sizes->lengths[0] = largest;
    for (int i = 0; i < STC_COUNT(above); i++)
        if (above[i] * (double)first < 0.9 * (double)largest)
            add_size(sizes, round_size(above[i] * (double)first, multiple));
    for (int64_t i = 0; i < CLOSE_SIZES && (double)(first - (i - 1) * step) > low; i++)
        add_size(sizes, first - i * step);
    for (int i = 0; i < SMALL_SIZES; i++)
        add_size(sizes, round_size((double)sizes->lengths[sizes->count - 1] / 2, 8));
    return stc_min(first, largest);
}

stc_flat_sizes stc_choose_flat_sizes(const stc_padding_free_options *options, stc_batch batch,
                                     int64_t rows, int64_t usual_row_length,
                                     stc_length_buckets *buckets) {
    int64_t length = buckets->lengths[0], padded = stc_size_multiply(rows, length);
    int64_t usual = usual_row_length > 0 ? stc_min(usual_row_length, length) : length;
    stc_row_statistics known = statistics_for(options, (double)length);
    bool balanced = options->balanced && rows > 1;

    // Balanced micro-batches vary together, as the whole batch does.
    int64_t batch_rows = stc_max(options->batch_rows, rows);
    double each =
        balanced ? (double)batch_rows / (double)stc_divide_up(batch_rows, rows) : (double)rows;
    double deviation = each * known.length_deviation / sqrt((double)(balanced ? batch_rows : rows));
    double low = floor(each) * known.usual_length - 2 * deviation;
    double high = ceil(each) * known.usual_length + rare_deviations * deviation;
    if (balanced) // the fullest has a little more than the average, since rows are not divided
        high += known.length_deviation * 0.75;
    int64_t largest = balanced ? stc_min(stc_max(round_size(high, 8), length), padded) : padded;
    int64_t most_tokens = list_sizes(largest, high, low, buckets);

    int64_t most_rows = balanced ? 2 * rows : rows;
    int64_t documents = stc_batch_find(batch, STC_POSITIONS) ? known.most_documents : 1;
    return (stc_flat_sizes){
        .rules = {.most_rows = most_rows, .balanced = balanced, .most_tokens = most_tokens},
        .flattening = {.most = stc_size_multiply(most_rows, documents),
                       .longest = length,
                       .usual = round_size(known.document_length, 1)},
        .mean_tokens = round_size(each * known.mean_length, 1),
        .usual_tokens = balanced ? stc_max(most_tokens, usual) : stc_size_multiply(rows, usual),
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
