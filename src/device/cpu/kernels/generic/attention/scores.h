// The scores of a tile of queries against a chunk of sources, which every pass computes alike.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_SCORES_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_SCORES_H

#include "device/cpu/kernels/generic/activation.h"
#include "device/cpu/kernels/generic/attention/copies.h"

#include <math.h>

// Its matrices are (TILE_QUERIES, CHUNK_SOURCES). Of each strip, only the vectors that hold what it
// sees are ever computed or read, so under a causal mask they form a staircase.
typedef struct score_tile {
    const block_queries *queries;
    int64_t first, count;                           // among those
    int64_t source;                                 // of column 0
    stc_range columns[TILE_QUERIES / STRIP_HEIGHT]; // each begins with a vector, or is {0, 0}
} score_tile;

INLINE stc_range columns_of(const score_tile *part, int64_t row) {
    return part->columns[(uint64_t)row / STRIP_HEIGHT];
}

// Gives whether the tile that starts with query `first` sees any of the chunk.
static bool cut_tile(const block_queries *queries, int64_t first, stc_range chunk,
                     score_tile *part) {
    *part = (score_tile){.queries = queries,
                         .first = first,
                         .count = stc_min(TILE_QUERIES, queries->count - first),
                         .source = chunk_start(chunk)};
    bool sees = false;
    for (int64_t row = 0; row < part->count; row += STRIP_HEIGHT) {
        stc_range seen = {queries->first[first + row],
                          queries->end[first + row + STRIP_HEIGHT - 1]};
        seen = overlap(seen, chunk);
        if (is_empty(seen))
            continue;
        part->columns[row / STRIP_HEIGHT] =
            (stc_range){(seen.begin - part->source) / LANES * LANES, seen.end - part->source};
        sees = true;
    }
    return sees;
}

// Whether no earlier chunk has any source that the strip at `row` sees.
INLINE bool starts_strip(const score_tile *part, int64_t row) {
    return part->queries->first[part->first + row] >= part->source;
}

// dots = the tile's `rows` (queries, D) times `transposed` (D, sources).
static void multiply_heads(const score_tile *part, const float *rows, const float *transposed,
                           float *dots, lookahead *ahead) {
    const head_layout head = part->queries->head;
    for (int64_t row = 0; row < part->count; row += STRIP_HEIGHT) {
        stc_range columns = columns_of(part, row);
        sum_over_head(&(strip_matmul){.columns = stc_round_up(columns.end - columns.begin, LANES),
                                      .depth = head.size,
                                      .a = rows + (part->first + row) * head.stride,
                                      .b = transposed + columns.begin,
                                      .c = dots + row * CHUNK_SOURCES + columns.begin,
                                      .stride = head.stride},
                      ahead);
    }
}

// The tile's `sums` (queries, D) = factors * sums + weights `sources` (sources, D). The first chunk
// that a strip sees starts its sums. `factors` may be NULL.
static void accumulate_sources(const score_tile *part, const float *weights, const float *sources,
                               const float *factors, float *sums, lookahead *ahead) {
    const head_layout head = part->queries->head;
    for (int64_t row = 0; row < part->count; row += STRIP_HEIGHT) {
        stc_range columns = columns_of(part, row);
        bool adds = !starts_strip(part, row);
        if (!is_empty(columns))
            sum_over_sources(&(strip_matmul){.columns = head.padded,
                                             .depth = columns.end - columns.begin,
                                             .a = weights + row * CHUNK_SOURCES + columns.begin,
                                             .b = sources + columns.begin * head.stride,
                                             .c = sums + (part->first + row) * head.stride,
                                             .stride = head.stride,
                                             .adds = adds,
                                             .factors = adds && factors ? factors + row : NULL},
                             ahead);
    }
}

// ---- From dot products to scores ----

// `slopes` may be NULL.
static void cap_scores(const score_tile *part, float *scores, float *slopes) {
    const float cap = part->queries->attention->soft_cap, inverse = 1 / cap;
    for (int64_t row = 0; row < part->count; row += CHAINS) {
        stc_range columns = columns_of(part, row);
        for (int64_t column = columns.begin; column < columns.end; column += LANES) {
            const int64_t at = row * CHUNK_SOURCES + column;
            vector x[CHAINS], decays[CHAINS];
            UNROLLED
            for (int64_t i = 0; i < CHAINS; i++) {
                x[i] = load(scores + at + i * CHUNK_SOURCES) * inverse;
                decays[i] = decay_exponent(STC_CPU_TANH, x[i]);
            }
            exponentials(CHAINS, decays);
            UNROLLED
            for (int64_t i = 0; i < CHAINS; i++) {
                curve capped = hyperbolic_tangent(x[i], decays[i]);
                store(scores + at + i * CHUNK_SOURCES, capped.value * cap);
                if (slopes)
                    store(slopes + at + i * CHUNK_SOURCES, capped.slope);
            }
        }
    }
}

// Where column 0 of a row of the tile lies in the bias of the scores, and in its gradient.
INLINE int64_t score_bias_offset(const score_tile *part, int64_t row) {
    const block_queries *queries = part->queries;
    const stc_cpu_attention *attention = queries->attention;
    const document *text = &queries->block->text;
    int64_t head = attention->bias_heads > 1 ? text->head + queries->which[part->first + row] : 0;
    int64_t matrix = (attention->bias_rows > 1 ? text->row : 0) * attention->bias_heads + head;
    int64_t token = text->start + queries->token[part->first + row];
    return (matrix * attention->queries + token) * attention->sources + text->start + part->source;
}

