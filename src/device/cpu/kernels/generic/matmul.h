// The packed matmul, as a sequence of blocks that fit the caches.
//
// A block of b is packed, or found prepacked, and stays in the second cache while the strips
// of a pass over it. Each strip meanwhile prefetches the next strip and its share of the next
// block. Between k-blocks the sums rest in c, which loses no bit.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_MATMUL_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_MATMUL_H

#include "device/cpu/kernels/generic/activation.h"
#include "device/cpu/kernels/generic/elementwise.h"
#include "device/cpu/kernels/generic/pack.h"

enum {
    MOST_ROWS = 128 * TILE_ROWS,       // of a block
    PACKED_A_FLOATS = MOST_ROWS * 256, // that the workspace holds of a transposed `a`
    STRIPS_PREFETCHED_TOGETHER = 8,    // of it, which make whole cache lines

    // Nothing prefetches the first block of b. That wait shows with few rows, so a block has at
    // most so many floats for each.
    BLOCK_FLOATS_PER_ROW = 256,
    LEAST_BLOCK_FLOATS = 16 * 1024,

    // Memory is slow to give short pieces of many rows, so a small block gives up depth first.
    LEAST_COLUMNS = 128,
    LEAST_DEPTH = 256,

    MOST_TURNS_PER_TILE = 32, // of lookahead.h: enough for a tile of c and of a residual
    MOST_TURNS_AT_START = 256,
};

// A part of the matmul: these rows and columns of c, over these steps of k.
typedef struct block {
    int64_t row, column, first;
    int64_t rows, columns, depth;
} block;

// One worker's rectangle of c, and how it is cut into blocks.
typedef struct cell {
    const stc_cpu_matmul *matmul;
    stc_range rows, columns;
    int64_t block_rows, block_columns, block_depth;
    bool transposed_a;
    bool packs_a;
    bool depth_first; // finish a block of c before the next, rather than a k-block of a
    float *packed_a, *packed_b;
} cell;

static int64_t packed_b_floats(int64_t n, int64_t k) {
    int64_t whole = stc_size_multiply(stc_round_up(n, PANEL_COLUMNS), stc_min(k, MOST_DEPTH));
    return stc_round_up(stc_min(whole, BLOCK_FLOATS), LINE_FLOATS);
}

static int64_t matmul_workspace(int64_t m, int64_t n, int64_t k) {
    int64_t packed_a_floats =
        stc_min(stc_min(m, MOST_ROWS) * stc_min(k, MOST_DEPTH), PACKED_A_FLOATS);
    return (packed_b_floats(n, k) + stc_round_up(packed_a_floats, LINE_FLOATS)) *
           (int64_t)sizeof(float);
}

static cell plan_cell(const stc_cpu_matmul *matmul, stc_range rows, stc_range columns,
                      float *workspace) {
    int64_t height = rows.end - rows.begin, width = columns.end - columns.begin;
    bool transposed_a = matmul->a.column_stride != 1,
         packs_a = transposed_a && width > TILE_COLUMNS;

    int64_t most_floats =
        stc_min(stc_max(height * BLOCK_FLOATS_PER_ROW, LEAST_BLOCK_FLOATS), BLOCK_FLOATS);
    int64_t most_depth =
        stc_min(stc_max(most_floats / LEAST_COLUMNS / SQUARE * SQUARE, LEAST_DEPTH), MOST_DEPTH);
    int64_t depth =
        matmul->prepacked_b ? k_block_depth(matmul->k) : even_part(matmul->k, most_depth, SQUARE);
    int64_t most_columns = stc_max(most_floats / depth / TILE_COLUMNS, 1) * TILE_COLUMNS;
    int64_t most_rows =
        packs_a ? stc_min(PACKED_A_FLOATS / depth / TILE_ROWS * TILE_ROWS, MOST_ROWS) : MOST_ROWS;
    return (cell){
        .matmul = matmul,
        .rows = rows,
        .columns = columns,
        .block_rows = even_part(height, most_rows, TILE_ROWS),
        .block_columns = even_part(width, most_columns, TILE_COLUMNS),
        .block_depth = depth,
        .transposed_a = transposed_a,
        .packs_a = packs_a,
        .depth_first = !transposed_a && matmul->k <= width, // the larger of a and c is crossed once
        .packed_a = workspace + packed_b_floats(matmul->n, matmul->k),
        .packed_b = workspace,
    };
}

// The block that starts there. It has no rows if that is past the cell's end.
static block block_at(const cell *own, int64_t row, int64_t column, int64_t first) {
    return (block){
        .row = row,
        .column = column,
        .first = first,
        .rows = stc_max(0, stc_min(own->block_rows, own->rows.end - row)),
        .columns = stc_min(own->block_columns, own->columns.end - column),
        .depth = stc_min(own->block_depth, own->matmul->k - first),
    };
}

