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

#include "device/cpu/kernels/generic/convert.h"
#include "device/cpu/kernels/generic/functions.h"
#include "device/cpu/kernels/generic/pack.h"

#include <math.h>

enum { BLOCK = STC_ATTENTION_BLOCK };
_Static_assert(BLOCK % PANEL_COLUMNS == 0, "a block of queries is whole panels");

// Up to BLOCK queries of one head. Whatever has a lane for each query has `lanes` of them in use,
// in rows of BLOCK floats. Those past `count` belong to a query of zeros.
typedef struct query_block {
    const stc_cpu_attention *attention;
    int64_t row, head, first, count;
    int64_t sources;    // that the row may read
    int64_t past;       // under a causal mask, query 0 sees the sources up to this one
    int64_t lanes;      // `count`, rounded up to whole panels
    int64_t key_offset; // of source 0 of the head's key, value and their gradients

    // load_queries fills these.
    float *query_lanes; // (D, BLOCK): the scaled queries, transposed
    random_keys *keys;  // for dropout, one for each vector of lanes
} query_block;

// The stride of a copied source. It is an odd number of cache lines, so that a walk down a column
// uses every set of the first cache.
INLINE int64_t copy_stride(int64_t head_size) {
    return (stc_divide_up(head_size, LINE_FLOATS) | 1) * LINE_FLOATS;
}

