// The bf16 matmul on AVX-512 BF16, as a sequence of blocks that fit the second cache.
//
// A block of a is packed once, and meets each block of b in its k-block. The strips of a pass over
// the packed b, and meanwhile prefetch the next strip's sums and their share of the next block. So
// packing finds its operand in the cache, and costs too little for a prepacked weight to pay.
#if defined(__x86_64__) // linters read this file on any machine

#include "device/cpu/kernels/bf16/tile.h"

enum { TILE_COLUMNS = STC_BF16_TILE_COLUMNS, LINE_BYTES = 64, MOST_PREFETCHES = 2560 };

// A part of the matmul: these rows and columns of c, over these steps of k.
typedef struct block {
    int64_t row, column, first;
    int64_t rows, columns, depth;
    int64_t span; // the first column of the span that it is in
} block;

// One worker's rectangle of c, and how it is cut. A span of columns goes through all of k before
// the next begins. There are several only where the sums of a bf16 c have to rest in the workspace.
typedef struct cell {
    const stc_cpu_bf16_matmul *matmul;
    stc_range rows, columns;
    int64_t block_rows, block_columns, block_depth, span_columns;
    __m512i *packed_a, *packed_b;
    float *resting; // (block_rows, span_columns), or NULL if sums rest in c or never
} cell;

// The size of the fewest equal parts of `total`, in multiples of `multiple` that are at most
// `most`.
static int64_t even_part(int64_t total, int64_t most, int64_t multiple) {
    int64_t parts = stc_max(stc_divide_up(total, most / multiple * multiple), 1);
    return stc_round_up(stc_max(stc_divide_up(total, parts), 1), multiple);
}

static cell plan_cell(const stc_cpu_bf16_matmul *matmul, stc_range rows, stc_range columns,
                      __m512i *workspace) {
    stc_bf16_workspace sizes =
        stc_bf16_workspace_of(matmul->m, matmul->n, matmul->k, matmul->c.format);
    int64_t width = columns.end - columns.begin;
    cell own = {.matmul = matmul, .rows = rows, .columns = columns, .span_columns = width};
    const int64_t most_depth = (int64_t)2 * STC_BF16_MOST_DEPTH;
    own.block_depth =
        matmul->k <= most_depth ? matmul->k : even_part(matmul->k, most_depth, 2 * (int64_t)PANEL);
    int64_t pairs = stc_max(stc_divide_up(own.block_depth, 2), 1);
    own.block_rows = even_part(rows.end - rows.begin, STC_BF16_A_PAIRS / pairs, PANEL);
    if (sizes.sums) {
        int64_t span = even_part(width, STC_BF16_MOST_SUMS / own.block_rows, TILE_COLUMNS);
        own.span_columns = stc_min(span, stc_round_up(width, PANEL));
        own.resting = (float *)(workspace + (sizes.a + sizes.b) / PANEL);
    }
    own.block_columns = even_part(own.span_columns, STC_BF16_B_PAIRS / pairs, TILE_COLUMNS);
    own.packed_a = workspace;
    own.packed_b = workspace + sizes.a / PANEL;
    return own;
}

static int64_t span_end(const cell *own, int64_t span) {
    return stc_min(span + own->span_columns, own->columns.end);
}

// The block that starts there. It has no rows if that is past the cell's end.
static block block_at(const cell *own, int64_t row, int64_t span, int64_t first, int64_t column) {
    return (block){
        .row = row,
        .column = column,
        .first = first,
        .rows = stc_min(own->block_rows, own->rows.end - row),
        .columns = stc_min(own->block_columns, span_end(own, span) - column),
        .depth = stc_min(own->block_depth, own->matmul->k - first),
        .span = span,
    };
}

static block block_after(const cell *own, const block *last) {
    int64_t column = last->column + last->columns, first = last->first + last->depth;
    if (column < span_end(own, last->span))
        return block_at(own, last->row, last->span, last->first, column);
    if (first < own->matmul->k)
        return block_at(own, last->row, last->span, first, last->span);
    if (column < own->columns.end)
        return block_at(own, last->row, column, 0, column);
    return block_at(own, last->row + last->rows, own->columns.begin, 0, own->columns.begin);
}

// What a block has to pack after `last`: no lines if that left the same ones packed.
static operand a_to_pack(const cell *own, const block *part, const block *last) {
    stc_bf16_matrix a = own->matmul->a;
    if (!part->rows || !part->depth ||
        (last && last->row == part->row && last->first == part->first))
        return (operand){0};
    return (operand){a.data + part->row * a.row_stride + part->first * a.column_stride, part->rows,
                     part->depth, a.row_stride, a.column_stride};
}

static operand b_to_pack(const cell *own, const block *part, const block *last) {
    stc_bf16_matrix b = own->matmul->b;
    if (!part->rows || !part->depth ||
        (last && last->column == part->column && last->first == part->first))
        return (operand){0};
    return (operand){b.data + part->first * b.row_stride + part->column * b.column_stride,
                     part->columns, part->depth, b.column_stride, b.row_stride};
}