static block block_after(const cell *own, block last) {
    int64_t column = last.column + last.columns, first = last.first + last.depth;
    bool more_columns = column < own->columns.end, more_depth = first < own->matmul->k;
    if (more_depth && (own->depth_first || !more_columns))
        return block_at(own, last.row, own->depth_first ? last.column : own->columns.begin, first);
    if (more_columns)
        return block_at(own, last.row, column, own->depth_first ? 0 : last.first);
    return block_at(own, last.row + last.rows, own->columns.begin, 0);
}

static const float *prepacked_block(const stc_cpu_matmul *matmul, const block *part) {
    return matmul->prepacked_b +
           prepacked_offset(matmul->n, part->first, part->depth, part->column);
}

// The index in b of the block's first element.
static int64_t corner_of(const stc_cpu_matmul *matmul, const block *part) {
    return part->first * matmul->b.row_stride + part->column * matmul->b.column_stride;
}

// What the sums of this block start from, apart from the bias.
static const float *addend_of(const stc_cpu_matmul *matmul, const block *part, int64_t row) {
    const float *addend = part->first == 0 ? matmul->addend : matmul->c;
    return advance_optional(addend, row * matmul->n + part->column);
}

// Whether it is the first block to read its part of `a`.
static bool is_leftmost(const cell *own, const block *part) {
    return part->column == own->columns.begin;
}

// ---- What to prefetch ----

// A block's b as it lies in memory, and the rows of it that each strip before it is to prefetch.
typedef struct b_source {
    const float *data;
    int64_t rows, columns, stride;
    int64_t share;
} b_source;

// The whole floats that so many elements of b take.
static int64_t floats_of(const stc_cpu_matmul *matmul, int64_t count) {
    return stored_bytes(matmul->b_format, count) / (int64_t)sizeof(float);
}

static b_source b_source_of(const cell *own, const block *part, int64_t strips) {
    if (part->rows == 0)
        return (b_source){0};
    const stc_cpu_matmul *matmul = own->matmul;
    int64_t rows = part->depth, columns = part->columns, stride = part->columns;
    const float *data = NULL;
    if (matmul->prepacked_b) {
        data = prepacked_block(matmul, part);
    } else {
        data = matmul->b.data + floats_of(matmul, corner_of(matmul, part));
        stride = matmul->b.row_stride;
        if (matmul->b.column_stride != 1) {
            rows = part->columns;
            columns = part->depth;
            stride = matmul->b.column_stride;
        }
        columns = stc_max(floats_of(matmul, columns), 1);
        stride = floats_of(matmul, stride);
    }
    return (b_source){data, rows, columns, stride, stc_divide_up(rows, strips)};
}

// Queues the share of strip `index`.
static void prefetch_b(const b_source *b, int64_t index, lookahead *ahead) {
    int64_t begin = index * b->share;
    if (begin < b->rows)
        lookahead_add(ahead, b->data + begin * b->stride, stc_min(b->share, b->rows - begin),
                      b->columns, b->stride);
}

// Queues the piece that falls to strip `index`, of the strips that come after its own group.
static void prefetch_transposed_a(const cell *own, const block *part, int64_t index,
                                  lookahead *ahead) {
    const int64_t together = STRIPS_PREFETCHED_TOGETHER, piece = index % together;
    int64_t height = strip_height(part->rows, part->columns);
    int64_t skipped = (index - piece + together) * height;
    if (skipped >= part->rows)
        return;
    int64_t begin = part->depth * piece / together, end = part->depth * (piece + 1) / together;
    stc_matrix a = submatrix(own->matmul->a, part->row + skipped, part->first + begin);
    lookahead_add(ahead, a.data, end - begin, stc_min(together * height, part->rows - skipped),
                  a.column_stride);
}

// Queues a row-major `a` for the block's strip at `row`.
static void prefetch_a(const cell *own, const block *part, int64_t row, lookahead *ahead) {
    stc_matrix a = submatrix(own->matmul->a, row, part->first);
    lookahead_add(ahead, a.data, strip_height(part->row + part->rows - row, part->columns),
                  part->depth, a.row_stride);
}

