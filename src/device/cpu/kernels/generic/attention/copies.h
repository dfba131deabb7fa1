// The copies of queries and sources that attention computes on. In place, their stride is often a
// multiple of many cache lines, and they would evict each other before their next use.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_COPIES_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_COPIES_H

#include "base/random.h"
#include "device/cpu/kernels/generic/attention/strip.h"
#include "device/cpu/kernels/generic/convert.h"

// A copy has a row for each query or source, which zeros fill to whole vectors.
typedef struct head_layout {
    int64_t size, padded;
    int64_t stride; // an odd number of cache lines, so that a column uses every set of the cache
} head_layout;

INLINE head_layout head_layout_of(int64_t head_size) {
    return (head_layout){head_size, stc_round_up(head_size, LANES),
                         (stc_divide_up(head_size, LINE_FLOATS) | 1) * LINE_FLOATS};
}

// Enough for the backward pass, which needs the most.
static int64_t attention_workspace(int64_t head_size) {
    int64_t heads = 3 * BLOCK_QUERIES + 5 * CHUNK_SOURCES;
    int64_t others = 3 * (int64_t)TILE_QUERIES * CHUNK_SOURCES;
    return stc_size_add(
        stc_size_multiply(head_layout_of(head_size).stride, heads * (int64_t)sizeof(float)),
        others * (int64_t)sizeof(float));
}

INLINE float *take_floats(float **workspace, int64_t count) {
    float *taken = *workspace;
    *workspace += count;
    return taken;
}

INLINE void zero_heads(head_layout head, float *copy, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) {
        for (int64_t i = 0; i < head.padded; i += LANES) {
            CONCEAL(copy); // or it becomes a call of memset
            store(copy + row * head.stride + i, splat(0));
        }
    }
}

// ---- Queries ----

// A block's queries. Zeros follow them to the end of a vector of queries, and see what the last
// one does.
typedef struct block_queries {
    const query_block *block;
    const stc_cpu_attention *attention;
    head_layout head;
    int64_t count, padded;
    float *scaled;                                      // (padded, D)
    int32_t token[BLOCK_QUERIES], which[BLOCK_QUERIES]; // which of the document's heads
    int32_t first[BLOCK_QUERIES], end[BLOCK_QUERIES];   // of the sources that it sees
    uint64_t random_keys[BLOCK_QUERIES];
} block_queries;

// Where a query starts in an array of (B, T, stride), past its document's token_offset.
INLINE int64_t query_offset(const block_queries *queries, int64_t query, int64_t stride) {
    return queries->token[query] * stride + queries->which[query] * queries->head.size;
}

INLINE float *log_sum_exp_of(const block_queries *queries, int64_t query) {
    const document *text = &queries->block->text;
    int64_t head = text->row * queries->attention->heads + text->head + queries->which[query];
    return queries->attention->log_sum_exp + head * queries->attention->queries + text->start +
           queries->token[query];
}

// In 32 bits and with no division, so that compilers make vectors of it.
static void list_queries(block_queries *queries) {
    const document *text = &queries->block->text;
    const int64_t token = queries->block->first / text->heads, place = text->past + token;
    const int32_t heads = (int32_t)text->heads, sources = (int32_t)text->sources;
    const int32_t which = (int32_t)(queries->block->first % heads);
    const int32_t first = (int32_t)stc_max(place - text->before, -BLOCK_QUERIES);
    const int32_t end = (int32_t)stc_min(place + text->after, sources);
    const int32_t last = (int32_t)queries->count - 1, padded = (int32_t)queries->padded;
    const float inverse = 1 / (float)heads;
    for (int32_t i = 0; i < padded; i++) {
        int32_t number = which + (i < last ? i : last);
        int32_t later = (int32_t)(((float)number + 0.5F) * inverse);
        queries->token[i] = (int32_t)token + later;
        queries->which[i] = number - later * heads;
        queries->first[i] = first + later > 0 ? first + later : 0;
        queries->end[i] = end + later < sources ? end + later : sources;
    }
}

static void list_random_keys(block_queries *queries) {
    const stc_cpu_attention *attention = queries->attention;
    const document *text = &queries->block->text;
    for (int64_t i = 0; i < queries->padded; i++) {
        int64_t number =
            (text->start + queries->token[i]) * attention->heads + text->head + queries->which[i];
        queries->random_keys[i] =
            attention->has_query_keys
                ? attention->keys[text->row * attention->queries * attention->heads + number]
                : stc_random_derive(attention->keys[text->row], (uint64_t)number);
    }
}

// copy (padded, D) = factor * the block's part of `array` (B, T, stride).
static void gather_queries(const block_queries *queries, const float *array, int64_t stride,
                           float factor, float *copy) {
    const head_layout head = queries->head;
    array += token_offset(&queries->block->text, 0, stride);
    for (int64_t query = 0, count = queries->count; query < count; query++) {
        const float *from = array + query_offset(queries, query, stride);
        for (int64_t i = 0; i < head.size; i += LANES)
            store(copy + query * head.stride + i, load_before(from, i, head.size) * factor);
    }
    zero_heads(head, copy, queries->count, queries->padded);
}

