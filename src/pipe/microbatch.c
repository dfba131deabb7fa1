#include "pipe/microbatch.h"

#include "base/integer.h"
#include "model/analysis/index_range.h"
#include "model/batch/batch.h"
#include "pipe/schedule/schedule.h"

#include <inttypes.h>
#include <math.h>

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

static int count_in_step(const stc_compiled_model *compiled, const stc_split_options *options) {
    return stc_replicas_run_in_step(&compiled->signature) ? options->compiled.partitioning.dp : 1;
}

// ---- Padded micro-batches ----

static stc_status shorten_batch(stc_batch_splitter *splitter, const stc_length_buckets *buckets,
                                int bucket, stc_batch batch, stc_batch *out_batch) {
    splitter->shapes.count = 0;
    for (int i = 0; i < batch.count; i++)
        if (!STC_PUSH(&splitter->heap, &splitter->shapes,
                      stc_length_bucket_tensor(buckets, bucket, batch.tensors[i])))
            return stc_out_of_memory();
    *out_batch = (stc_batch){splitter->shapes.items, batch.count};
    return STC_OK;
}

// Of a last micro-batch that has only `rows` real rows.
static stc_status check_padded_moments(const stc_compiled_model *compiled, const stc_model *model,
                                       int64_t rows) {
    STC_REQUIRE(!compiled->batch_norm_layer,
                "batch norm in layer '%s' would take them in; give it whole micro-batches",
                compiled->batch_norm_layer);
    for (int i = 0; i < compiled->signature.moments.count; i++) {
        const stc_moment_slot *slot = &compiled->signature.moments.items[i];
        STC_REQUIRE(slot->count * rows >= 2 * compiled->rows,
                    "the running moments of layer '%s' would have fewer than 2 samples; give it "
                    "whole micro-batches",
                    stc_model_layer_name(model, slot->layer));
    }
    return STC_OK;
}

static stc_status check_padding_rows(const stc_split_options *options,
                                     const stc_batch_split *split) {
    int64_t last_rows = split->rows % split->micro_batch_rows;
    if (split->in_step == 1 || (!last_rows && split->count % split->in_step == 0))
        return STC_OK;
    for (int i = 0; i < split->compiled_count; i++) {
        const stc_compiled_model *compiled = split->compiled_models[i];
        STC_REQUIRE(compiled->has_row_mask,
                    "no layer leaves them out; use stc_batch_row_mask, or make the batch's rows a "
                    "multiple of %" PRId64,
                    stc_size_multiply(options->micro_batch_rows, split->in_step));
        if (last_rows)
            STC_TRY(check_padded_moments(compiled, options->compiled.model, last_rows));
    }
    return STC_OK;
}

static void choose_typical(stc_row_statistics known, stc_batch_split *split) {
    const stc_length_buckets *buckets = &split->buckets;
    int bucket =
        stc_length_bucket_expected(buckets, known, split->micro_batch_rows * split->in_step);
    int index = 2 * bucket;
    split->typical = split->compiled_models[index];
    if (buckets->lengths[bucket] && known.mean_targets > 0)
        split->target_share = fmin(known.mean_targets / (double)buckets->lengths[bucket], 1);
}

static stc_status split_padded(stc_batch_splitter *splitter, stc_compiled_model_key key,
                               stc_batch batch, stc_batch_split *split) {
    if (key.mode == STC_TRAIN)
        split->usual_bucket =
            stc_length_buckets_add_usual(&split->buckets, splitter->options.usual_row_length,
                                         splitter->options.usual_source_length);
    split->compiled_count = 2 * split->buckets.count;
    int64_t rows = split->micro_batch_rows;
    for (int i = 0; i < split->compiled_count; i++) {
        STC_TRY(shorten_batch(splitter, &split->buckets, i / 2, batch, &key.batch));
        key.rows = i % 2 && split->in_step == 1 ? split->rows - (split->count - 1) * rows : rows;
        key.unsplit_head = i > 0 && split->compiled_models[0]->chunks_head;
        STC_TRY(find_or_compile(splitter, &key, &split->compiled_models[i]));
        split->in_step = count_in_step(split->compiled_models[0], &splitter->options);
    }
    split->full = split->compiled_models[0];
    choose_typical(splitter->options.padding_free.statistics, split);
    return stc_status_wrap(
        check_padding_rows(&splitter->options, split),
        "layers have collectives along dp, so all %d replicas run micro-batches of %" PRId64
        " rows, and a batch of %" PRId64 " needs padding rows",
        split->in_step, rows, split->rows);
}

// ---- Padding-free micro-batches ----

static int64_t tokens_of(const stc_compiled_model *flattened) {
    return stc_batch_find(flattened->shapes, STC_POSITIONS)->type.shape[1];
}