// Queues the rows of c, and of the arrays that are shaped like it, of the block's strip at `row`.
static void prefetch_c(const cell *own, const block *part, int64_t row, lookahead *ahead) {
    const stc_cpu_matmul *matmul = own->matmul;
    int64_t rows = strip_height(part->row + part->rows - row, part->columns), n = matmul->n;
    int64_t at = row * n + part->column;
    const float *addend = addend_of(matmul, part, row);
    if (part->first + part->depth == matmul->k && matmul->epilogue != STC_CPU_STORE) {
        bool forward = matmul->epilogue == STC_CPU_ACTIVATE;
        const float *other = forward ? matmul->activated : matmul->operand;
        lookahead_add(ahead, other + at, rows, part->columns, n);
    }
    if (addend != matmul->c + at)
        lookahead_add(ahead, matmul->c + at, rows, part->columns, n);
    lookahead_add(ahead, addend, rows, part->columns, n);
}

// Queues what is to arrive during the strip of number `index`, which stops before row `end`. A
// row-major `a` is the likeliest to be in a cache, so it comes last, and only if there is time.
static void prefetch_during(const cell *own, const block *part, const block *next,
                            const b_source *next_b, int64_t index, int64_t end, lookahead *ahead) {
    bool is_last = end == part->row + part->rows;
    const block *coming = is_last ? next : part;
    int64_t row = is_last ? next->row : end;
    lookahead_clear(ahead);
    if (coming->rows > 0 && !own->transposed_a)
        prefetch_a(own, coming, row, ahead);
    int64_t optional_turns = ahead->turns;
    prefetch_b(next_b, index, ahead);
    if (own->transposed_a && is_leftmost(own, part))
        prefetch_transposed_a(own, part, index, ahead);
    if (coming->rows > 0)
        prefetch_c(own, coming, row, ahead);
    int64_t tiles = stc_divide_up(part->columns, TILE_COLUMNS);
    int64_t missing = ahead->turns - optional_turns - tiles * (part->depth / STEPS_PER_PREFETCH);
    if (missing > 0)
        ahead->turns_per_tile = stc_min(stc_divide_up(missing, tiles), MOST_TURNS_PER_TILE);
}

// Nothing runs before a cell's first strip. Its lines arrive sooner if all are asked for at once.
static void prefetch_start(const cell *own, const block *part) {
    lookahead ahead;
    lookahead_clear(&ahead);
    prefetch_c(own, part, part->row, &ahead);
    if (own->transposed_a)
        lookahead_add(&ahead, submatrix(own->matmul->a, part->row, 0).data, part->depth,
                      stc_min((int64_t)STRIPS_PREFETCHED_TOGETHER * TILE_ROWS, part->rows),
                      own->matmul->a.column_stride);
    for (int64_t turn = stc_min(ahead.turns, MOST_TURNS_AT_START); turn > 0; turn--)
        lookahead_step(&ahead);
}

// ---- The work ----

// Whether the block's first strip can read b where it lies, and pack it for the others.
static bool packs_in_passing(const stc_cpu_matmul *matmul, const block *part) {
    if (matmul->prepacked_b || matmul->b.column_stride != 1 ||
        strip_height(part->rows, part->columns) != TILE_ROWS)
        return false;
    if (is_in_pairs(matmul->b_format, matmul->b))
        return part->columns % TILE_COLUMNS == 0;
    return matmul->b_format == STC_CPU_F32 && part->columns % PANEL_COLUMNS == 0;
}

// The b of the block's first strip.
static panels prepare_b(const cell *own, const block *part) {
    const stc_cpu_matmul *matmul = own->matmul;
    if (matmul->prepacked_b)
        return packed_panels(prepacked_block(matmul, part), part->depth);
    if (packs_in_passing(matmul, part))
        return (panels){matmul->b.data + floats_of(matmul, corner_of(matmul, part)),
                        floats_of(matmul, matmul->b.row_stride), floats_of(matmul, PANEL_COLUMNS)};
    if (matmul->b_format != STC_CPU_F32)
        return decode_panels(matmul->b_format, part->depth, part->columns, matmul->b,
                             corner_of(matmul, part), own->packed_b);
    return pack_panels(part->depth, part->columns, submatrix(matmul->b, part->first, part->column),
                       own->packed_b);
}

// Each step of a transposed `a` touches another cache line, so the first tile that reads a strip
// packs it for the others. The first strip, which may be packing b, and the low ones at the end are
// read where they lie, as all of a row-major `a` is.
static void prepare_a(const cell *own, const block *part, int64_t row, block_matmul *strip) {
    strip->a = submatrix(own->matmul->a, row, part->first);
    strip->a_copy = NULL;
    if (!own->packs_a || row == part->row || strip->rows != TILE_ROWS)
        return;
    float *packed = own->packed_a + (row - part->row) * part->depth;
    if (is_leftmost(own, part))
        strip->a_copy = packed;
    else
        strip->a = (stc_matrix){packed, 1, TILE_ROWS};
}

