// c is cut into cells. One worker takes a cell through the whole tree, so the subtotals, one for
// each level, stay in its caches, and c is written once.
#include "device/cpu/kernels/sliced_matmul.h"

#include "base/integer.h"
#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/isa.h"
#include "device/cpu/kernels/rows.h"

#include <stddef.h>

enum {
    // Every set's tiles and panels divide these.
    ROW_MULTIPLE = 48,
    COLUMN_MULTIPLE = 192,
    NARROW_MULTIPLE = 16, // of the columns of a cell that is cut further for the sake of workers

    // A cell packs its own columns of b, which takes as long as some tens of its rows do.
    MOST_ROWS = 8 * ROW_MULTIPLE,
    CELL_FLOATS = MOST_ROWS * COLUMN_MULTIPLE,

    LEAST_MULTIPLY_ADDS = 1 << 20, // that are worth handing to another thread
    READING_COST = 16,             // of an element of b, in multiply-adds
    CELLS_PER_WORKER = 4,          // with so many, an uneven share costs little
    LINE_FLOATS = 16,
};

typedef struct cell {
    const stc_cpu *cpu;
    const stc_cpu_sliced_matmul *matmul;
    int64_t row, column, rows, columns;
} cell;

static bool multiplies_bf16(const stc_cpu_sliced_matmul *matmul) {
    return matmul->a.array.format == STC_CPU_BF16;
}

static const void *element_at(stc_cpu_operand x, int64_t row, int64_t column) {
    return stc_cpu_advance(x.array, row * x.row_stride + column * x.column_stride).data;
}

// to = [to +] a b [+ residual], over `depth` steps of k from `first` on. Only f32 takes a residual.
static void multiply(const cell *own, int64_t first, int64_t depth, bool continues,
                     const float *residual, stc_cpu_array to) {
    stc_cpu_operand a = own->matmul->a, b = own->matmul->b;
    const void *a_data = element_at(a, own->row, first);
    const void *b_data = element_at(b, first, own->column);
    if (multiplies_bf16(own->matmul))
        stc_cpu_multiply_bf16(own->cpu, &(stc_cpu_bf16_matmul){
                                            .m = own->rows,
                                            .n = own->columns,
                                            .k = depth,
                                            .a = {a_data, a.row_stride, a.column_stride},
                                            .b = {b_data, b.row_stride, b.column_stride},
                                            .c = to,
                                            .accumulates = continues,
                                        });
    else
        stc_cpu_multiply(own->cpu, &(stc_cpu_matmul){
                                       .m = own->rows,
                                       .n = own->columns,
                                       .k = depth,
                                       .a = {a_data, a.row_stride, a.column_stride},
                                       .b = {b_data, b.row_stride, b.column_stride},
                                       .b_format = b.array.format,
                                       .prepacked_b = own->matmul->prepacked_b,
                                       .addend = continues ? to.data : NULL,
                                       .c = to.data,
                                       .epilogue = residual ? STC_CPU_ADD_RESIDUAL : STC_CPU_STORE,
                                       .operand = residual,
                                   });
}

static void multiply_slice(const cell *own, int slice, const float *residual, float *to) {
    const stc_cpu_sliced_matmul *matmul = own->matmul;
    int64_t parts = matmul->slices == 1 ? 1 : matmul->parts;
    int64_t rest = matmul->k / parts / matmul->slices;
    for (int64_t part = 0; part < parts; part++)
        multiply(own, (part * matmul->slices + slice) * rest, rest, part > 0,
                 part == parts - 1 ? residual : NULL, (stc_cpu_array){STC_CPU_F32, to});
}

static int64_t subtotal_floats(int64_t rows, int64_t columns) {
    return stc_round_up(stc_min(stc_size_multiply(rows, columns), CELL_FLOATS), LINE_FLOATS);
}

// Stores the tree of `count` slices in `total`. The subtotals of the levels below follow that.
static void sum_slices(const cell *own, int first, int count, float *total) {
    float *below = total + subtotal_floats(own->rows, own->columns);
    if (count == 1) {
        multiply_slice(own, first, NULL, total);
    } else if (count == 2 && !multiplies_bf16(own->matmul)) {
        multiply_slice(own, first, NULL, below);
        multiply_slice(own, first + 1, below, total);
    } else {
        sum_slices(own, first, count / 2, total);
        sum_slices(own, first + count / 2, count / 2, below);
        stc_cpu_combine(own->cpu, STC_CPU_ADD, 1, own->rows * own->columns, total, below, total);
    }
}

