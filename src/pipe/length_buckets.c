#include "pipe/length_buckets.h"

#include "base/integer.h"
#include "base/status.h"
#include "model/batch/batch.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// ---- The batch's two sequences ----

static bool has_positions(const stc_batch_tensor *tensor) {
    return tensor->split_axis == 0 && tensor->type.axes > 1;
}

static bool is_named_as_source(const stc_batch_tensor *tensor) {
    return strncmp(tensor->name, STC_SOURCE_PREFIX, strlen(STC_SOURCE_PREFIX)) == 0;
}

static bool has_source(stc_batch batch, const char *row_lengths) {
    bool source = false, other = false;
    for (const stc_batch_tensor *t = batch.tensors; t < batch.tensors + batch.count; t++)
        if (has_positions(t))
            *(is_named_as_source(t) ? &source : &other) = true;
    return source && other && stc_batch_find(batch, STC_SOURCE_LENGTHS) &&
           strcmp(row_lengths, STC_SOURCE_LENGTHS) != 0;
}

static bool is_of_source(const stc_length_buckets *buckets, const stc_batch_tensor *tensor) {
    return buckets->has_source && is_named_as_source(tensor);
}

static stc_status count_positions(stc_batch batch, const stc_length_buckets *buckets,
                                  bool of_source, int64_t *out_positions) {
    const stc_batch_tensor *first = NULL;
    for (const stc_batch_tensor *t = batch.tensors; t < batch.tensors + batch.count; t++) {
        if (!has_positions(t) || is_of_source(buckets, t) != of_source)
            continue;
        first = first ? first : t;
        STC_REQUIRE(
            t->type.shape[1] == first->type.shape[1],
            "rows are shortened to their lengths along axis 1, but batch tensor '%s' is %s and "
            "'%s' is %s",
            first->name, stc_type_describe(first->type).text, t->name,
            stc_type_describe(t->type).text);
    }
    STC_REQUIRE(first,
                "rows are shortened to their lengths, but no tensor of the batch has an axis 1");
    *out_positions = first->type.shape[1];
    return STC_OK;
}

static bool holds_lengths(const stc_batch_tensor *tensor) {
    return tensor && tensor->split_axis == 0 && tensor->type.axes == 1 &&
           tensor->type.dtype == STC_I32;
}

static stc_status check_lengths(const stc_batch_tensor *tensor, int64_t positions) {
    const int32_t *lengths = tensor->data;
    STC_REQUIRE(lengths, "batch tensor '%s' has no data", tensor->name);
    for (int64_t row = 0; row < tensor->type.shape[0]; row++)
        STC_REQUIRE(lengths[row] >= 0 && lengths[row] <= positions,
                    "'%s' gives row %" PRId64 " the length %d, but rows have %" PRId64 " positions",
                    tensor->name, row, (int)lengths[row], positions);
    return STC_OK;
}

static stc_status take_source(stc_batch batch, bool needs_data, stc_length_buckets *buckets) {
    const stc_batch_tensor *tensor = stc_batch_find(batch, STC_SOURCE_LENGTHS);
    STC_REQUIRE(holds_lengths(tensor), "batch tensor '%s' must be i32[rows], not %s", tensor->name,
                stc_type_describe(tensor->type).text);
    STC_TRY(count_positions(batch, buckets, true, &buckets->sources[0]));
    buckets->source_lengths = tensor->data;
    return needs_data ? check_lengths(tensor, buckets->sources[0]) : STC_OK;
}

// ---- The lengths ----

// Multiples of 8 suit vector units and tensor cores.
static int64_t round_length(double length, int64_t most) {
    return stc_min(stc_round_up((int64_t)ceil(fmin(length, (double)most)), 8), most);
}

// Adds a bucket of at least these lengths, if that is shorter than the last.
static void add_bucket(stc_length_buckets *buckets, double least_length, double least_source) {
    int last = buckets->count - 1;
    int64_t length = round_length(least_length, buckets->lengths[last]);
    int64_t source = round_length(least_source, buckets->sources[last]);
    if (length == buckets->lengths[last] && source == buckets->sources[last])
        return;
    buckets->lengths[buckets->count] = length;
    buckets->sources[buckets->count++] = source;
}

