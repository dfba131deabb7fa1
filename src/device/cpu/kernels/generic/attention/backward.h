// The backward pass of attention. It recomputes the probabilities p from log_sum_exp, a tile at a
// time, as FlashAttention does. With the mask and gain of dropout as m:
//
//     dscores = p * (m * (doutput value') - doutput . output), times the slope of a soft cap
//     dquery += dscores key        dkey += dscores' query        dvalue += (m * p)' doutput
//
// dquery sums over sources in order, and dkey and dvalue over queries in order. That holds whether
// one pass makes all three or two passes share them, so both give the same bits.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BACKWARD_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BACKWARD_H

#include "device/cpu/kernels/generic/attention/scores.h"

typedef struct backward_pass {
    const stc_attention_args *args;
    block_queries queries;
    float log_sum_exp[BLOCK_QUERIES];
    float baselines[BLOCK_QUERIES];          // doutput . output
    float *doutput, *dquery;                 // (queries, D)
    float *probabilities, *dscores, *slopes; // of the tile
    float *keys, *dkey, *dvalue;             // of the chunk: (sources, D)
    float *transposed_keys, *transposed_values;
    int64_t written; // the piece's sources before this one have gradients in dkey and dvalue
} backward_pass;

static void find_baselines(backward_pass *pass) {
    const block_queries *queries = &pass->queries;
    const head_layout head = queries->head;
    const int64_t stride = output_stride(queries->attention);
    const float *outputs =
        queries->attention->output + token_offset(&queries->block->text, 0, stride);
    for (int64_t first = 0; first < queries->padded; first += LANES) {
        _Alignas(LINE_BYTES) float sums[LANES][LANES];
        for (int64_t query = first; query < first + LANES; query++) {
            const float *output = outputs + query_offset(queries, query, stride);
            vector sum = splat(0);
            for (int64_t i = 0; i < head.size; i += LANES)
                sum = multiply_add(load(pass->doutput + query * head.stride + i),
                                   load_before(output, i, head.size), sum);
            store(sums[query - first], sum);
        }
        store(pass->baselines + first, reduce_vectors(sums[0], false));
    }
}

static void start_backward(backward_pass *pass, const query_block *block, float *workspace) {
    const block_queries *queries = &pass->queries;
    load_queries(block, &workspace, &pass->queries);
    const int64_t stride = queries->head.stride;
    pass->doutput = take_floats(&workspace, BLOCK_QUERIES * stride);
    pass->dquery = take_floats(&workspace, BLOCK_QUERIES * stride);
    pass->probabilities = take_floats(&workspace, (int64_t)TILE_QUERIES * CHUNK_SOURCES);
    pass->dscores = take_floats(&workspace, (int64_t)TILE_QUERIES * CHUNK_SOURCES);
    pass->slopes = take_floats(&workspace, (int64_t)TILE_QUERIES * CHUNK_SOURCES);
    pass->keys = take_floats(&workspace, CHUNK_SOURCES * stride);
    pass->dkey = take_floats(&workspace, CHUNK_SOURCES * stride);
    pass->dvalue = take_floats(&workspace, CHUNK_SOURCES * stride);
    pass->transposed_keys = take_floats(&workspace, CHUNK_SOURCES * stride);
    pass->transposed_values = take_floats(&workspace, CHUNK_SOURCES * stride);

    for (int64_t i = 0; i < queries->padded; i++)
        pass->log_sum_exp[i] = *log_sum_exp_of(queries, i);
    gather_queries(queries, pass->args->doutput, output_stride(queries->attention), 1,
                   pass->doutput);
    find_baselines(pass);
}

static void load_chunk(const backward_pass *pass, stc_range chunk) {
    const block_queries *queries = &pass->queries;
    const document *text = &queries->block->text;
    transpose_sources(text, queries->attention->value, chunk, pass->keys, pass->transposed_values);
    gather_sources(text, queries->attention->key, chunk, chunk.end, pass->keys);
    transpose_copy(queries->head, chunk, pass->keys, pass->transposed_keys);
}