static void store_cell(const cell *own, float *total) {
    const stc_cpu_sliced_matmul *matmul = own->matmul;
    for (int64_t i = 0; i < own->rows; i++, total += own->columns) {
        int64_t at = (own->row + i) * matmul->n + own->column;
        stc_cpu_array c = stc_cpu_advance(matmul->c, at);
        if (matmul->addend)
            stc_cpu_combine(own->cpu, STC_CPU_ADD, 1, own->columns, matmul->addend + at, total,
                            c.data);
        else
            stc_cpu_convert(own->cpu, own->columns, (stc_cpu_array){STC_CPU_F32, total}, c);
    }
}

// ---- Sharing the cells ----

// A worker's subtotals lie behind what its matmuls need.
static int64_t matmul_bytes(const stc_isa *isa, const stc_cpu_sliced_matmul *matmul) {
    return multiplies_bf16(matmul)
               ? stc_cpu_bf16_matmul_workspace(matmul->m, matmul->n, matmul->k, matmul->c.format)
               : stc_cpu_matmul_workspace(isa, matmul->m, matmul->n, matmul->k);
}

int64_t stc_cpu_sliced_matmul_workspace(const stc_isa *isa, const stc_cpu_sliced_matmul *matmul) {
    int64_t levels = 1 + __builtin_ctz((unsigned)matmul->slices);
    return matmul_bytes(isa, matmul) +
           levels * subtotal_floats(matmul->m, matmul->n) * (int64_t)sizeof(float);
}

typedef struct grid {
    const stc_cpu *cpu;
    const stc_cpu_sliced_matmul *matmul;
    int64_t rows, columns; // of a cell
} grid;

static int64_t count_cells(const grid *g) {
    return stc_divide_up(g->matmul->m, g->rows) * stc_divide_up(g->matmul->n, g->columns);
}

static int64_t part_of(int64_t total, int64_t parts, int64_t multiple) {
    return stc_min(stc_round_up(stc_divide_up(total, parts), multiple), total);
}

// The largest cells that fit, cut further until the workers can share them evenly.
static grid choose_grid(const stc_cpu *cpu, const stc_cpu_sliced_matmul *matmul, int64_t workers) {
    int64_t m = matmul->m, n = matmul->n, down = stc_divide_up(m, MOST_ROWS);
    grid g = {cpu, matmul, .rows = part_of(m, down, ROW_MULTIPLE)};
    int64_t across = stc_divide_up(n, CELL_FLOATS / g.rows / COLUMN_MULTIPLE * COLUMN_MULTIPLE);
    g.columns = part_of(n, across, COLUMN_MULTIPLE);
    while (count_cells(&g) % workers && count_cells(&g) < CELLS_PER_WORKER * workers) {
        if (g.rows > 2 * g.columns && g.rows > ROW_MULTIPLE)
            g.rows = part_of(m, ++down, ROW_MULTIPLE);
        else if (g.columns > NARROW_MULTIPLE)
            g.columns = part_of(n, ++across, NARROW_MULTIPLE);
        else
            break;
    }
    return g;
}

static void run_cell(void *context, int64_t index, int worker) {
    const grid *g = context;
    const stc_cpu_sliced_matmul *matmul = g->matmul;
    stc_cpu alone = {g->cpu->isa, NULL, g->cpu->workspace + worker * g->cpu->workspace_bytes,
                     matmul_bytes(g->cpu->isa, matmul)};
    int64_t across = stc_divide_up(matmul->n, g->columns);
    cell own = {&alone, matmul, .row = index / across * g->rows,
                .column = index % across * g->columns};
    own.rows = stc_min(g->rows, matmul->m - own.row);
    own.columns = stc_min(g->columns, matmul->n - own.column);
    float *total = (float *)(alone.workspace + alone.workspace_bytes);
    sum_slices(&own, 0, matmul->slices, total);
    store_cell(&own, total);
}

void stc_cpu_multiply_sliced(const stc_cpu *cpu, const stc_cpu_sliced_matmul *matmul) {
    if (matmul->m == 0 || matmul->n == 0)
        return;
    if (stc_cpu_is_unsliced(matmul)) {
        cell whole = {cpu, matmul, .rows = matmul->m, .columns = matmul->n};
        multiply(&whole, 0, matmul->k, false, NULL, matmul->c);
        return;
    }
    int64_t worth = (matmul->m + READING_COST) * matmul->n * matmul->k / LEAST_MULTIPLY_ADDS;
    stc_workers workers = worth > 1 ? stc_pool_find_workers(cpu->pool) : (stc_workers){.count = 1};
    grid g = choose_grid(cpu, matmul, stc_max(stc_min(workers.count, worth), 1));
    stc_pool_run_on(cpu->pool, workers, count_cells(&g), run_cell, &g);
}
