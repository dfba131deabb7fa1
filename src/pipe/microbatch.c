#include "pipe/microbatch.h"

#include "base/integer.h"
#include "model/analysis/index_range.h"
#include "model/batch.h"
#include "pipe/schedule/schedule.h"

#include <inttypes.h>

void stc_batch_splitter_clear(stc_batch_splitter *splitter) {
    for (int i = 0; i < splitter->compiled_models.count; i++)
        stc_compiled_model_destroy(splitter->compiled_models.items[i]);
    stc_heap_clear(&splitter->heap);
    *splitter = (stc_batch_splitter){0};
}

static stc_status find_or_compile(stc_batch_splitter *splitter, const stc_compiled_model_key *key,
                                  const stc_compiled_model **out_compiled) {
    for (int i = 0; i < splitter->compiled_models.count; i++) {
        *out_compiled = splitter->compiled_models.items[i];
        if (stc_compiled_model_matches(*out_compiled, key))
            return STC_OK;
    }
    stc_compiled_model *compiled = NULL;
    STC_TRY(stc_model_compile(&splitter->options.compiled, key, &compiled));
    if (!STC_PUSH(&splitter->heap, &splitter->compiled_models, compiled)) {
        stc_compiled_model_destroy(compiled);
        return stc_out_of_memory();
    }
    *out_compiled = compiled;
    return STC_OK;
}

static stc_status shorten_batch(stc_batch_splitter *splitter, const stc_length_buckets *buckets,
                                int bucket, stc_batch batch, stc_batch *out_batch) {
    splitter->shortened.count = 0;
    for (int i = 0; i < batch.count; i++)
        if (!STC_PUSH(&splitter->heap, &splitter->shortened,
                      stc_length_bucket_tensor(buckets, bucket, batch.tensors[i])))
            return stc_out_of_memory();
    *out_batch = (stc_batch){splitter->shortened.items, batch.count};
    return STC_OK;
}

static stc_status check_indices(const stc_batch_split *split, stc_batch batch) {
    for (int64_t j = 0; split->full->index_ranges.count && j < split->count; j++) {
        stc_micro_batch micro_batch = stc_micro_batch_at(split, j);
        STC_TRY(stc_check_index_ranges(micro_batch.compiled, batch, micro_batch.first_row));
    }
    return STC_OK;
}

stc_status stc_split_batch(stc_batch_splitter *splitter, stc_mode mode, int variant,
                           stc_batch batch, bool needs_data, stc_batch_split *out_split) {
    const stc_split_options *options = &splitter->options;
    STC_REQUIRE((unsigned)mode <= STC_PREDICT, "%d is not a mode", (int)mode);
    STC_TRY(stc_batch_check(batch, needs_data, &out_split->rows));
    STC_TRY(stc_length_buckets_of(batch, mode == STC_PREDICT ? NULL : options->row_lengths,
                                  needs_data, &out_split->buckets));
    out_split->usual_bucket =
        mode == STC_TRAIN && options->usual_row_length > 0
            ? stc_length_buckets_add_usual(&out_split->buckets, options->usual_row_length)
            : 0;
    out_split->bytes = 0;
    for (int i = 0; i < batch.count; i++)
        out_split->bytes = stc_size_add(out_split->bytes, stc_type_bytes(batch.tensors[i].type));
    int64_t rows = stc_min(options->micro_batch_rows, out_split->rows);
    out_split->count = stc_divide_up(out_split->rows, rows);
    out_split->compiled_count = 2 * out_split->buckets.count;
    for (int i = 0; i < out_split->compiled_count; i++) {
        stc_compiled_model_key key = {.mode = mode, .variant = variant};
        STC_TRY(shorten_batch(splitter, &out_split->buckets, i / 2, batch, &key.batch));
        key.rows = i % 2 ? out_split->rows - (out_split->count - 1) * rows : rows;
        key.unsplit_head = i > 0 && out_split->compiled_models[0]->chunks_head;
        STC_TRY(find_or_compile(splitter, &key, &out_split->compiled_models[i]));
    }
    out_split->full = out_split->compiled_models[0];
    return needs_data ? check_indices(out_split, batch) : STC_OK;
}

stc_status stc_split_example(stc_batch_splitter *splitter, stc_mode mode, int variants,
                             stc_batch example, const stc_batch_split **out_splits) {
    stc_batch_split *splits = STC_NEW(&splitter->heap, stc_batch_split, variants);
    if (!splits)
        return stc_out_of_memory();
    for (int variant = 0; variant < variants; variant++)
        STC_TRY(stc_split_batch(splitter, mode, variant, example, false, &splits[variant]));
    *out_splits = splits;
    return STC_OK;
}

stc_status stc_count_rounds(const stc_batch_split *split, int replicas, int *out_rounds) {
    int64_t rounds = stc_divide_up(split->count, replicas);
    STC_REQUIRE(rounds <= STC_MAX_MICRO_BATCHES,
                "%" PRId64 " rows make %" PRId64
                " micro-batches for each replica, and a step may have %d; use "
                "larger micro-batches",
                split->rows, rounds, STC_MAX_MICRO_BATCHES);
    *out_rounds = (int)rounds;
    return STC_OK;
}

stc_micro_batch stc_micro_batch_at(const stc_batch_split *split, int64_t j) {
    int64_t first_row = j * split->full->rows;
    if (j >= split->count)
        return (stc_micro_batch){first_row, NULL};
    bool last = j + 1 == split->count;
    int bucket =
        stc_length_bucket_choose(&split->buckets, first_row, split->compiled_models[last]->rows);
    return (stc_micro_batch){first_row, split->compiled_models[2 * bucket + last]};
}

stc_micro_batch_range stc_next_pass(const stc_batch_split *split, int replicas, int64_t first) {
    int64_t rows = split->full->rows, end = split->usual_bucket ? first : split->count;
    for (; end < split->count; end += replicas)
        if (stc_length_bucket_choose(&split->buckets, end * rows,
                                     stc_min(replicas * rows, split->rows - end * rows)) <
            split->usual_bucket)
            break;
    bool long_rows = end == first;
    return (stc_micro_batch_range){
        first, stc_min(long_rows ? first + replicas : end, split->count) - first, long_rows};
}