// Above the shortest, padding is at most half of a micro-batch, and mostly under a third.
static void list_lengths(stc_row_statistics known, stc_length_buckets *buckets) {
    static const int sixteenths[] = {12, 8, 6, 4, 3, 2, 1};
    double length = (double)buckets->lengths[0], source = (double)buckets->sources[0];
    buckets->span = length;
    buckets->source_span = source;
    if (buckets->has_source && known.mean_length > 0 && known.mean_source_length > 0) {
        buckets->span = fmax(length, source * known.mean_length / known.mean_source_length);
        buckets->source_span = fmax(source, length * known.mean_source_length / known.mean_length);
    }
    for (int i = 0; i < STC_COUNT(sixteenths); i++)
        add_bucket(buckets, buckets->span * sixteenths[i] / 16,
                   buckets->source_span * sixteenths[i] / 16);
}

stc_status stc_length_buckets_of(stc_batch batch, const char *name, stc_row_statistics statistics,
                                 bool needs_data, stc_length_buckets *out_buckets) {
    *out_buckets = (stc_length_buckets){.count = 1};
    if (!name)
        return STC_OK;
    const stc_batch_tensor *tensor = stc_batch_find(batch, name);
    STC_REQUIRE(holds_lengths(tensor),
                "row_lengths names '%s', but the batch splits no i32[rows] of that name", name);
    out_buckets->has_source = has_source(batch, name);
    out_buckets->row_lengths = tensor->data;
    STC_TRY(count_positions(batch, out_buckets, false, &out_buckets->lengths[0]));
    if (out_buckets->has_source)
        STC_TRY(take_source(batch, needs_data, out_buckets));
    list_lengths(statistics, out_buckets);
    return needs_data ? check_lengths(tensor, out_buckets->lengths[0]) : STC_OK;
}

stc_batch_tensor stc_length_bucket_tensor(const stc_length_buckets *buckets, int bucket,
                                          stc_batch_tensor tensor) {
    if (bucket > 0 && has_positions(&tensor))
        tensor.type.shape[1] =
            (is_of_source(buckets, &tensor) ? buckets->sources : buckets->lengths)[bucket];
    return tensor;
}

// ---- Choosing ----

static int bucket_for_both(const stc_length_buckets *buckets, int64_t length, int64_t source) {
    int bucket = buckets->count - 1;
    while (bucket > 0 && (buckets->lengths[bucket] < length || buckets->sources[bucket] < source))
        bucket--;
    return bucket;
}

int stc_length_bucket_for(const stc_length_buckets *buckets, int64_t length) {
    return bucket_for_both(buckets, length, 0);
}

int stc_length_buckets_add_usual(stc_length_buckets *buckets, int64_t length, int64_t source) {
    if (length <= 0 && source <= 0)
        return 0;
    length = length > 0 ? stc_min(length, buckets->lengths[0]) : buckets->lengths[0];
    source = source > 0 ? stc_min(source, buckets->sources[0]) : buckets->sources[0];
    double span = fmax(buckets->span, 1), source_span = fmax(buckets->source_span, 1);
    add_bucket(buckets, fmax((double)length, (double)source * span / source_span),
               fmax((double)source, (double)length * source_span / span));
    return bucket_for_both(buckets, length, source);
}

int stc_length_bucket_choose(const stc_length_buckets *buckets, int64_t first_row, int64_t rows) {
    int64_t length = 0, source = 0;
    for (int64_t row = first_row; buckets->count > 1 && row < first_row + rows; row++) {
        length = stc_max(length, buckets->row_lengths[row]);
        source = stc_max(source, buckets->has_source ? buckets->source_lengths[row] : 0);
    }
    return bucket_for_both(buckets, length, source);
}

// The largest of n normal numbers lies about sqrt(log n) deviations above their mean.
int stc_length_bucket_expected(const stc_length_buckets *buckets, stc_row_statistics known,
                               int64_t rows) {
    if (known.mean_length == 0 || (buckets->has_source && known.mean_source_length == 0))
        return 0;
    double deviations = sqrt(log((double)rows));
    double source = known.mean_source_length + deviations * known.source_deviation;
    return bucket_for_both(buckets,
                           (int64_t)ceil(known.mean_length + deviations * known.length_deviation),
                           buckets->has_source ? (int64_t)ceil(source) : 0);
}

double stc_length_bucket_share(const stc_length_buckets *buckets, int bucket) {
    return (double)(buckets->lengths[bucket] + buckets->sources[bucket]) /
           (double)(buckets->lengths[0] + buckets->sources[0]);
}
