// The forward pass of attention, with the online softmax of Milakov and Gimelshein: each query
// keeps the largest score so far, and rescales what it has summed whenever that grows.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_H

#include "device/cpu/kernels/generic/attention_block.h"

#include <float.h>

// Each has a lane for each query.
typedef struct softmax {
    float *largest; // (BLOCK)
    float *total;   // (BLOCK): the sum of e^(score - largest)
    float *sums;    // (D, BLOCK): the values, weighted likewise
    float *weights; // (BLOCK, BLOCK): of the current sources; first their scores
    float *values;  // the current sources, as copy_sources leaves them
    float *keys;    // likewise, if they have to be widened
} softmax;

// Turns one vector of queries' scores into weights.
INLINE void weigh(const query_block *queries, patch part, int64_t lane, const softmax *state) {
    float *weights = state->weights + lane;
    vector before = part.first > 0 ? load(state->largest + lane) : splat(-FLT_MAX);
    vector largest = before, other = before; // two chains, which meet at an odd count's middle
    for (int64_t low = 0, high = part.count - 1; low <= high; low++, high--) {
        largest = at_least(load(weights + low * BLOCK), largest);
        other = at_least(load(weights + high * BLOCK), other);
    }
    largest = at_least(other, largest);

    vector total = splat(0);
    for (int64_t source = 0; source < part.count; source++) {
        vector weight = exponential(load(weights + source * BLOCK) - largest);
        store(weights + source * BLOCK, weight);
        total += weight;
    }
    if (part.first > 0) {
        vector shrink = exponential(before - largest);
        total = multiply_add(load(state->total + lane), shrink, total);
        for (int64_t i = 0; i < queries->attention->head_size; i++)
            store(state->sums + i * BLOCK + lane, load(state->sums + i * BLOCK + lane) * shrink);
    }
    store(state->largest + lane, largest);
    store(state->total + lane, total);
}

INLINE void drop_weights(const query_block *queries, patch part, int64_t lane, float *weights) {
    uint32_t threshold = stc_dropout_threshold(queries->attention->dropout);
    random_keys keys = queries->keys[lane / LANES];
    words index = (words){0} + (uint32_t)part.first;
    for (int64_t source = 0; source < part.count; source++, index += 1) {
        float *at = weights + source * BLOCK + lane;
        store(at, zero_where(is_dropped(keys, index, threshold), load(at)));
    }
}

static void attend_patch(const query_block *queries, patch part, stc_matrix keys, stc_matrix values,
                         const softmax *state, lookahead *ahead) {
    score(queries, part, keys, state->weights, ahead);
    for (int64_t lane = part.lane; lane < part.lane + part.lanes; lane += LANES) {
        weigh(queries, part, lane, state);
        if (queries->attention->dropout > 0)
            drop_weights(queries, part, lane, state->weights);
    }
    accumulate_sources(queries, part, values, state->weights, state->sums, ahead);
}

static void finish_queries(const query_block *queries, const softmax *state) {
    const stc_cpu_attention *attention = queries->attention;
    for (int64_t lane = 0; lane < queries->lanes; lane += LANES) {
        vector factor = dropout_gain(attention->dropout) / load(state->total + lane);
        for (int64_t i = 0; i < attention->head_size; i++)
            store(state->sums + i * BLOCK + lane, load(state->sums + i * BLOCK + lane) * factor);
    }
    scatter_lanes(queries, state->sums, attention->output, output_stride(attention));
    float *log_sum_exp = log_sum_exp_of(queries);
    for (int64_t i = 0; i < queries->count; i++)
        log_sum_exp[i] = state->largest[i] + logf(state->total[i]);
}

// With no source at all, the output is 0, and so is log_sum_exp.
static void attend_to_nothing(const query_block *queries, const softmax *state) {
    memset(state->sums, 0, (size_t)queries->attention->head_size * BLOCK * sizeof(float));
    for (int64_t i = 0; i < BLOCK; i++) {
        state->largest[i] = 0;
        state->total[i] = 1;
    }
}

static void attend_block(query_block queries, const query_block *next, float *workspace) {
    const stc_cpu_attention *attention = queries.attention;
    load_queries(&queries, &workspace);
    softmax state;
    state.largest = take_rows(&workspace, 1);
    state.total = take_rows(&workspace, 1);
    state.sums = take_rows(&workspace, attention->head_size);
    state.weights = take_rows(&workspace, BLOCK);
    state.values = take_rows(&workspace, copy_stride(attention->head_size));
    state.keys = take_rows(&workspace, copy_stride(attention->head_size));
    if (queries.sources == 0)
        attend_to_nothing(&queries, &state);

    for (int64_t first = 0; first < last_horizon(&queries); first += BLOCK) {
        lookahead ahead;
        lookahead_clear(&ahead);
        prefetch_next_step(&queries, first, next, &ahead);
        if (first == 0)
            prefetch_queries(&queries, attention->output, output_stride(attention), &ahead);
        stc_matrix keys = attention->source_format == STC_CPU_F32
                              ? sources_of(&queries, attention->key, first)
                              : copy_sources(&queries, attention->key, first, state.keys);
        stc_matrix values = copy_sources(&queries, attention->value, first, state.values);
        for (patch part = patch_at(&queries, 0, first); part.lanes > 0;
             part = patch_after(&queries, part))
            attend_patch(&queries, part, keys, values, &state, &ahead);
    }
    finish_queries(&queries, &state);
}

static void attention_kernel(const void *context, stc_range range, float *workspace) {
    const stc_cpu_attention *attention = ((const stc_attention_args *)context)->attention;
    for (int64_t number = range.begin; number < range.end; number++) {
        query_block next = query_block_at(attention, number + 1);
        attend_block(query_block_at(attention, number), &next, workspace);
    }
}

#endif
