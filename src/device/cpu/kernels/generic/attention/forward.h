// The forward pass of attention, with the online softmax of Milakov and Gimelshein: each query
// keeps the largest score so far, and rescales what it has summed whenever that grows.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_FORWARD_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_FORWARD_H

#include "device/cpu/kernels/generic/attention/single.h"

#include <float.h>

typedef struct forward_pass {
    block_queries queries;
    float largest[BLOCK_QUERIES];
    float shrinks[TILE_QUERIES]; // what the tile's sums are multiplied by, as `largest` has grown
    float *totals;               // (queries, LANES): their lanes add up to Σ e^(score - largest)
    float *sums;                 // (queries, D): the values, weighted likewise
    float *weights;              // of the tile; first its scores
    float *keys, *values;        // of the chunk; the keys are transposed
} forward_pass;

static void raise_largest(forward_pass *pass, const score_tile *part) {
    _Alignas(LINE_BYTES) float tops[TILE_QUERIES][LANES];
    const int64_t padded = stc_round_up(part->count, LANES);
    for (int64_t row = 0; row < padded; row += STRIP_HEIGHT) {
        const stc_range columns = columns_of(part, row);
        const float *scores = pass->weights + row * CHUNK_SOURCES;
        vector top[STRIP_HEIGHT];
        UNROLLED
        for (int i = 0; i < STRIP_HEIGHT; i++)
            top[i] = splat(-FLT_MAX);
        for (int64_t column = columns.begin; column < columns.end; column += LANES) {
            UNROLLED
            for (int64_t i = 0; i < STRIP_HEIGHT; i++)
                top[i] = at_least(load(scores + i * CHUNK_SOURCES + column), top[i]);
        }
        UNROLLED
        for (int i = 0; i < STRIP_HEIGHT; i++)
            store(tops[row + i], top[i]);
    }
    for (int64_t row = 0; row < padded; row += LANES) {
        vector before = load(pass->largest + part->first + row);
        vector largest = at_least(reduce_vectors(tops[row], true), before);
        store(pass->largest + part->first + row, largest);
        store(pass->shrinks + row, exponential(before - largest));
    }
}

// Turns the scores of CHAINS rows into weights.
INLINE void weigh(forward_pass *pass, const score_tile *part, int64_t row, bool drops) {
    const uint32_t threshold = drops ? stc_dropout_threshold(pass->queries.attention->dropout) : 0;
    const stc_range columns = columns_of(part, row);
    float *weights = pass->weights + row * CHUNK_SOURCES;
    float *totals = pass->totals + (part->first + row) * LANES;
    vector total[CHAINS], largest[CHAINS], x[CHAINS];
    UNROLLED
    for (int64_t i = 0; i < CHAINS; i++) {
        total[i] = load(totals + i * LANES) * pass->shrinks[row + i];
        largest[i] = splat(pass->largest[part->first + row + i]);
    }
    for (int64_t column = columns.begin; column < columns.end; column += LANES) {
        UNROLLED
        for (int64_t i = 0; i < CHAINS; i++)
            x[i] = load(weights + i * CHUNK_SOURCES + column) - largest[i];
        exponentials(CHAINS, x);
        UNROLLED
        for (int64_t i = 0; i < CHAINS; i++) {
            total[i] += x[i];
            store(weights + i * CHUNK_SOURCES + column,
                  drops ? zero_where(dropped_at(part, row + i, column, threshold), x[i]) : x[i]);
        }
    }
    UNROLLED
    for (int64_t i = 0; i < CHAINS; i++)
        store(totals + i * LANES, total[i]);
}

static void attend_tile(forward_pass *pass, const score_tile *part, lookahead *ahead) {
    const block_queries *queries = &pass->queries;
    if (is_single(queries))
        multiply_single(part, pass->weights);
    else
        multiply_heads(part, queries->scaled, pass->keys, pass->weights, ahead);
    finish_scores(part, pass->weights, NULL);
    raise_largest(pass, part);
    for (int64_t row = 0; row < part->count; row += CHAINS) {
        if (queries->attention->dropout > 0)
            weigh(pass, part, row, true);
        else
            weigh(pass, part, row, false);
    }
    if (is_single(queries))
        accumulate_single(part, pass->weights, pass->shrinks, pass->sums);
    else
        accumulate_sources(part, pass->weights, pass->values, pass->shrinks, pass->sums, ahead);
}

