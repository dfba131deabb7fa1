// What both passes of attention share: a block of queries, and its scores against some sources.
//
// Scores are kept transposed, one row for each source and one lane for each query:
//
//     scores (S, T) = key (S, D) query' (D, T)
//     output' (D, T) = value' (D, S) probabilities (S, T)
//
// So keys and values are the tile's `a`, which is read where it lies in either orientation; the
// scores come out ready to be its `b`; and the softmax runs down the lanes, never across them.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BLOCK_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BLOCK_H

#include "device/cpu/kernels/generic/functions.h"
#include "device/cpu/kernels/generic/pack.h"

#include <math.h>

enum { BLOCK = STC_ATTENTION_BLOCK };
_Static_assert(BLOCK % TILE_COLUMNS == 0, "a block of queries is whole panels");

// Up to BLOCK queries of one head. Whatever has a lane for each query has `lanes` of them in use,
// in rows of BLOCK floats. Those past `count` belong to a query of zeros.
typedef struct query_block {
    const stc_cpu_attention *attention;
    int64_t row, head, first, count;
    int64_t lanes;      // `count`, rounded up to whole panels
    int64_t key_offset; // of source 0 of the head's key, value and their gradients
    float *query_lanes; // (D, BLOCK): the scaled queries, transposed
    uint32_t key_low[BLOCK], key_high[BLOCK]; // for dropout
} query_block;

// The stride of a copied source. It is an odd number of cache lines, so that a walk down a column
// uses every set of the first cache.
INLINE int64_t copy_stride(int64_t head_size) {
    return (stc_divide_up(head_size, LINE_FLOATS) | 1) * LINE_FLOATS;
}

// Enough for the backward pass, which needs the most.
static int64_t attention_workspace(int64_t head_size) {
    int64_t rows = 3 * head_size + 2 * stc_round_up(head_size, TILE_COLUMNS) +
                   copy_stride(head_size) + 2 * (int64_t)BLOCK;
    return stc_size_multiply(rows, BLOCK * sizeof(float));
}

// Takes (rows, BLOCK) floats from the workspace.
INLINE float *take_rows(float **workspace, int64_t rows) {
    float *taken = *workspace;
    *workspace += rows * BLOCK;
    return taken;
}

// Where the block starts in an array of (B, T, stride).
INLINE int64_t query_offset(const query_block *queries, int64_t stride) {
    const stc_cpu_attention *attention = queries->attention;
    return (queries->row * attention->queries + queries->first) * stride +
           queries->head * attention->head_size;
}

INLINE int64_t output_stride(const stc_cpu_attention *attention) {
    return attention->heads * attention->head_size;
}

INLINE float *log_sum_exp_of(const query_block *queries) {
    const stc_cpu_attention *attention = queries->attention;
    int64_t head = queries->row * attention->heads + queries->head;
    return attention->log_sum_exp + head * attention->queries + queries->first;
}

static void scale_floats(float *x, int64_t count, float factor) {
    for (int64_t i = 0; i < count; i += LANES)
        store(x + i, load(x + i) * factor);
}

// to (D, BLOCK) = the transpose of the block's part of `array` (B, T, stride).
static void gather_lanes(const query_block *queries, const float *array, int64_t stride,
                         float *to) {
    int64_t head_size = queries->attention->head_size;
    if (queries->count < BLOCK)
        memset(to, 0, (size_t)head_size * BLOCK * sizeof(float));
    transpose(queries->count, head_size, array + query_offset(queries, stride), stride, to, BLOCK);
}

static void scatter_lanes(const query_block *queries, const float *from, float *array,
                          int64_t stride) {
    transpose(queries->attention->head_size, queries->count, from, BLOCK,
              array + query_offset(queries, stride), stride);
}

// `head` counts through all rows, from 0 to B * H - 1.
static void load_queries(const stc_cpu_attention *attention, int64_t head, int64_t first,
                         float **workspace, query_block *out_queries) {
    int64_t row = head / attention->heads, count = stc_min(BLOCK, attention->queries - first);
    head %= attention->heads;
    int64_t key_head = head / (attention->heads / attention->key_heads);
    *out_queries = (query_block){
        .attention = attention,
        .row = row,
        .head = head,
        .first = first,
        .count = count,
        .lanes = stc_round_up(count, TILE_COLUMNS),
        .key_offset =
            row * attention->sources * attention->key_stride + key_head * attention->head_size,
        .query_lanes = take_rows(workspace, attention->head_size),
    };
    gather_lanes(out_queries, attention->query, attention->query_stride, out_queries->query_lanes);
    scale_floats(out_queries->query_lanes, attention->head_size * BLOCK, attention->scale);
    for (int64_t i = 0; i < count && attention->dropout > 0; i++) {
        uint64_t key = stc_random_derive(attention->keys[row],
                                         (uint64_t)((first + i) * attention->heads + head));
        out_queries->key_low[i] = (uint32_t)key;
        out_queries->key_high[i] = (uint32_t)(key >> 32);
    }
}

INLINE random_keys load_keys(const query_block *queries, int64_t lane) {
    random_keys keys;
    memcpy(&keys.low, queries->key_low + lane, sizeof keys.low);
    memcpy(&keys.high, queries->key_high + lane, sizeof keys.high);
    return keys;
}