// For CHAINS rows, turns scores into m * p, and doutput value' into dscores.
INLINE void differentiate_softmax(const backward_pass *pass, const score_tile *part, int64_t row,
                                  bool drops) {
    const double rate = drops ? pass->queries.attention->dropout : 0;
    const uint32_t threshold = drops ? stc_dropout_threshold(rate) : 0;
    const vector gain = dropout_gain(rate);
    const stc_range columns = columns_of(part, row);
    const float *log_sum_exp = pass->log_sum_exp + part->first + row;
    const float *baselines = pass->baselines + part->first + row;
    float *probabilities = pass->probabilities + row * CHUNK_SOURCES;
    float *dscores = pass->dscores + row * CHUNK_SOURCES;
    for (int64_t column = columns.begin; column < columns.end; column += LANES) {
        vector p[CHAINS];
        UNROLLED
        for (int64_t i = 0; i < CHAINS; i++)
            p[i] = load(probabilities + i * CHUNK_SOURCES + column) - log_sum_exp[i];
        exponentials(CHAINS, p);
        UNROLLED
        for (int64_t i = 0, at = column; i < CHAINS; i++, at += CHUNK_SOURCES) {
            vector m =
                drops ? zero_where(dropped_at(part, row + i, column, threshold), gain) : splat(1);
            store(probabilities + at, m * p[i]);
            store(dscores + at, p[i] * (m * load(dscores + at) - baselines[i]));
        }
    }
}

// Leaves the gradient of the finished scores, which is also that of their bias.
static void differentiate_scores(const backward_pass *pass, const score_tile *part,
                                 lookahead *ahead) {
    multiply_heads(part, pass->queries.scaled, pass->transposed_keys, pass->probabilities, ahead);
    finish_scores(part, pass->probabilities, pass->slopes);
    multiply_heads(part, pass->doutput, pass->transposed_values, pass->dscores, ahead);
    for (int64_t row = 0; row < part->count; row += CHAINS) {
        if (pass->queries.attention->dropout > 0)
            differentiate_softmax(pass, part, row, true);
        else
            differentiate_softmax(pass, part, row, false);
    }
}

static void differentiate_cap(const backward_pass *pass, const score_tile *part) {
    for (int64_t row = 0; row < part->count; row++) {
        const stc_range columns = columns_of(part, row);
        for (int64_t at = row * CHUNK_SOURCES + columns.begin;
             at < row * CHUNK_SOURCES + columns.end; at += LANES)
            store(pass->dscores + at, load(pass->dscores + at) * load(pass->slopes + at));
    }
}

// sums (sources, D) += weights' `rows` (queries, D). Each strip of sources takes only the strips
// of queries that see it.
static void accumulate_queries(const score_tile *part, const float *weights, const float *rows,
                               float *sums, lookahead *ahead) {
    const head_layout head = part->queries->head;
    int64_t first = 0, end = 0;
    for (int64_t source = 0; source < CHUNK_SOURCES; source += STRIP_HEIGHT) {
        while (first < part->count && columns_of(part, first).end <= source)
            first += STRIP_HEIGHT;
        end = stc_max(end, first);
        while (end < part->count && !is_empty(columns_of(part, end)) &&
               columns_of(part, end).begin <= source)
            end += STRIP_HEIGHT;
        if (first < end)
            sum_over_queries(&(strip_matmul){.columns = head.padded,
                                             .depth = stc_min(end, part->count) - first,
                                             .a = weights + first * CHUNK_SOURCES + source,
                                             .b = rows + (part->first + first) * head.stride,
                                             .c = sums + source * head.stride,
                                             .stride = head.stride,
                                             .adds = true},
                             ahead);
    }
}

// Stores some sources of a chunk's copy, or zeros if there is none.
static void scatter_sources(const document *text, const float *copy, stc_range sources,
                            float *array) {
    const head_layout head = head_layout_of(text->attention->head_size);
    const int64_t stride = text->attention->key_stride;
    for (int64_t source = sources.begin, at = source_offset(text, source); source < sources.end;
         source++, at += stride) {
        int64_t from = (int64_t)((uint64_t)source % CHUNK_SOURCES) * head.stride;
        for (int64_t i = 0; i < head.size; i += LANES)
            store_before(array + at, i, head.size, copy ? load(copy + from + i) : splat(0));
    }
}