// The strip of a block at `row`, but for what it prefetches.
static strip strip_at(const cell *own, const block *part, int64_t row) {
    const stc_cpu_bf16_matmul *matmul = own->matmul;
    bool is_bf16 = matmul->c.format == STC_CPU_BF16;
    bool starts = part->first == 0, finishes = part->first + part->depth == matmul->k;
    int64_t corner = row * matmul->n + part->column, down = row - part->row;
    int64_t pairs = stc_divide_up(part->depth, 2);
    sums_array c = {(char *)matmul->c.data + corner * (is_bf16 ? 2 : 4), matmul->n, is_bf16};
    sums_array resting = c;
    if (own->resting)
        resting = (sums_array){own->resting + down * own->span_columns + part->column - part->span,
                               own->span_columns, false};
    return (strip){
        .rows = stc_min(TILE_ROWS, part->rows - down),
        .columns = part->columns,
        .pairs = pairs,
        .a = (const int32_t *)(own->packed_a + down / PANEL * pairs) + down % PANEL,
        .b = own->packed_b,
        .from = !starts               ? resting
                : matmul->accumulates ? c
                                      : (sums_array){0},
        .to = finishes ? c : resting,
        .bias = starts && matmul->bias ? matmul->bias + part->column : NULL,
        .residual = finishes && matmul->residual ? matmul->residual + corner : NULL,
        .residual_stride = matmul->n,
        .rounds_twice = finishes && matmul->rounds_twice,
    };
}

// ---- What to prefetch ----

typedef struct line_list {
    int64_t count;
    uintptr_t lines[MOST_PREFETCHES + 8];
} line_list;

// Lists the cache lines of rows, as far as there is room. It writes eight at a time.
static void list_rows(line_list *list, const void *data, int64_t rows, int64_t row_bytes,
                      int64_t stride_bytes) {
    typedef uintptr_t addresses __attribute__((vector_size(64), aligned(8)));
    const addresses offsets = (addresses){0, 1, 2, 3, 4, 5, 6, 7} * LINE_BYTES;
    uintptr_t row = (uintptr_t)data;
    int64_t count = list->count;
    for (int64_t i = 0; data && i < rows; i++, row += (uintptr_t)stride_bytes) {
        int64_t lines = stc_divide_up((int64_t)(row % LINE_BYTES) + row_bytes, LINE_BYTES);
        lines = stc_min(lines, MOST_PREFETCHES - count);
        for (int64_t j = 0; j < lines; j += 8)
            *(addresses *)&list->lines[count + j] = offsets + (row + (uintptr_t)j * LINE_BYTES);
        count += lines;
    }
    list->count = count;
}

// Share `index` of `shares` of an operand.
static void list_share(line_list *list, const operand *x, int64_t index, int64_t shares) {
    if (!x->lines)
        return;
    bool along = x->step_stride == 1;
    int64_t rows = along ? x->lines : x->steps, stride = along ? x->line_stride : x->step_stride;
    int64_t begin = rows * index / shares, end = rows * (index + 1) / shares;
    list_rows(list, x->data + begin * stride, end - begin, 2 * (along ? x->steps : x->lines),
              2 * stride);
}

static void list_sums(line_list *list, const strip *s, sums_array sums) {
    int64_t bytes = sums.is_bf16 ? 2 : 4;
    list_rows(list, sums.data, s->rows, s->columns * bytes, sums.stride * bytes);
}

static void list_strip(line_list *list, const strip *s) {
    list_sums(list, s, s->from);
    list_rows(list, s->residual, s->rows, 2 * s->columns, 2 * s->residual_stride);
    if (s->to.data != s->from.data)
        list_sums(list, s, s->to);
}

// ---- The work ----

static void run_block(const cell *own, const block *part, const block *next) {
    operand next_a = a_to_pack(own, next, part), next_b = b_to_pack(own, next, part);
    int64_t strips = stc_divide_up(part->rows, TILE_ROWS);
    strip s = strip_at(own, part, part->row);
    int64_t turns = stc_divide_up(s.columns, TILE_COLUMNS) * (s.pairs / STEPS_PER_TURN);
    line_list list;
    for (int64_t index = 0; index < strips; index++) {
        strip coming = {0};
        if (index + 1 < strips)
            coming = strip_at(own, part, part->row + (index + 1) * TILE_ROWS);
        else if (next->rows)
            coming = strip_at(own, next, next->row);
        list.count = 0;
        list_strip(&list, &coming);
        list_share(&list, &next_b, index, strips);
        list_share(&list, &next_a, index, strips);
        s.ahead = (prefetches){list.lines, list.lines + list.count,
                               stc_divide_up(list.count, stc_max(turns, 1))};
        multiply_strip(&s);
        s = coming;
    }
}

void stc_multiply_bf16_avx512(const stc_cpu_bf16_matmul *matmul, stc_range rows, stc_range columns,
                              void *workspace) {
    __m512i nothing; // with k = 0 there is no workspace
    cell own = plan_cell(matmul, rows, columns, workspace ? workspace : &nothing);
    block part = block_at(&own, rows.begin, columns.begin, 0, columns.begin), last;
    for (bool is_first = true; part.rows > 0; is_first = false) {
        block next = block_after(&own, &part);
        pack(a_to_pack(&own, &part, is_first ? NULL : &last), A_PADDING, own.packed_a);
        pack(b_to_pack(&own, &part, is_first ? NULL : &last), B_PADDING, own.packed_b);
        run_block(&own, &part, &next);
        last = part;
        part = next;
    }
}

#endif