static void attend_chunk(forward_pass *pass, stc_range chunk, lookahead *ahead) {
    const block_queries *queries = &pass->queries;
    const document *text = &queries->block->text;
    if (!is_single(queries)) {
        transpose_sources(text, queries->attention->key, chunk, pass->values, pass->keys);
        gather_sources(text, queries->attention->value, chunk, chunk.end, pass->values);
    }
    score_tile part;
    for (int64_t first = 0; first < queries->count; first += TILE_QUERIES)
        if (cut_tile(queries, first, chunk, &part))
            attend_tile(pass, &part, ahead);
}

// ln x for a normal x, and NaN for NaN. With x = 2^n m and m within √2 of 1, ln m is
// 2 atanh((m - 1) / (m + 1)), whose series is short there.
INLINE vector logarithm(vector x) {
    static const float series[] = {2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
    const float ln2 = 0.693147181F;
    mask n = (mask)((words)x - (words)splat(0.707106781F)) >> 23;
    vector m = (vector)((words)x - ((words)n << 23));
    vector ratio = (m - 1.0F) / (m + 1.0F);
    vector near = multiply_add(ratio, evaluate(series, 5, ratio * ratio), x * 0.0F);
    return multiply_add(__builtin_convertvector(n, vector), splat(ln2), near);
}

// A query that has seen nothing gets 0 for its output and its log_sum_exp.
static void finish_queries(forward_pass *pass) {
    const block_queries *queries = &pass->queries;
    const stc_cpu_attention *attention = queries->attention;
    float factors[BLOCK_QUERIES] = {0}, logarithms[BLOCK_QUERIES];
    for (int64_t i = 0; i < queries->count; i += LANES) {
        vector total = reduce_vectors(pass->totals + i * LANES, false);
        mask is_blind = total == 0.0F;
        total = choose(is_blind, splat(1), total);
        store(factors + i, zero_where(is_blind, dropout_gain(attention->dropout) / total));
        store(logarithms + i, zero_where(is_blind, load(pass->largest + i) + logarithm(total)));
    }
    scatter_queries(queries, pass->sums, factors, attention->output, output_stride(attention));
    for (int64_t i = 0; i < queries->count; i++)
        *log_sum_exp_of(queries, i) = logarithms[i];
}

static void attend_block(const query_block *own, const query_block *next, float *workspace) {
    const stc_cpu_attention *attention = own->text.attention;
    forward_pass pass;
    load_queries(own, &workspace, &pass.queries);
    const int64_t stride = pass.queries.head.stride;
    pass.totals = take_floats(&workspace, (int64_t)BLOCK_QUERIES * LANES);
    pass.sums = take_floats(&workspace, BLOCK_QUERIES * stride);
    pass.weights = take_floats(&workspace, (int64_t)TILE_QUERIES * CHUNK_SOURCES);
    pass.keys = take_floats(&workspace, CHUNK_SOURCES * stride);
    pass.values = take_floats(&workspace, CHUNK_SOURCES * stride);
    memset(pass.totals, 0, (size_t)pass.queries.padded * LANES * sizeof(float));
    for (int64_t i = 0; i < pass.queries.padded; i += LANES)
        store(pass.largest + i, splat(-FLT_MAX));

    const stc_range seen = seen_by_block(own);
    for (stc_range chunk = chunk_from(seen.begin, seen); !is_empty(chunk);
         chunk = chunk_from(chunk.end, seen)) {
        lookahead ahead;
        lookahead_clear(&ahead);
        if (chunk.begin == seen.begin) {
            prefetch_block(next, NULL, &ahead);
            prefetch_queries(own, attention->output, output_stride(attention), &ahead);
        }
        prefetch_next_chunk(own, chunk, seen, next, &ahead);
        attend_chunk(&pass, chunk, &ahead);
    }
    finish_queries(&pass);
}

static void attention_kernel(const void *context, stc_range range, float *workspace) {
    query_block own = find_piece(context, range, 0);
    prefetch_now(&own, NULL);
    while (own.text.attention) {
        query_block next = next_query_block(context, &own, range.end);
        attend_block(&own, &next, workspace);
        own = next;
    }
}

#endif
