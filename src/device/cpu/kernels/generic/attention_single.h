// The forward pass for one query in each row, as in generation. In blocks that query would have one
// lane of a whole panel. Here the heads that share a key head are the rows of two thin matmuls:
//
//     scores (heads, S) = query (heads, D) key' (D, S)
//     output (heads, D) = weights (heads, S) value (S, D)
//
// It takes the sources in the same blocks and rounds at the same steps, so the bits are the same.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_SINGLE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_SINGLE_H

#include "device/cpu/kernels/generic/attention_block.h"
#include "device/cpu/kernels/generic/thin_matmul.h"

#include <float.h>

enum { HEADS_AT_ONCE = 16 }; // few enough for the workspace of a block

typedef struct running_softmax {
    float largest, total;
} running_softmax;

// `y` may be `x`.
static void copy_scaled(const float *x, int64_t count, float factor, float *y) {
    for (int64_t i = 0; i < count; i += LANES)
        store_before(y, i, count, load_before(x, i, count) * factor);
}

// Turns one head's scores of a block into weights, and rescales what it has summed.
static void weigh_single(float *scores, int64_t count, running_softmax *state, float *sums,
                         int64_t head_size) {
    vector tops = splat(state->largest);
    for (int64_t i = 0; i < count; i += LANES)
        tops = at_least(load_before_or(scores, i, count, tops), tops);
    float largest = state->largest, total = 0;
    for (int lane = 0; lane < LANES; lane++)
        largest = tops[lane] > largest ? tops[lane] : largest;

    for (int64_t i = 0; i < count; i += LANES)
        store_before(scores, i, count, exponential(load_before(scores, i, count) - largest));
    for (int64_t i = 0; i < count; i++)
        total += scores[i];
    vector shrink = exponential(splat(state->largest - largest));
    copy_scaled(sums, head_size, shrink[0], sums);
    *state = (running_softmax){largest, multiply_add(splat(state->total), shrink, splat(total))[0]};
}

static const float *source_at(const query_block *query, const void *array, int64_t source) {
    int64_t element = query->key_offset + source * query->attention->key_stride;
    const char *bytes = array;
    return (const void *)(bytes + element * format_bytes(query->attention->source_format));
}

// `query` is the block of the first of `heads` heads.
static void attend_single(const query_block *query, int64_t heads, float *workspace) {
    const stc_cpu_attention *attention = query->attention;
    const int64_t size = attention->head_size, stride = attention->key_stride;
    float *scaled = workspace, *scores = workspace + heads * size;
    float *output = attention->output + query_offset(query, output_stride(attention));
    copy_scaled(attention->query + query_offset(query, attention->query_stride), heads * size,
                attention->scale, scaled);
    memset(output, 0, (size_t)(heads * size) * sizeof(float));
    running_softmax states[HEADS_AT_ONCE];
    for (int64_t h = 0; h < heads; h++)
        states[h] = (running_softmax){-FLT_MAX, 0};

    stc_cpu_matmul scoring = {.m = heads,
                              .k = size,
                              .a = {scaled, size, 1},
                              .b = {NULL, 1, stride},
                              .b_format = attention->source_format,
                              .c = scores};
    stc_cpu_matmul summing = {.m = heads,
                              .n = size,
                              .a = {scores, 0, 1},
                              .b = {NULL, stride, 1},
                              .b_format = attention->source_format,
                              .c = output};
    for (int64_t first = 0; first < last_horizon(query); first += BLOCK) {
        int64_t count = stc_min(BLOCK, last_horizon(query) - first);
        scoring.n = summing.k = summing.a.row_stride = count;
        scoring.b.data = source_at(query, attention->key, first);
        summing.b.data = source_at(query, attention->value, first);
        memset(scores, 0, (size_t)(heads * count) * sizeof(float));
        add_thin_matmul(&scoring, (stc_range){0, count});
        for (int64_t h = 0; h < heads; h++)
            weigh_single(scores + h * count, count, &states[h], output + h * size, size);
        add_thin_matmul(&summing, (stc_range){0, size});
    }
    for (int64_t h = 0; h < heads; h++) {
        running_softmax state = query->sources ? states[h] : (running_softmax){0, 1};
        copy_scaled(output + h * size, size, 1 / state.total, output + h * size);
        log_sum_exp_of(query)[h] = state.largest + logf(state.total);
    }
}

static void single_attention_kernel(const void *context, stc_range range, float *workspace) {
    const stc_cpu_attention *attention = ((const stc_attention_args *)context)->attention;
    const int64_t group = attention->heads / attention->key_heads;
    for (int64_t key_head = range.begin; key_head < range.end; key_head++) {
        for (int64_t done = 0; done < group; done += HEADS_AT_ONCE) {
            query_block query = query_block_at(attention, key_head * group + done);
            attend_single(&query, stc_min(HEADS_AT_ONCE, group - done), workspace);
        }
    }
}

#endif