static void add_score_bias(const score_tile *part, float *scores) {
    for (int64_t row = 0; row < part->count; row++, scores += CHUNK_SOURCES) {
        const float *bias = part->queries->attention->score_bias + score_bias_offset(part, row);
        stc_range columns = columns_of(part, row);
        for (int64_t column = columns.begin; column < columns.end; column += LANES)
            store(scores + column, load(scores + column) + load_before(bias, column, columns.end));
    }
}

// The rows of one head, from `row` on, are of one token after another, so each of their diagonals
// has one distance. Column c of the n-th lies on diagonal c + TILE_QUERIES - 1 - n.
enum { DIAGONALS = TILE_QUERIES + CHUNK_SOURCES };

// The element of the bias by distance that a diagonal of those rows has.
INLINE int64_t distance_bias_offset(const score_tile *part, int64_t row, int64_t diagonal) {
    const block_queries *queries = part->queries;
    const document *text = &queries->block->text;
    const int64_t reach = queries->attention->bias_reach;
    int64_t place = text->past + queries->token[part->first + row];
    int64_t distance = part->source + diagonal - (TILE_QUERIES - 1) - place;
    return (reach + stc_min(stc_max(distance, -reach), reach)) * queries->attention->heads +
           text->head + queries->which[part->first + row];
}

static void add_distance_bias(const score_tile *part, float *scores) {
    const int64_t heads = part->queries->block->text.heads;
    for (int64_t top = 0; top < stc_min(heads, part->count); top++) {
        float diagonals[DIAGONALS];
        for (int64_t i = TILE_QUERIES - stc_divide_up(part->count - top, heads); i < DIAGONALS; i++)
            diagonals[i] =
                part->queries->attention->distance_bias[distance_bias_offset(part, top, i)];
        for (int64_t row = top, shift = TILE_QUERIES - 1; row < part->count;
             row += heads, shift--) {
            stc_range columns = columns_of(part, row);
            float *line = scores + row * CHUNK_SOURCES;
            for (int64_t column = columns.begin; column < columns.end; column += LANES)
                store(line + column, load(line + column) + load(diagonals + shift + column));
        }
    }
}

// Stores -inf where a query may not look, in the vectors at the edges of each strip.
static void hide_scores(const score_tile *part, float *scores) {
    for (int64_t row = 0; row < part->count; row += STRIP_HEIGHT) {
        const int32_t *first = part->queries->first + part->first + row;
        const int32_t *end = part->queries->end + part->first + row;
        stc_range columns = columns_of(part, row);
        for (int64_t column = columns.begin; column < columns.end; column += LANES) {
            int64_t source = part->source + column;
            if (source >= first[STRIP_HEIGHT - 1] && source + LANES <= end[0])
                continue;
            mask sources = (mask)lane_numbers() + (int32_t)source;
            UNROLLED
            for (int64_t i = 0; i < STRIP_HEIGHT; i++) {
                float *at = scores + (row + i) * CHUNK_SOURCES + column;
                vector x = choose(sources < end[i], load(at), splat(-INFINITY));
                store(at, choose(sources < first[i], splat(-INFINITY), x));
            }
        }
    }
}

// Turns dot products into scores. Under a soft cap, `slopes` gets its derivative, unless it is
// NULL.
static void finish_scores(const score_tile *part, float *scores, float *slopes) {
    const stc_cpu_attention *attention = part->queries->attention;
    if (attention->soft_cap > 0)
        cap_scores(part, scores, slopes);
    if (attention->score_bias)
        add_score_bias(part, scores);
    if (attention->distance_bias)
        add_distance_bias(part, scores);
    hide_scores(part, scores);
}

// Which of a row's sources dropout drops, in the vector at `column`.
INLINE mask dropped_at(const score_tile *part, int64_t row, int64_t column, uint32_t threshold) {
    uint64_t key = part->queries->random_keys[part->first + row];
    random_keys keys = {(words){0} + (uint32_t)key, (words){0} + (uint32_t)(key >> 32)};
    return is_dropped(keys, lane_numbers() + (uint32_t)(part->source + column), threshold);
}

// ---- Reductions along rows ----

// Each row is first reduced to a vector. Lane i of the result is then the largest lane of the i-th
// of LANES such `vectors`, or the sum of its lanes. Transposing them takes fewer shuffles than
// reducing each would, and leaves what follows a lane for each query.
INLINE vector reduce_vectors(const float *vectors, bool largest) {
    _Alignas(LINE_BYTES) float lanes[LANES][LANES];
    for (int64_t i = 0; i < LANES; i += SQUARE)
        for (int64_t j = 0; j < LANES; j += SQUARE)
            transpose_square(vectors + i * LANES + j, LANES, &lanes[j][i], LANES);
    vector even = load(lanes[0]), odd = load(lanes[1]);
    UNROLLED
    for (int i = 2; i < LANES; i += 2) {
        even = largest ? at_least(load(lanes[i]), even) : even + load(lanes[i]);
        odd = largest ? at_least(load(lanes[i + 1]), odd) : odd + load(lanes[i + 1]);
    }
    return largest ? at_least(odd, even) : even + odd;
}

#endif
