// Decides where the bf16 matmul runs, and shares its c among the workers.
#include "device/cpu/kernels/bf16/blocks.h"

// Zen 4 and later do twice the arithmetic with vdpbf16ps that they do with multiply-adds of f32.
// Intel's cores have the instruction too, but gain nothing by it, and recent ones lose half.
bool stc_cpu_multiplies_bf16(const stc_isa *isa) {
#if defined(__x86_64__)
    return isa == &stc_isa_avx512 && __builtin_cpu_is("amd") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bf16");
#else
    (void)isa;
    return false;
#endif
}

int64_t stc_cpu_bf16_matmul_workspace(int64_t m, int64_t n, int64_t k, stc_cpu_format c_format) {
    stc_bf16_workspace words = stc_bf16_workspace_of(m, n, k, c_format);
    return (words.a + words.b + words.sums) * (int64_t)sizeof(uint32_t);
}

// Costs are in multiply-adds. A cell packs its own rows of a and columns of b.
enum {
    ROW_COST = 8,                // for each step of k
    COLUMN_COST = 16,            // likewise; more, since a weight is cold
    LEAST_COST = 1 << 20,        // of a cell that is worth handing to another thread
    AMPLE_CELL = 1 << 17,        // outputs; a smaller cell is not cut further for balance
    MOST_COST = 1 << 29,         // of one that a thief may be waiting to follow
    LEAST_STOLEN_CELL = 1 << 15, // outputs, of such a cell
    CELLS_PER_WORKER = 4,
};

typedef struct grid {
    const stc_cpu *cpu;
    const stc_cpu_bf16_matmul *matmul;
    int64_t down, across;
} grid;

static int64_t step_cost(int64_t rows, int64_t columns) {
    return rows * columns + rows * ROW_COST + columns * COLUMN_COST;
}

// The grid of at most `cells` cells whose slowest is the quickest.
static grid choose_grid(const stc_cpu *cpu, const stc_cpu_bf16_matmul *matmul, int64_t cells) {
    int64_t panels = stc_divide_up(matmul->m, STC_BF16_PANEL);
    int64_t tiles = stc_divide_up(matmul->n, STC_BF16_TILE_COLUMNS);
    grid best = {cpu, matmul, 1, 1};
    int64_t least = INT64_MAX;
    for (int64_t down = 1; down <= stc_min(cells, panels); down++) {
        int64_t across = stc_min(cells / down, tiles);
        int64_t cost =
            step_cost(stc_min(stc_divide_up(panels, down) * STC_BF16_PANEL, matmul->m),
                      stc_min(stc_divide_up(tiles, across) * STC_BF16_TILE_COLUMNS, matmul->n));
        if (cost < least) {
            least = cost;
            best = (grid){cpu, matmul, down, across};
        }
    }
    return best;
}

// Part `index` of `count` nearly equal parts of `total`, cut at multiples of `multiple`.
static stc_range part_of(int64_t total, int64_t multiple, int64_t index, int64_t count) {
    int64_t units = stc_divide_up(total, multiple);
    return (stc_range){units * index / count * multiple,
                       stc_min(units * (index + 1) / count * multiple, total)};
}

static void run_cell(void *context, int64_t cell, int worker) {
    const grid *g = context;
    stc_range rows = part_of(g->matmul->m, STC_BF16_PANEL, cell / g->across, g->down);
    stc_range columns = part_of(g->matmul->n, STC_BF16_TILE_COLUMNS, cell % g->across, g->across);
    char *workspace =
        g->cpu->workspace ? g->cpu->workspace + worker * g->cpu->workspace_bytes : NULL;
#if defined(__x86_64__)
    stc_multiply_bf16_avx512(g->matmul, rows, columns, workspace);
#else
    (void)rows, (void)columns, (void)workspace;
#endif
}

void stc_cpu_multiply_bf16(const stc_cpu *cpu, const stc_cpu_bf16_matmul *matmul) {
    int64_t outputs = matmul->m * matmul->n;
    if (outputs == 0)
        return;
    if (!cpu->pool) {
        run_cell(&(grid){cpu, matmul, 1, 1}, 0, 0);
        return;
    }
    int64_t worth = step_cost(matmul->m, matmul->n) * matmul->k / LEAST_COST;
    stc_workers workers = worth > 1 ? stc_pool_find_workers(cpu->pool) : (stc_workers){.count = 1};
    int64_t each = stc_max(1, stc_min(outputs / AMPLE_CELL / workers.count, CELLS_PER_WORKER));
    int64_t cells = workers.count > 1 ? stc_min(worth, workers.count * each) : 1;
    if (stc_pool_admits_thief(cpu->pool))
        cells =
            stc_max(cells, stc_min(outputs / LEAST_STOLEN_CELL, worth / (MOST_COST / LEAST_COST)));
    grid g = choose_grid(cpu, matmul, cells);
    stc_pool_run_on(cpu->pool, workers, g.down * g.across, run_cell, &g);
}
