// The backward pass of attention. It recomputes the probabilities p from log_sum_exp, a patch at a
// time, as FlashAttention does. With the mask and gain of dropout as m:
//
//     dscores = p * (m * (value doutput') - doutput . output)
//     dquery' += key' dscores        dkey += dscores query        dvalue += (m * p) doutput
//
// dquery sums over sources in order. dkey and dvalue sum over blocks of queries in order. That
// holds whether one pass makes all three or two passes share them, so both give the same bits.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_GRADIENT_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_GRADIENT_H

#include "device/cpu/kernels/generic/attention_block.h"

// Which gradients to compute, over which sources.
typedef struct wanted {
    bool query, sources;
    stc_range range; // it begins at a block, and has all sources if `query`
} wanted;

typedef struct backward {
    const stc_attention_args *args;
    query_block queries, next;
    float log_sum_exp[BLOCK];
    float baseline[BLOCK];               // doutput . output
    float *doutput_lanes, *dquery_lanes; // (D, BLOCK)
    float *probabilities, *dscores;      // (BLOCK, BLOCK)
    float *keys;                         // the current sources, as copy_sources leaves them
    panels query_rows, doutput_rows;     // (queries, D); the queries are scaled
} backward;

static panels pack_queries(const query_block *queries, const float *array, int64_t stride,
                           float scale, float **workspace) {
    int64_t head_size = queries->attention->head_size;
    int64_t padded = stc_round_up(head_size, PANEL_COLUMNS);
    float *packed = take_rows(workspace, padded);
    pack_rows(queries->count, head_size, array + query_offset(queries, stride), stride, packed);
    if (scale != 1)
        scale_floats(packed, queries->count * padded, scale);
    return packed_panels(packed, queries->count);
}

// Completes a pass whose args and queries are set.
static void prepare_backward(backward *pass, wanted want, float *workspace) {
    const query_block *queries = &pass->queries;
    const stc_cpu_attention *attention = queries->attention;
    const float *doutput = pass->args->doutput;
    int64_t stride = output_stride(attention);
    pass->doutput_lanes = take_rows(&workspace, attention->head_size);
    pass->dquery_lanes = take_rows(&workspace, attention->head_size);
    pass->probabilities = take_rows(&workspace, BLOCK);
    pass->dscores = take_rows(&workspace, BLOCK);
    pass->keys = take_rows(&workspace, copy_stride(attention->head_size));

    gather_lanes(queries, doutput, stride, pass->doutput_lanes);
    memcpy(pass->log_sum_exp, log_sum_exp_of(queries), (size_t)queries->count * sizeof(float));
    for (int64_t i = 0, at = query_offset(queries, stride); i < queries->count; i++, at += stride)
        pass->baseline[i] = dot(doutput + at, attention->output + at, attention->head_size);
    if (queries->sources == 0)
        memset(pass->dquery_lanes, 0, (size_t)attention->head_size * BLOCK * sizeof(float));
    if (want.sources) {
        pass->query_rows = pack_queries(queries, attention->query, attention->query_stride,
                                        attention->scale, &workspace);
        pass->doutput_rows = pack_queries(queries, doutput, stride, 1, &workspace);
    }
}

// For one vector of queries, turns scores into m * p, and value doutput' into dscores.
INLINE void differentiate_softmax(const backward *pass, patch part, int64_t lane, bool drops) {
    double rate = pass->queries.attention->dropout;
    const uint32_t threshold = stc_dropout_threshold(rate);
    const vector gain = dropout_gain(rate);
    const vector log_sum_exp = load(pass->log_sum_exp + lane);
    const vector baseline = load(pass->baseline + lane);
    const random_keys keys = drops ? pass->queries.keys[lane / LANES] : (random_keys){{0}, {0}};
    float *probabilities = pass->probabilities + lane, *dscores = pass->dscores + lane;
    words index = (words){0} + (uint32_t)part.first;
    for (int64_t at = 0; at < part.count * BLOCK; at += BLOCK, index += 1) {
        vector p = exponential(load(probabilities + at) - log_sum_exp);
        vector m = drops ? zero_where(is_dropped(keys, index, threshold), gain) : splat(1);
        store(probabilities + at, m * p);
        store(dscores + at, p * (m * load(dscores + at) - baseline));
    }
}

static void differentiate_patch(const backward *pass, patch part, lookahead *ahead) {
    const query_block *queries = &pass->queries;
    stc_matrix keys = sources_of(queries, queries->attention->key, part.first);
    stc_matrix values = sources_of(queries, queries->attention->value, part.first);
    score(queries, part, keys, pass->probabilities, ahead);
    multiply_sources(queries, part, values, pass->doutput_lanes, pass->dscores, ahead);
    for (int64_t lane = part.lane; lane < part.lane + part.lanes; lane += LANES) {
        if (queries->attention->dropout > 0)
            differentiate_softmax(pass, part, lane, true);
        else
            differentiate_softmax(pass, part, lane, false);
    }
}

