// The gradient of attention's bias. A unit owns some of its elements, and goes in order through the
// rows, heads and documents that they were added to.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BIAS_GRADIENT_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BIAS_GRADIENT_H

#include "device/cpu/kernels/generic/attention/backward.h"

static void add_to_score_bias(const score_tile *part, const float *dscores, float *dbias) {
    for (int64_t row = 0; row < part->count; row++, dscores += CHUNK_SOURCES) {
        float *sums = dbias + score_bias_offset(part, row);
        stc_range columns = columns_of(part, row);
        for (int64_t column = columns.begin; column < columns.end; column += LANES)
            store_sum_before(sums, sums, column, columns.end, load(dscores + column));
    }
}

// The tile is of one head. Far diagonals share an element, and are summed before they reach it.
static void add_to_distance_bias(const score_tile *part, const float *dscores, float *dbias) {
    float diagonals[DIAGONALS] = {0};
    for (int64_t row = 0; row < part->count; row++, dscores += CHUNK_SOURCES) {
        float *sums = diagonals + TILE_QUERIES - 1 - row;
        stc_range columns = columns_of(part, row);
        for (int64_t column = columns.begin; column < columns.end; column += LANES)
            store(sums + column, load(sums + column) + load(dscores + column));
    }
    float sum = 0;
    for (int64_t i = 0; i < DIAGONALS; i++) {
        int64_t at = distance_bias_offset(part, 0, i);
        sum += diagonals[i];
        if (i + 1 == DIAGONALS || distance_bias_offset(part, 0, i + 1) != at) {
            dbias[at] += sum;
            sum = 0;
        }
    }
}

static void add_block_to_bias(backward_pass *pass, const query_block *block, float *workspace) {
    const stc_attention_args *args = pass->args;
    const stc_range seen = seen_by_block(block);
    if (is_empty(seen))
        return;
    start_backward(pass, block, workspace);
    for (stc_range chunk = chunk_from(seen.begin, seen); !is_empty(chunk);
         chunk = chunk_from(chunk.end, seen)) {
        lookahead ahead;
        lookahead_clear(&ahead);
        prefetch_next_chunk(block, chunk, seen, &(query_block){0}, &ahead);
        load_chunk(pass, chunk);
        score_tile part;
        for (int64_t first = 0; first < block->count; first += TILE_QUERIES) {
            if (!cut_tile(&pass->queries, first, chunk, &part))
                continue;
            differentiate_scores(pass, &part, &ahead);
            if (args->attention->score_bias)
                add_to_score_bias(&part, pass->dscores, args->dbias);
            else
                add_to_distance_bias(&part, pass->dscores, args->dbias);
        }
    }
}

static void add_tokens_to_bias(const stc_attention_args *args, int64_t row, int64_t head,
                               stc_range tokens, float *workspace) {
    backward_pass pass;
    pass.args = args;
    while (!is_empty(tokens)) {
        query_block block = {.text = document_at(args->attention, row, tokens.begin, head, 1)};
        const int64_t start = block.text.start;
        block.queries =
            (stc_range){tokens.begin - start, stc_min(tokens.end - start, block.text.tokens)};
        block.sources = (stc_range){0, block.text.sources};
        block = query_block_at(block, block.queries.begin);
        add_block_to_bias(&pass, &block, workspace);
        tokens.begin += block.count;
    }
}

// Those of `all` that share element `index` of an axis of `size`, which is 1 or `all`.
INLINE stc_range sharing_of(int64_t index, int64_t size, int64_t all) {
    return size == 1 ? (stc_range){0, all} : (stc_range){index, index + 1};
}

static void differentiate_score_bias(const stc_attention_args *args, int64_t unit,
                                     float *workspace) {
    const stc_cpu_attention *attention = args->attention;
    const int64_t matrix = unit / args->spans, first = unit % args->spans * args->span_length;
    const stc_range tokens = {first, stc_min(first + args->span_length, attention->queries)};
    memset(args->dbias + (matrix * attention->queries + first) * attention->sources, 0,
           (size_t)((tokens.end - first) * attention->sources) * sizeof(float));
    const int64_t per_row = attention->bias_heads;
    const stc_range rows = sharing_of(matrix / per_row, attention->bias_rows, attention->rows);
    const stc_range heads = sharing_of(matrix % per_row, per_row, attention->heads);
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t head = heads.begin; head < heads.end; head++)
            add_tokens_to_bias(args, row, head, tokens, workspace);
}

static void differentiate_distance_bias(const stc_attention_args *args, int64_t head,
                                        float *workspace) {
    const stc_cpu_attention *attention = args->attention;
    for (int64_t i = 0; i <= 2 * attention->bias_reach; i++)
        args->dbias[i * attention->heads + head] = 0;
    for (int64_t row = 0; row < attention->rows; row++)
        add_tokens_to_bias(args, row, head, (stc_range){0, attention->queries}, workspace);
}

static void bias_gradient_kernel(const void *context, stc_range range, float *workspace) {
    const stc_attention_args *args = context;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        if (args->attention->score_bias)
            differentiate_score_bias(args, unit, workspace);
        else
            differentiate_distance_bias(args, unit, workspace);
    }
}

#endif