static stc_status compile_flattened(stc_batch_splitter *splitter, stc_compiled_model_key key,
                                    stc_batch batch, const stc_flat_sizes *sizes,
                                    stc_batch_split *split) {
    const char *lengths = splitter->options.row_lengths;
    split->compiled_count = 2 * split->buckets.count;
    for (int i = 0; i < split->compiled_count; i += 2) {
        int64_t tokens = split->buckets.lengths[i / 2];
        STC_TRY(stc_flatten_shapes(batch, lengths, tokens, &splitter->heap, &splitter->shapes));
        key.batch = (stc_batch){splitter->shapes.items, splitter->shapes.count};
        key.rows = 1;
        key.flattening = stc_flattening_of(sizes, lengths, tokens);
        key.unsplit_head = i > 0 && split->compiled_models[0]->chunks_head;
        STC_TRY(find_or_compile(splitter, &key, &split->compiled_models[i]));
        split->compiled_models[i + 1] = split->compiled_models[i];
    }
    int typical = 2 * stc_length_bucket_for(&split->buckets, sizes->mean_tokens);
    split->full = split->compiled_models[0];
    split->typical = split->compiled_models[typical];
    split->in_step = count_in_step(split->full, &splitter->options);
    return STC_OK;
}

static stc_status split_flattened(stc_batch_splitter *splitter, stc_compiled_model_key key,
                                  stc_batch batch, int64_t usual_row_length, bool needs_data,
                                  const stc_batch_marks *outline, stc_batch_split *split) {
    const stc_split_options *options = &splitter->options;
    stc_row_assignment *assignment = &splitter->assignment;
    STC_REQUIRE(!split->buckets.has_source,
                "padding_free cannot lay rows that have '%s' end to end; turn it off",
                STC_SOURCE_LENGTHS);
    stc_padding_free_options flat = stc_padding_free_options_for(options->padding_free, key.mode);
    int64_t rows = stc_min(options->micro_batch_rows, stc_max(flat.batch_rows, split->rows));
    stc_flat_sizes sizes =
        stc_choose_flat_sizes(&flat, batch, rows, usual_row_length, &split->buckets);
    STC_REQUIRE(split->buckets.lengths[0] <= INT32_MAX,
                "a micro-batch of %" PRId64 " rows may have %" PRId64
                " tokens, and padding_free takes %d; use smaller micro-batches",
                rows, split->buckets.lengths[0], INT32_MAX);
    if (usual_row_length > 0)
        split->usual_bucket = stc_length_bucket_for(&split->buckets, sizes.usual_tokens);
    split->target_share = sizes.target_share;
    split->most_passes = sizes.most_passes;
    split->bytes = stc_size_add(split->bytes, stc_row_assignment_bytes(split->rows) / 2);
    STC_TRY(compile_flattened(splitter, key, batch, &sizes, split));
    STC_TRY(stc_row_assignment_reserve(assignment, &splitter->heap, split->rows));
    if (!needs_data)
        return STC_OK;

    const int32_t *lengths = split->buckets.row_lengths;
    STC_TRY(outline ? stc_outline_rows(batch, lengths, outline->squared_lengths, split->rows,
                                       assignment->rows)
                    : stc_measure_rows(&flat, batch, lengths, split->rows, assignment->rows));
    stc_model_flops flops = split->full->flops;
    sizes.rules.count = split->planned_count;
    sizes.rules.sizes = &split->buckets;
    sizes.rules.pair_cost =
        flops.matmuls > 0 ? flops.attention / flops.matmuls / (double)tokens_of(split->full) : 0;
    stc_assign_rows(assignment, split->rows, &sizes.rules);
    split->assignment = assignment;
    split->count = assignment->count;
    return STC_OK;
}

// ---- Either ----

static stc_status check_indices(const stc_batch_split *split, stc_batch batch) {
    for (int64_t j = 0; split->full->index_ranges.count && j < split->count; j++) {
        stc_micro_batch micro_batch = stc_micro_batch_at(split, j);
        STC_TRY(stc_check_index_ranges(micro_batch.compiled, batch, micro_batch.part));
    }
    return STC_OK;
}

// Of the data, it reads only the outline if there is one.
static stc_status split_batch(stc_batch_splitter *splitter, stc_mode mode, int variant,
                              stc_batch batch, bool needs_data, const stc_batch_marks *outline,
                              stc_batch_split *out_split) {
    const stc_split_options *options = &splitter->options;
    STC_REQUIRE((unsigned)mode <= STC_PREDICT, "%d is not a mode", (int)mode);
    *out_split = (stc_batch_split){.most_passes = 1, .in_step = 1, .target_share = 1};
    STC_TRY(stc_batch_check(batch, needs_data && !outline, &out_split->rows));
    if (outline)
        STC_TRY(stc_batch_check_marks(*outline, out_split->rows));
    bool is_shortened = mode != STC_PREDICT || splitter->shortens_predictions;
    STC_TRY(stc_length_buckets_of(batch, is_shortened ? options->row_lengths : NULL,
                                  options->padding_free.statistics, needs_data,
                                  &out_split->buckets));
    for (int i = 0; i < batch.count; i++)
        out_split->bytes = stc_size_add(out_split->bytes, stc_type_bytes(batch.tensors[i].type));
    out_split->micro_batch_rows = stc_min(options->micro_batch_rows, out_split->rows);
    out_split->count = out_split->planned_count =
        stc_divide_up(out_split->rows, out_split->micro_batch_rows);

    stc_compiled_model_key key = {.mode = mode, .variant = variant};
    int64_t usual = mode == STC_TRAIN ? options->usual_row_length : 0;
    if (options->padding_free.on && mode != STC_PREDICT)
        STC_TRY(split_flattened(splitter, key, batch, usual, needs_data, outline, out_split));
    else
        STC_TRY(split_padded(splitter, key, batch, out_split));
    return needs_data && !outline ? check_indices(out_split, batch) : STC_OK;
}