// The sources before `end` that no query has seen have gradients of 0.
static void pass_over_sources(backward_pass *pass, const document *text, int64_t end) {
    if (pass->written >= end)
        return;
    scatter_sources(text, NULL, (stc_range){pass->written, end}, pass->args->dkey);
    scatter_sources(text, NULL, (stc_range){pass->written, end}, pass->args->dvalue);
    pass->written = end;
}

static void differentiate_chunk(backward_pass *pass, stc_range chunk, lookahead *ahead) {
    const stc_attention_args *args = pass->args;
    const block_queries *queries = &pass->queries;
    const document *text = &queries->block->text;
    load_chunk(pass, chunk);
    if (args->dkey) {
        pass_over_sources(pass, text, chunk.begin);
        gather_sources(text, args->dkey, chunk, pass->written, pass->dkey);
        gather_sources(text, args->dvalue, chunk, pass->written, pass->dvalue);
    }
    score_tile part;
    for (int64_t first = 0; first < queries->count; first += TILE_QUERIES) {
        if (!cut_tile(queries, first, chunk, &part))
            continue;
        differentiate_scores(pass, &part, ahead);
        if (queries->attention->soft_cap > 0)
            differentiate_cap(pass, &part);
        if (args->dquery)
            accumulate_sources(&part, pass->dscores, pass->keys, NULL, pass->dquery, ahead);
        if (args->dkey) {
            accumulate_queries(&part, pass->dscores, queries->scaled, pass->dkey, ahead);
            accumulate_queries(&part, pass->probabilities, pass->doutput, pass->dvalue, ahead);
        }
    }
    if (args->dkey) {
        scatter_sources(text, pass->dkey, chunk, args->dkey);
        scatter_sources(text, pass->dvalue, chunk, args->dvalue);
        pass->written = stc_max(pass->written, chunk.end);
    }
}

// Queues this chunk's outputs and the next one's inputs, and in a block's first chunk those of the
// blocks too.
static void prefetch_backward(const stc_attention_args *args, const query_block *block,
                              stc_range chunk, stc_range seen, const query_block *next,
                              lookahead *ahead) {
    const stc_cpu_attention *attention = args->attention;
    lookahead_clear(ahead);
    if (chunk.begin == seen.begin) {
        prefetch_block(next, args->doutput, ahead);
        if (args->dquery)
            prefetch_queries(block, args->dquery, attention->query_stride, ahead);
    }
    prefetch_next_chunk(block, chunk, seen, next, ahead);
    if (args->dkey) {
        prefetch_sources(&block->text, args->dvalue, chunk, ahead);
        prefetch_sources(&block->text, args->dkey, chunk, ahead);
    }
}

static void differentiate_block(backward_pass *pass, const query_block *block,
                                const query_block *next, float *workspace) {
    const stc_attention_args *args = pass->args;
    const block_queries *queries = &pass->queries;
    const stc_range seen = seen_by_block(block);
    if (is_empty(seen) && (!args->dquery || block->count == 0))
        return;
    start_backward(pass, block, workspace);
    for (stc_range chunk = chunk_from(seen.begin, seen); !is_empty(chunk);
         chunk = chunk_from(chunk.end, seen)) {
        lookahead ahead;
        prefetch_backward(args, block, chunk, seen, next, &ahead);
        differentiate_chunk(pass, chunk, &ahead);
    }
    if (!args->dquery)
        return;
    float factors[BLOCK_QUERIES];
    for (int64_t i = 0; i < queries->count; i++)
        factors[i] = queries->first[i] < queries->end[i] ? args->attention->scale : 0;
    scatter_queries(queries, pass->dquery, factors, args->dquery, args->attention->query_stride);
}

static void attention_gradient_kernel(const void *context, stc_range range, float *workspace) {
    backward_pass pass;
    pass.args = context;
    query_block block = find_piece(context, range, 0);
    prefetch_now(&block, pass.args->doutput);
    while (block.text.attention) {
        query_block next = next_query_block(context, &block, range.end);
        if (block.first == block.queries.begin)
            pass.written = block.sources.begin;
        differentiate_block(&pass, &block, &next, workspace);
        if (pass.args->dkey && is_last_block(&block))
            pass_over_sources(&pass, &block.text, block.sources.end);
        block = next;
    }
}

#endif