// The query in `lane` sees the sources below this.
INLINE int64_t horizon(const query_block *queries, int64_t lane) {
    const stc_cpu_attention *attention = queries->attention;
    if (!attention->causal)
        return attention->sources;
    return queries->first + lane + 1 + attention->sources - attention->queries;
}

// How many sources of the block at `first` the panel at `lane` works on: all that it may see,
// rounded up to a multiple of TILE_COLUMNS unless the block ends before that.
INLINE int64_t sources_seen(const query_block *queries, int64_t lane, int64_t first) {
    int64_t seen = stc_max(horizon(queries, lane + TILE_COLUMNS - 1) - first, 0);
    int64_t held = stc_min(BLOCK, queries->attention->sources - first);
    return stc_min(stc_round_up(seen, TILE_COLUMNS), held);
}

// Panels of queries, against the sources of a block that they all work on. Off the diagonal that
// is the whole block. On it, the patches form a staircase, and what lies below is never computed.
typedef struct patch {
    int64_t lane, lanes;
    int64_t first, count; // sources
} patch;

// The first patch at or after `lane`. It has no lanes if there is none.
INLINE patch patch_at(const query_block *queries, int64_t lane, int64_t first) {
    while (lane < queries->lanes && sources_seen(queries, lane, first) == 0)
        lane += TILE_COLUMNS;
    patch part = {lane, 0, first, sources_seen(queries, lane, first)};
    for (; lane < queries->lanes && sources_seen(queries, lane, first) == part.count;
         lane += TILE_COLUMNS)
        part.lanes += TILE_COLUMNS;
    return part;
}

INLINE patch patch_after(const query_block *queries, patch last) {
    return patch_at(queries, last.lane + last.lanes, last.first);
}

// The sources from `first` on in `array`, which is the key or the value: (sources, D).
INLINE stc_matrix sources_of(const query_block *queries, const float *array, int64_t first) {
    int64_t stride = queries->attention->key_stride;
    return (stc_matrix){array + queries->key_offset + first * stride, stride, 1};
}

// Copies what the queries see of the block of sources at `first`. In place, their stride is often
// a multiple of many lines, and reading them transposed would evict them before their next use.
static stc_matrix copy_sources(const query_block *queries, const float *array, int64_t first,
                               float *copy) {
    stc_matrix sources = sources_of(queries, array, first);
    int64_t head_size = queries->attention->head_size, stride = copy_stride(head_size);
    int64_t count = sources_seen(queries, queries->lanes - TILE_COLUMNS, first);
    for (int64_t source = 0; source < count; source++)
        for (int64_t i = 0; i < head_size; i += LANES)
            store(copy + source * stride + i,
                  load_before(sources.data + source * sources.row_stride, i, head_size));
    return (stc_matrix){copy, stride, 1};
}

// products (sources, lanes) = array (sources, D) lanes (D, lanes), within the patch.
static void multiply_sources(const query_block *queries, patch part, const float *array,
                             const float *lanes, float *products, lookahead *ahead) {
    multiply_block(&(block_product){.rows = part.count,
                                    .columns = part.lanes,
                                    .depth = queries->attention->head_size,
                                    .a = sources_of(queries, array, part.first),
                                    .b = {lanes + part.lane, BLOCK, TILE_COLUMNS},
                                    .c = products + part.lane,
                                    .c_stride = BLOCK},
                   ahead);
}

// sums (D, lanes) += sources' (D, sources) weights (sources, lanes), within the patch. The first
// block of sources, which every query sees, starts the sums.
static void accumulate_sources(const query_block *queries, patch part, stc_matrix sources,
                               const float *weights, float *sums, lookahead *ahead) {
    multiply_block(&(block_product){.rows = queries->attention->head_size,
                                    .columns = part.lanes,
                                    .depth = part.count,
                                    .a = {sources.data, 1, sources.row_stride},
                                    .b = {weights + part.lane, BLOCK, TILE_COLUMNS},
                                    .addend = part.first > 0 ? sums + part.lane : NULL,
                                    .c = sums + part.lane,
                                    .c_stride = BLOCK},
                   ahead);
}

// Fills the patch of `scores` (BLOCK, BLOCK), with -inf where a query may not look.
static void score(const query_block *queries, patch part, float *scores, lookahead *ahead) {
    multiply_sources(queries, part, queries->attention->key, queries->query_lanes, scores, ahead);
    for (int64_t lane = part.lane; lane < part.lane + part.lanes; lane += LANES) {
        int64_t seen = horizon(queries, lane) - part.first;
        for (int64_t source = stc_max(seen, 0); source < part.count; source++) {
            float *at = scores + source * BLOCK + lane;
            store(at, choose(lanes_below(source - seen + 1), splat(-INFINITY), load(at)));
        }
    }
}

// Queues the block of sources at `first`, in the key, the value or one of their gradients.
INLINE void expect_sources(const query_block *queries, const float *array, int64_t first,
                           lookahead *ahead) {
    const stc_cpu_attention *attention = queries->attention;
    int64_t count = stc_min(BLOCK, horizon(queries, queries->count - 1) - first);
    if (count > 0)
        lookahead_add(ahead, sources_of(queries, array, first).data, count, attention->head_size,
                      attention->key_stride);
}

#endif