// The reverse, with a factor for each query. Where that is 0, the copy is not read.
static void scatter_queries(const block_queries *queries, const float *copy, const float *factors,
                            float *array, int64_t stride) {
    const head_layout head = queries->head;
    array += token_offset(&queries->block->text, 0, stride);
    for (int64_t query = 0, count = queries->count; query < count; query++) {
        float *to = array + query_offset(queries, query, stride), factor = factors[query];
        for (int64_t i = 0; i < head.size; i += LANES)
            store_before(to, i, head.size,
                         factor == 0 ? splat(0) : load(copy + query * head.stride + i) * factor);
    }
}

static void load_queries(const query_block *block, float **workspace, block_queries *queries) {
    const stc_cpu_attention *attention = block->text.attention;
    queries->block = block;
    queries->attention = attention;
    queries->head = head_layout_of(attention->head_size);
    queries->count = block->count;
    queries->padded = stc_round_up(block->count, LANES);
    queries->scaled = take_floats(workspace, BLOCK_QUERIES * queries->head.stride);
    list_queries(queries);
    if (attention->dropout > 0)
        list_random_keys(queries);
    gather_queries(queries, attention->query, attention->query_stride, attention->scale,
                   queries->scaled);
}

// ---- Sources. A copy has a row for each source of a whole chunk. ----

INLINE int64_t chunk_start(stc_range chunk) {
    return chunk.begin / CHUNK_SOURCES * CHUNK_SOURCES;
}

INLINE void copy_heads(stc_cpu_format format, head_layout head, const void *array, int64_t at,
                       int64_t stride, int64_t count, float *copy) {
    const int64_t whole = head.size - head.size % LANES;
    for (int64_t row = 0; row < count; row++, at += stride, copy += head.stride) {
        for (int64_t i = 0; i < whole; i += LANES) {
            CONCEAL(copy); // or it becomes a call of memcpy
            store(copy + i, load_as(format, array, at + i, LANES));
        }
        if (whole < head.size)
            store(copy + whole, load_as(format, array, at + whole, head.size - whole));
    }
}

// Copies the sources of `chunk` that are before `end`. Zeros follow to the last vector's end.
static void gather_sources(const document *text, const void *array, stc_range chunk, int64_t end,
                           float *copy) {
    const stc_cpu_attention *attention = text->attention;
    const head_layout head = head_layout_of(attention->head_size);
    const int64_t first = chunk.begin - chunk_start(chunk), at = source_offset(text, chunk.begin);
    const int64_t count = stc_max(stc_min(chunk.end, end) - chunk.begin, 0);
    float *to = copy + first * head.stride;
    if (attention->source_format == STC_CPU_F32)
        copy_heads(STC_CPU_F32, head, array, at, attention->key_stride, count, to);
    else
        copy_heads(attention->source_format, head, array, at, attention->key_stride, count, to);
    zero_heads(head, to, count, stc_round_up(chunk.end - chunk.begin, LANES));
}

// transposed (D, count) = the transpose of `heads` (count, D), in whole squares.
static void transpose_heads(int64_t head_size, const float *heads, int64_t stride, int64_t count,
                            float *transposed) {
    for (int64_t source = 0; source < count; source += SQUARE)
        for (int64_t i = 0; i < head_size; i += SQUARE)
            transpose_square(heads + source * stride + i, stride,
                             transposed + i * CHUNK_SOURCES + source, CHUNK_SOURCES);
}

// transposed (D, CHUNK_SOURCES) = the transpose of a chunk's copy.
static void transpose_copy(head_layout head, stc_range chunk, const float *copy,
                           float *transposed) {
    const int64_t first = chunk.begin - chunk_start(chunk);
    transpose_heads(head.size, copy + first * head.stride, head.stride,
                    stc_round_up(chunk.end - chunk.begin, LANES), transposed + first);
}

// The same from the key or the value. Only what is not whole squares of f32 goes by way of `copy`.
static void transpose_sources(const document *text, const void *array, stc_range chunk, float *copy,
                              float *transposed) {
    const stc_cpu_attention *attention = text->attention;
    if (attention->source_format == STC_CPU_F32 && attention->head_size % SQUARE == 0) {
        int64_t whole = (chunk.end - chunk.begin) / LANES * LANES;
        transpose_heads(
            attention->head_size, (const float *)array + source_offset(text, chunk.begin),
            attention->key_stride, whole, transposed + (chunk.begin - chunk_start(chunk)));
        chunk.begin += whole;
    }
    if (is_empty(chunk))
        return;
    gather_sources(text, array, chunk, chunk.end, copy);
    transpose_copy(head_layout_of(attention->head_size), chunk, copy, transposed);
}

#endif
