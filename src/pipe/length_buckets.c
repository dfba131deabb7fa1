#include "pipe/length_buckets.h"

#include "base/integer.h"
#include "base/status.h"
#include "model/batch/batch.h"

#include <inttypes.h>

static bool has_positions(const stc_batch_tensor *tensor) {
    return tensor->split_axis == 0 && tensor->type.axes > 1;
}

static stc_status count_positions(stc_batch batch, int64_t *out_positions) {
    const stc_batch_tensor *first = NULL;
    for (const stc_batch_tensor *t = batch.tensors; t < batch.tensors + batch.count; t++) {
        if (!has_positions(t))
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

// Above the shortest, padding is at most half of a micro-batch, and mostly under a third. Multiples
// of 8 suit vector units and tensor cores.
static void list_lengths(int64_t positions, stc_length_buckets *buckets) {
    static const int sixteenths[] = {12, 8, 6, 4, 3, 2, 1};
    buckets->lengths[0] = positions;
    for (int i = 0; i < STC_COUNT(sixteenths); i++) {
        int64_t length = stc_round_up(stc_divide_up(positions * sixteenths[i], 16), 8);
        if (length < buckets->lengths[buckets->count - 1])
            buckets->lengths[buckets->count++] = length;
    }
}

stc_status stc_length_buckets_of(stc_batch batch, const char *name, bool needs_data,
                                 stc_length_buckets *out_buckets) {
    *out_buckets = (stc_length_buckets){.count = 1};
    if (!name)
        return STC_OK;
    const stc_batch_tensor *tensor = stc_batch_find(batch, name);
    STC_REQUIRE(tensor && tensor->split_axis == 0 && tensor->type.axes == 1 &&
                    tensor->type.dtype == STC_I32,
                "row_lengths names '%s', but the batch splits no i32[rows] of that name", name);
    int64_t positions = 0;
    STC_TRY(count_positions(batch, &positions));
    list_lengths(positions, out_buckets);
    STC_REQUIRE(!needs_data || tensor->data, "batch tensor '%s' has no data", name);
    const int32_t *lengths = out_buckets->row_lengths = tensor->data;
    for (int64_t row = 0; needs_data && row < tensor->type.shape[0]; row++)
        STC_REQUIRE(lengths[row] >= 0 && lengths[row] <= positions,
                    "'%s' gives row %" PRId64 " the length %d, but rows have %" PRId64 " positions",
                    name, row, (int)lengths[row], positions);
    return STC_OK;
}

stc_batch_tensor stc_length_bucket_tensor(const stc_length_buckets *buckets, int bucket,
                                          stc_batch_tensor tensor) {
    if (bucket > 0 && has_positions(&tensor))
        tensor.type.shape[1] = buckets->lengths[bucket];
    return tensor;
}

int stc_length_bucket_for(const stc_length_buckets *buckets, int64_t length) {
    int bucket = buckets->count - 1;
    while (bucket > 0 && buckets->lengths[bucket] < length)
        bucket--;
    return bucket;
}

int stc_length_buckets_add_usual(stc_length_buckets *buckets, int64_t length) {
    length = stc_round_up(stc_min(length, buckets->lengths[0]), 8);
    if (length < buckets->lengths[buckets->count - 1])
        buckets->lengths[buckets->count++] = length;
    return stc_length_bucket_for(buckets, length);
}

int stc_length_bucket_choose(const stc_length_buckets *buckets, int64_t first_row, int64_t rows) {
    int64_t longest = 0;
    for (int64_t row = first_row; buckets->count > 1 && row < first_row + rows; row++)
        longest = stc_max(longest, buckets->row_lengths[row]);
    return stc_length_bucket_for(buckets, longest);
}