stc_status stc_split_batch(stc_batch_splitter *splitter, stc_mode mode, int variant,
                           stc_batch batch, bool needs_data, stc_batch_split *out_split) {
    return split_batch(splitter, mode, variant, batch, needs_data, NULL, out_split);
}

stc_status stc_split_outline(stc_batch_splitter *splitter, stc_mode mode, int variant,
                             stc_batch batch, stc_batch_marks marks, stc_batch_split *out_split) {
    return split_batch(splitter, mode, variant, batch, true, &marks, out_split);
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
    int64_t rounds = stc_divide_up(split->planned_count, replicas);
    STC_REQUIRE(rounds <= STC_MAX_MICRO_BATCHES,
                "%" PRId64 " rows make %" PRId64
                " micro-batches for each replica, and a step may have %d; use "
                "larger micro-batches",
                split->rows, rounds, STC_MAX_MICRO_BATCHES);
    *out_rounds = (int)rounds;
    return STC_OK;
}

static int bucket_of(const stc_batch_split *split, int64_t j) {
    if (split->assignment)
        return stc_length_bucket_for(&split->buckets, split->assignment->micro_batches[j].tokens);
    int64_t first_row = j * split->micro_batch_rows;
    return stc_length_bucket_choose(&split->buckets, first_row,
                                    stc_min(split->micro_batch_rows, split->rows - first_row));
}

static stc_batch_part part_of(const stc_batch_split *split, int64_t j) {
    int64_t first_row = j * split->micro_batch_rows, rows = split->micro_batch_rows;
    if (!split->assignment) {
        int64_t lacking = stc_min(rows, stc_max(0, first_row + rows - split->rows));
        return (stc_batch_part){.first_row = first_row,
                                .padding_rows = split->in_step > 1 ? lacking : 0};
    }
    if (j >= split->count)
        return (stc_batch_part){.rows = split->assignment->rows, .padding_rows = 1};
    stc_assigned_rows assigned = split->assignment->micro_batches[j];
    const stc_batch_row *listed = split->assignment->rows + assigned.first;
    return (stc_batch_part){
        .first_row = listed->index, .rows = listed, .row_count = assigned.count};
}

stc_micro_batch stc_micro_batch_at(const stc_batch_split *split, int64_t j) {
    int64_t first = j - j % split->in_step, end = stc_min(first + split->in_step, split->count);
    if (first >= split->count)
        return (stc_micro_batch){{.first_row = j * split->micro_batch_rows}, NULL};
    int longest = bucket_of(split, first);
    for (int64_t other = first + 1; longest && other < end; other++)
        longest = (int)stc_min(longest, bucket_of(split, other));
    bool last = j + 1 == split->count && split->in_step == 1;
    return (stc_micro_batch){part_of(split, j), split->compiled_models[2 * longest + last]};
}

double stc_micro_batch_flops(stc_micro_batch micro_batch) {
    stc_model_flops flops = micro_batch.compiled->flops;
    stc_batch_part part = micro_batch.part;
    if (!part.rows)
        return (flops.matmuls + flops.attention) * stc_real_share(micro_batch);
    double size = (double)tokens_of(micro_batch.compiled), pairs = 0;
    for (int64_t i = 0; i < part.row_count; i++)
        pairs += part.rows[i].pairs;
    return flops.matmuls / size * (double)stc_part_tokens(part) +
           flops.attention / size / size * pairs;
}

static bool has_long_row(const stc_batch_split *split, int64_t first, int64_t count) {
    for (int64_t j = first; split->usual_bucket && j < stc_min(first + count, split->count); j++)
        if (bucket_of(split, j) < split->usual_bucket)
            return true;
    return false;
}

stc_micro_batch_range stc_next_pass(const stc_batch_split *split, int replicas, int64_t first) {
    int64_t limit = stc_min(first + stc_round_up(split->planned_count, replicas), split->count);
    int64_t end = first;
    while (end < limit && !has_long_row(split, end, replicas))
        end += replicas;
    bool long_rows = end == first;
    return (stc_micro_batch_range){
        first, stc_min(long_rows ? first + replicas : end, split->count) - first, long_rows};
}