// Enough for the backward pass, which needs the most.
static int64_t attention_workspace(int64_t head_size) {
    int64_t rows = 3 * head_size + 2 * stc_round_up(head_size, PANEL_COLUMNS) +
                   copy_stride(head_size) + 2 * (int64_t)BLOCK + 2;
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

INLINE int64_t blocks_per_head(const stc_cpu_attention *attention) {
    return stc_divide_up(attention->queries, BLOCK);
}

INLINE int64_t row_number(const int32_t *numbers, int64_t row, int64_t fallback) {
    return numbers ? numbers[row] : fallback;
}

// Blocks are numbered by row, then head, then from the last queries to the first. Those see the
// fewest sources, so the short tasks come last. A block past the end has no queries.
static query_block query_block_at(const stc_cpu_attention *attention, int64_t number) {
    int64_t blocks = blocks_per_head(attention), first = (blocks - 1 - number % blocks) * BLOCK;
    int64_t row = number / blocks / attention->heads, head = number / blocks % attention->heads;
    if (row >= attention->rows)
        return (query_block){.attention = attention};
    int64_t count = stc_min(BLOCK, attention->queries - first);
    int64_t slot = row_number(attention->slots, row, row);
    int64_t key_head = head / (attention->heads / attention->key_heads);
    return (query_block){
        .attention = attention,
        .row = row,
        .head = head,
        .first = first,
        .count = count,
        .sources = row_number(attention->lengths, row, attention->sources),
        .past = row_number(attention->past, row, attention->sources - attention->queries),
        .lanes = stc_round_up(count, PANEL_COLUMNS),
        .key_offset =
            slot * attention->sources * attention->key_stride + key_head * attention->head_size,
    };
}

static void load_queries(query_block *queries, float **workspace) {
    const stc_cpu_attention *attention = queries->attention;
    queries->query_lanes = take_rows(workspace, attention->head_size);
    queries->keys = (random_keys *)take_rows(workspace, 2);
    gather_lanes(queries, attention->query, attention->query_stride, queries->query_lanes);
    scale_floats(queries->query_lanes, attention->head_size * BLOCK, attention->scale);
    for (int64_t i = 0; i < queries->lanes && attention->dropout > 0; i++) {
        int64_t number = (queries->first + i) * attention->heads + queries->head;
        uint64_t key = stc_random_derive(attention->keys[queries->row], (uint64_t)number);
        queries->keys[i / LANES].low[i % LANES] = (uint32_t)key;
        queries->keys[i / LANES].high[i % LANES] = (uint32_t)(key >> 32);
    }
}

// The query in `lane` sees the sources below this, as far as the row has them.
INLINE int64_t horizon(const query_block *queries, int64_t lane) {
    return queries->attention->causal ? queries->past + queries->first + lane + 1
                                      : queries->sources;
}

INLINE int64_t last_horizon(const query_block *queries) {
    return stc_min(horizon(queries, queries->count - 1), queries->sources);
}

// How many sources of the block at `first` the panel at `lane` works on: all that it may see,
// rounded up to a multiple of PANEL_COLUMNS unless the block ends before that.
INLINE int64_t sources_seen(const query_block *queries, int64_t lane, int64_t first) {
    int64_t seen = stc_max(horizon(queries, lane + PANEL_COLUMNS - 1) - first, 0);
    int64_t held = stc_min(BLOCK, queries->sources - first);
    return stc_min(stc_round_up(seen, PANEL_COLUMNS), held);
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
        lane += PANEL_COLUMNS;
    patch part = {lane, 0, first, sources_seen(queries, lane, first)};
    for (; lane < queries->lanes && sources_seen(queries, lane, first) == part.count;
         lane += PANEL_COLUMNS)
        part.lanes += PANEL_COLUMNS;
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
static stc_matrix copy_sources(const query_block *queries, const void *array, int64_t first,
                               float *copy) {
    const stc_cpu_format format = queries->attention->source_format;
    int64_t head_size = queries->attention->head_size, stride = copy_stride(head_size);
    int64_t count = sources_seen(queries, queries->lanes - PANEL_COLUMNS, first);
    int64_t whole = head_size - head_size % LANES;
    for (int64_t source = 0; source < count; source++) {
        int64_t at = queries->key_offset + (first + source) * queries->attention->key_stride;
        float *to = copy + source * stride;
        for (int64_t i = 0; i < whole; i += LANES)
            store(to + i, load_as(format, array, at + i, LANES));
        if (whole < head_size)
            store(to + whole, load_as(format, array, at + whole, head_size - whole));
    }
    return (stc_matrix){copy, stride, 1};
}

// dots (sources, lanes) = sources (sources, D) lanes (D, lanes), within the patch.
static void multiply_sources(const query_block *queries, patch part, stc_matrix sources,
                             const float *lanes, float *dots, lookahead *ahead) {
    multiply_block(&(block_matmul){.rows = part.count,
                                   .columns = part.lanes,
                                   .depth = queries->attention->head_size,
                                   .a = sources,
                                   .b = {lanes + part.lane, BLOCK, PANEL_COLUMNS},
                                   .c = dots + part.lane,
                                   .c_stride = BLOCK},
                   ahead);
}

// sums (D, lanes) += sources' (D, sources) weights (sources, lanes), within the patch. The first
// block of sources, which every query sees, starts the sums.
static void accumulate_sources(const query_block *queries, patch part, stc_matrix sources,
                               const float *weights, float *sums, lookahead *ahead) {
    multiply_block(&(block_matmul){.rows = queries->attention->head_size,
                                   .columns = part.lanes,
                                   .depth = part.count,
                                   .a = {sources.data, 1, sources.row_stride},
                                   .b = {weights + part.lane, BLOCK, PANEL_COLUMNS},
                                   .addend = part.first > 0 ? sums + part.lane : NULL,
                                   .c = sums + part.lane,
                                   .c_stride = BLOCK},
                   ahead);
}

// Fills the patch of `scores` (BLOCK, BLOCK), with -inf where a query may not look.
static void score(const query_block *queries, patch part, stc_matrix keys, float *scores,
                  lookahead *ahead) {
    multiply_sources(queries, part, keys, queries->query_lanes, scores, ahead);
    for (int64_t lane = part.lane; lane < part.lane + part.lanes; lane += LANES) {
        int64_t seen = horizon(queries, lane) - part.first;
        for (int64_t source = stc_max(seen, 0); source < part.count; source++) {
            float *at = scores + source * BLOCK + lane;
            store(at, choose(lanes_below(source - seen + 1), splat(-INFINITY), load(at)));
        }
    }
}

// ---- What to prefetch ----

// Queues the block's part of `array` (B, T, stride).
INLINE void prefetch_queries(const query_block *queries, const float *array, int64_t stride,
                             lookahead *ahead) {
    if (queries->count > 0)
        lookahead_add(ahead, array + query_offset(queries, stride), queries->count,
                      queries->attention->head_size, stride);
}

// Queues the block of sources at `first`, in the key, the value or one of their gradients.
INLINE void prefetch_sources(const query_block *queries, const float *array, int64_t first,
                             lookahead *ahead) {
    const stc_cpu_attention *attention = queries->attention;
    int64_t count = stc_min(BLOCK, last_horizon(queries) - first);
    if (queries->count > 0 && count > 0 && attention->source_format == STC_CPU_F32)
        lookahead_add(ahead, sources_of(queries, array, first).data, count, attention->head_size,
                      attention->key_stride);
}

// Queues the inputs of the step after the sources at `first`: more sources, or the `next` queries.
static void prefetch_next_step(const query_block *queries, int64_t first, const query_block *next,
                               lookahead *ahead) {
    const stc_cpu_attention *attention = queries->attention;
    bool is_last = first + BLOCK >= last_horizon(queries);
    prefetch_sources(is_last ? next : queries, attention->value, is_last ? 0 : first + BLOCK,
                     ahead);
    prefetch_sources(is_last ? next : queries, attention->key, is_last ? 0 : first + BLOCK, ahead);
    if (is_last)
        prefetch_queries(next, attention->query, attention->query_stride, ahead);
}

#endif