// Applies the epilogue to finished sums, which are still in the first cache.
static void finish_row(const stc_cpu_matmul *matmul, int64_t at, int64_t count) {
    float *c = matmul->c + at;
    if (matmul->epilogue == STC_CPU_ACTIVATE)
        activate(matmul->activation, count, c, NULL, matmul->activated + at);
    else if (matmul->epilogue == STC_CPU_ACTIVATE_GRADIENT)
        activate(matmul->activation, count, matmul->operand + at, c, c);
    else if (matmul->epilogue == STC_CPU_ADD_RESIDUAL)
        combine(STC_CPU_ADD, count, c, matmul->operand + at, c);
}

static void run_block(const cell *own, const block *part, const block *next) {
    const stc_cpu_matmul *matmul = own->matmul;
    int64_t end = part->row + part->rows;
    stc_cpu_epilogue epilogue =
        part->first + part->depth == matmul->k ? matmul->epilogue : STC_CPU_STORE;
    b_source next_b =
        b_source_of(own, next, stc_divide_up(part->rows, strip_height(part->rows, part->columns)));
    block_matmul strip = {
        .columns = part->columns,
        .depth = part->depth,
        .b = prepare_b(own, part),
        .bias = part->first == 0 ? advance_optional(matmul->bias, part->column) : NULL,
        .c_stride = matmul->n,
        .b_copy = packs_in_passing(matmul, part) ? own->packed_b : NULL,
        .bf16_b = matmul->b_format == STC_CPU_BF16,
    };
    for (int64_t index = 0, row = part->row; row < end; index++, row += strip.rows) {
        strip.rows = strip_height(end - row, part->columns);
        prepare_a(own, part, row, &strip);
        strip.addend = addend_of(matmul, part, row);
        strip.c = matmul->c + row * matmul->n + part->column;
        if (epilogue == STC_CPU_ADD_RESIDUAL)
            strip.residual = matmul->operand + row * matmul->n + part->column;

        lookahead ahead;
        prefetch_during(own, part, next, &next_b, index, row + strip.rows, &ahead);
        multiply_block(&strip, &ahead);
        if (strip.b_copy)
            strip.b = packed_panels(strip.b_copy, part->depth);
        strip.b_copy = NULL;

        if (epilogue != STC_CPU_STORE && !strip.residual)
            for (int64_t i = row; i < row + strip.rows; i++)
                finish_row(matmul, i * matmul->n + part->column, part->columns);
    }
}

// Sets these columns of a row of c to addend + bias.
static void start_row(const stc_cpu_matmul *matmul, int64_t row, stc_range columns) {
    const float *addend = advance_optional(matmul->addend, row * matmul->n);
    for (int64_t j = columns.begin; j < columns.end; j += LANES) {
        vector bias = matmul->bias ? load_before(matmul->bias, j, columns.end) : splat(0);
        if (addend && !matmul->bias)
            bias = splat(-0.0F); // which changes nothing, not even the sign of a zero
        store_sum_before(matmul->c + row * matmul->n, addend, j, columns.end, bias);
    }
}

// With k = 0 there is nothing to multiply, and a and b may be NULL.
static void run_empty_sum(const stc_cpu_matmul *matmul, stc_range rows, stc_range columns) {
    for (int64_t i = rows.begin; i < rows.end; i++) {
        start_row(matmul, i, columns);
        finish_row(matmul, i * matmul->n + columns.begin, columns.end - columns.begin);
    }
}

// Part `index` of `count` nearly equal parts of `total`, cut at multiples of `multiple`.
static stc_range grid_range(int64_t total, int64_t multiple, int64_t index, int64_t count) {
    int64_t units = stc_divide_up(total, multiple);
    return (stc_range){units * index / count * multiple,
                       stc_min(units * (index + 1) / count * multiple, total)};
}

static void matmul_kernel(const void *context, stc_range range, float *workspace) {
    const stc_matmul_args *args = context;
    const stc_cpu_matmul *matmul = args->matmul;
    for (int64_t index = range.begin; index < range.end; index++) {
        int64_t down = index / args->grid_columns, across = index % args->grid_columns;
        stc_range rows = grid_range(matmul->m, TILE_ROWS, down, args->grid_rows);
        stc_range columns = grid_range(matmul->n, PANEL_COLUMNS, across, args->grid_columns);
        if (matmul->k == 0) {
            run_empty_sum(matmul, rows, columns);
            continue;
        }
        cell own = plan_cell(matmul, rows, columns, workspace);
        block part = block_at(&own, rows.begin, columns.begin, 0);
        prefetch_start(&own, &part);
        while (part.rows > 0) {
            block next = block_after(&own, part);
            run_block(&own, &part, &next);
            part = next;
        }
    }
}

#endif