// gradient (sources, D) += weights (sources, queries) rows (queries, D), for the block of sources
// at `first`. The sources that each panel is the first to see skip the queries before it.
static void accumulate_queries(const query_block *queries, int64_t first, const float *weights,
                               panels rows, float *gradient, lookahead *ahead) {
    int64_t stride = queries->attention->key_stride, done = 0;
    for (int64_t lane = 0; lane < queries->lanes; lane += PANEL_COLUMNS) {
        int64_t seen = sources_seen(queries, lane, first);
        if (seen == done)
            continue;
        float *sums = gradient + queries->key_offset + (first + done) * stride;
        multiply_block(&(block_matmul){.rows = seen - done,
                                       .columns = queries->attention->head_size,
                                       .depth = queries->count - lane,
                                       .a = {weights + done * BLOCK + lane, BLOCK, 1},
                                       .b = {rows.data + lane * rows.row_stride, rows.row_stride,
                                             rows.panel_stride},
                                       .addend = sums,
                                       .c = sums,
                                       .c_stride = stride},
                       ahead);
        done = seen;
    }
}

// Queues this step's outputs and, if the pass runs through all sources, the next step's inputs.
static void prefetch_step(const backward *pass, wanted want, int64_t first, lookahead *ahead) {
    const stc_attention_args *args = pass->args;
    const stc_cpu_attention *attention = args->attention;
    lookahead_clear(ahead);
    if (want.query) {
        prefetch_next_step(&pass->queries, first, &pass->next, ahead);
        if (first + BLOCK >= last_horizon(&pass->queries)) {
            prefetch_queries(&pass->next, args->doutput, output_stride(attention), ahead);
            prefetch_queries(&pass->next, attention->output, output_stride(attention), ahead);
            prefetch_queries(&pass->queries, args->dquery, attention->query_stride, ahead);
        }
    }
    if (want.sources) {
        prefetch_sources(&pass->queries, args->dkey, first, ahead);
        prefetch_sources(&pass->queries, args->dvalue, first, ahead);
    }
}

static void differentiate_sources(const backward *pass, wanted want, int64_t first) {
    const query_block *queries = &pass->queries;
    const stc_attention_args *args = pass->args;
    lookahead ahead;
    prefetch_step(pass, want, first, &ahead);
    stc_matrix keys = copy_sources(queries, args->attention->key, first, pass->keys);
    for (patch part = patch_at(queries, 0, first); part.lanes > 0;
         part = patch_after(queries, part)) {
        differentiate_patch(pass, part, &ahead);
        if (want.query)
            accumulate_sources(queries, part, keys, pass->dscores, pass->dquery_lanes, &ahead);
    }
    if (want.sources) {
        accumulate_queries(queries, first, pass->probabilities, pass->doutput_rows, args->dvalue,
                           &ahead);
        accumulate_queries(queries, first, pass->dscores, pass->query_rows, args->dkey, &ahead);
    }
}

// Does block `number` of queries, as query_block_at counts them.
static void differentiate_queries(const stc_attention_args *args, int64_t number, wanted want,
                                  float *workspace) {
    const stc_cpu_attention *attention = args->attention;
    backward pass = {.args = args,
                     .queries = query_block_at(attention, number),
                     .next = query_block_at(attention, number + 1)};
    int64_t end = stc_min(want.range.end, last_horizon(&pass.queries));
    if (!want.query && end <= want.range.begin)
        return;
    load_queries(&pass.queries, &workspace);
    prepare_backward(&pass, want, workspace);
    for (int64_t first = want.range.begin; first < end; first += BLOCK)
        differentiate_sources(&pass, want, first);
    if (want.query) {
        scale_floats(pass.dquery_lanes, attention->head_size * BLOCK, attention->scale);
        scatter_lanes(&pass.queries, pass.dquery_lanes, args->dquery, attention->query_stride);
    }
}

// Everything that reads these sources of one key head, which counts through all rows.
static void differentiate_key_head(const stc_attention_args *args, int64_t key_head, wanted want,
                                   float *workspace) {
    const stc_cpu_attention *attention = args->attention;
    const int64_t head_size = attention->head_size, row = key_head / attention->key_heads;
    for (int64_t source = want.range.begin; source < want.range.end; source++) {
        int64_t at = (row * attention->sources + source) * attention->key_stride +
                     key_head % attention->key_heads * head_size;
        for (int64_t i = 0; i < head_size; i += LANES) {
            store_before(args->dkey + at, i, head_size, splat(0));
            store_before(args->dvalue + at, i, head_size, splat(0));
        }
    }
    int64_t blocks = attention->heads / attention->key_heads * blocks_per_head(attention);
    for (int64_t number = key_head * blocks; number < (key_head + 1) * blocks; number++)
        differentiate_queries(args, number, want, workspace);
}

static void attention_gradient_kernel(const void *context, stc_range range, float *workspace) {
    const stc_attention_args *args = context;
    wanted want = {.query = true, .sources = true, .range = {0, args->attention->sources}};
    for (int64_t key_head = range.begin; key_head < range.end; key_head++)
        differentiate_key_head(args, key_head, want, workspace);
}

static void query_gradient_kernel(const void *context, stc_range range, float *workspace) {
    const stc_attention_args *args = context;
    wanted want = {.query = true, .range = {0, args->attention->sources}};
    for (int64_t number = range.begin; number < range.end; number++)
        differentiate_queries(args, number, want, workspace);
}

static void source_gradient_kernel(const void *context, stc_range range, float *workspace) {
    const stc_attention_args *args = context;
    int64_t sources = args->attention->sources, blocks = stc_divide_up(sources, BLOCK);
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t first = unit % blocks * BLOCK;
        wanted want = {.sources = true, .range = {first, stc_min(first + BLOCK, sources)}};
        differentiate_key_head(args, unit / blocks, want, workspace);
    }
}

#endif
