// Turns each call of kernels.h into arguments for a kernel of the instruction set, and shares its
// work among the workers. This is the only file that knows how many there are, which may change
// from one call to the next.
#include "base/integer.h"
#include "device/cpu/kernels/formula.h"
#include "device/cpu/kernels/isa.h"

// Work is counted in elements of a pass over memory. A task is worth handing to another thread if
// it lasts some ten microseconds.
enum {
    LEAST_WORK = 1 << 15,
    MOST_WORK = 1 << 20, // in a task that a thief may be waiting to follow
    MULTIPLY_ADDS_PER_ELEMENT = 16,
    TASKS_PER_WORKER = 4, // so that a worker who starts late or runs slowly delays nobody
    LINE = 16,            // floats in a cache line, which two workers should not both write
    NARROW_LINE = 32,     // 16-bit elements in one
    BYTE_LINE = 64,
};

typedef struct sharing {
    const stc_cpu *cpu;
    stc_cpu_kernel *kernel;
    const void *args;
    int64_t units, units_per_task;
} sharing;

static void run_task(void *context, int64_t task, int worker) {
    const sharing *shared = context;
    const stc_cpu *cpu = shared->cpu;
    int64_t begin = task * shared->units_per_task;
    stc_range range = {begin, stc_min(begin + shared->units_per_task, shared->units)};
    char *workspace = cpu->workspace ? cpu->workspace + worker * cpu->workspace_bytes : NULL;
    shared->kernel(shared->args, range, (float *)workspace);
}

// Work that is worth only one task stays with the caller, and looks for no thief.
static stc_workers workers_for(const stc_cpu *cpu, int64_t work) {
    return work / LEAST_WORK > 1 ? stc_pool_find_workers(cpu->pool) : (stc_workers){.count = 1};
}

// How many tasks `work` deserves: one for each worker or more, if there is enough to go round.
static int64_t count_tasks(int64_t workers, int64_t work, int64_t most_per_worker) {
    int64_t tasks = stc_max(work / LEAST_WORK, 1);
    if (workers == 1 || tasks < workers)
        return stc_min(tasks, workers);
    return workers * stc_min(tasks / workers, most_per_worker);
}

static void run_tasks(const stc_cpu *cpu, stc_workers workers, stc_cpu_kernel *kernel,
                      const void *args, int64_t units, int64_t units_per_task) {
    if (units == 0)
        return;
    sharing shared = {cpu, kernel, args, units, units_per_task};
    stc_pool_run_on(cpu->pool, workers, stc_divide_up(units, units_per_task), run_task, &shared);
}

void stc_cpu_share(const stc_cpu *cpu, stc_cpu_kernel *kernel, const void *args, int64_t units,
                   int64_t unit_work, int64_t multiple) {
    if (!units)
        return;
    if (!cpu->pool) {
        kernel(args, (stc_range){0, units}, (float *)cpu->workspace);
        return;
    }
    stc_workers workers = workers_for(cpu, units * unit_work);
    int64_t tasks = count_tasks(workers.count, units * unit_work, TASKS_PER_WORKER);
    if (stc_pool_admits_thief(cpu->pool))
        tasks = stc_max(tasks, units * unit_work / MOST_WORK);
    run_tasks(cpu, workers, kernel, args, units,
              stc_round_up(stc_divide_up(units, tasks), multiple));
}

void stc_cpu_share_finely(const stc_cpu *cpu, stc_cpu_kernel *kernel, const void *args,
                          int64_t units, int64_t multiply_adds) {
    stc_workers workers = workers_for(cpu, multiply_adds / MULTIPLY_ADDS_PER_ELEMENT);
    int64_t tasks = workers.count == 1 ? 1 : (int64_t)workers.count * 4 * TASKS_PER_WORKER;
    run_tasks(cpu, workers, kernel, args, units, stc_max(units / tasks, 1));
}

// ---- Conversions ----

void stc_cpu_convert(const stc_cpu *cpu, int64_t count, stc_cpu_array x, stc_cpu_array y) {
    stc_cpu_share(cpu, cpu->isa->convert, &(stc_convert_args){x, y, false}, count, 1, NARROW_LINE);
}

void stc_cpu_accumulate(const stc_cpu *cpu, int64_t count, stc_cpu_array x, stc_cpu_array total) {
    stc_cpu_share(cpu, cpu->isa->convert, &(stc_convert_args){x, total, true}, count, 1,
                  NARROW_LINE);
}

// ---- Element by element ----

void stc_cpu_activate(const stc_cpu *cpu, stc_cpu_activation f, int64_t count, const float *x,
                      float *y) {
    stc_cpu_share(cpu, cpu->isa->activate, &(stc_activation_args){f, x, NULL, y}, count, 2, LINE);
}

void stc_cpu_activate_gradient(const stc_cpu *cpu, stc_cpu_activation f, int64_t count,
                               const float *dy, const float *x, float *dx) {
    stc_cpu_share(cpu, cpu->isa->activate, &(stc_activation_args){f, x, dy, dx}, count, 2, LINE);
}

void stc_cpu_swiglu(const stc_cpu *cpu, int64_t count, const float *gate, const float *up,
                    float *y) {
    stc_swiglu_args args = {gate, up, NULL, y, NULL};
    stc_cpu_share(cpu, cpu->isa->swiglu, &args, count, 2, LINE);
}

void stc_cpu_swiglu_gradient(const stc_cpu *cpu, int64_t count, const float *dy, const float *gate,
                             const float *up, float *dgate, float *dup) {
    stc_swiglu_args args = {gate, up, dy, dgate, dup};
    stc_cpu_share(cpu, cpu->isa->swiglu, &args, count, 3, LINE);
}

void stc_cpu_combine(const stc_cpu *cpu, stc_cpu_operator op, int64_t rows, int64_t columns,
                     const float *a, const float *b, float *y) {
    stc_combine_args args = {op, columns, a, b, y};
    stc_cpu_share(cpu, cpu->isa->combine, &args, rows * columns, 1, LINE);
}

void stc_cpu_compute(const stc_cpu *cpu, const stc_cpu_formula *call) {
    stc_cpu_share(cpu, cpu->isa->formula, call, call->strides.elements, 2, BYTE_LINE);
}

void stc_cpu_sum_rows(const stc_cpu *cpu, int64_t rows, int64_t columns, const float *x,
                      const float *addend, float *y) {
    stc_sum_rows_args args = {rows, columns, x, addend, y};
    // Narrow tasks read memory badly, so their count does not grow with the rows.
    stc_cpu_share(cpu, cpu->isa->sum_rows, &args, columns, stc_min(rows, MOST_WORK / 1024), LINE);
}

void stc_cpu_dropout(const stc_cpu *cpu, int64_t rows, int64_t columns, const uint64_t *keys,
                     double rate, const float *x, const float *addend, float *y) {
    stc_dropout_args args = {columns, keys, rate, x, addend, y};
    stc_cpu_share(cpu, cpu->isa->dropout, &args, rows, columns, 1);
}

// ---- The packed matmul ----

int64_t stc_cpu_matmul_workspace(const stc_isa *isa, int64_t m, int64_t n, int64_t k) {
    return isa->matmul_workspace(m, n, k);
}

// Cuts c into at most `cells` cells, so that the slowest is as quick as can be. A cell reads its
// own rows of a and columns of b, so thin cells spend their time on that; b costs more, as a weight
// is cold and may need packing.
static stc_matmul_args choose_grid(const stc_isa *isa, const stc_cpu_matmul *matmul,
                                   int64_t cells) {
    enum { ROW_COST = 8, COLUMN_COST = 16 }; // in multiply-adds for each step of k
    int64_t strips = stc_divide_up(matmul->m, isa->tile_rows);
    int64_t panels = stc_divide_up(matmul->n, isa->panel_columns);
    stc_matmul_args best = {matmul, 1, 1};
    int64_t least = INT64_MAX;
    for (int64_t down = 1; down <= stc_min(cells, strips); down++) {
        int64_t across = stc_min(cells / down, panels);
        int64_t rows = stc_divide_up(strips, down) * isa->tile_rows;
        int64_t columns = stc_divide_up(panels, across) * isa->panel_columns;
        int64_t cost = rows * columns + rows * ROW_COST + columns * COLUMN_COST;
        if (cost < least) {
            least = cost;
            best = (stc_matmul_args){matmul, down, across};
        }
    }
    return best;
}

void stc_cpu_multiply(const stc_cpu *cpu, const stc_cpu_matmul *matmul) {
    enum { AMPLE_CELL = 1 << 17 }; // outputs; a smaller cell is not cut further for balance
    int64_t outputs = matmul->m * matmul->n;
    if (outputs == 0)
        return;
    if (stc_cpu_is_thin(matmul) && !matmul->prepacked_b) {
        stc_cpu_share(cpu, cpu->isa->multiply_thin, matmul, matmul->n, matmul->k,
                      stc_max(cpu->isa->panel_columns, LINE));
        return;
    }
    if (!cpu->pool) {
        stc_cpu_share(cpu, cpu->isa->multiply, &(stc_matmul_args){matmul, 1, 1}, 1, 0, 1);
        return;
    }
    int64_t work = outputs * matmul->k / MULTIPLY_ADDS_PER_ELEMENT + matmul->n * matmul->k;
    stc_workers workers = workers_for(cpu, work);
    int64_t ample_cells = outputs / AMPLE_CELL / workers.count;
    int64_t cells =
        count_tasks(workers.count, work, stc_max(1, stc_min(ample_cells, TASKS_PER_WORKER)));
    if (stc_pool_admits_thief(cpu->pool)) // a cell has costs of its own, so it may be longer
        cells = stc_max(cells, stc_min(outputs / AMPLE_CELL, work / MOST_WORK / 16));
    stc_matmul_args args = choose_grid(cpu->isa, matmul, cells);
    run_tasks(cpu, workers, cpu->isa->multiply, &args, args.grid_rows * args.grid_columns, 1);
}

int64_t stc_cpu_prepack_bytes(const stc_isa *isa, int64_t k, int64_t n) {
    int64_t floats = stc_size_multiply(k, stc_round_up(n, isa->panel_columns));
    return stc_size_multiply(floats, sizeof(float));
}

void stc_cpu_prepack(const stc_cpu *cpu, int64_t k, int64_t n, stc_matrix b, float *packed) {
    stc_cpu_share(cpu, cpu->isa->prepack, &(stc_prepack_args){k, n, b, packed}, n, k,
                  cpu->isa->panel_columns);
}

// ---- Norms ----

void stc_cpu_normalize(const stc_cpu *cpu, const stc_cpu_norm *norm, float *y) {
    stc_norm_args args = {.norm = norm, .output = y};
    stc_cpu_share(cpu, cpu->isa->normalize, &args, norm->rows, norm->columns, 1);
}

void stc_cpu_norm_gradient(const stc_cpu *cpu, const stc_cpu_norm *norm, const float *dy,
                           const float *addend, float *dx, stc_cpu_norm_sums sums) {
    stc_norm_args args = {norm, dy, addend, dx, sums};
    stc_cpu_share(cpu, cpu->isa->norm_gradient, &args, sums.chunks.count,
                  2 * sums.chunks.rows * norm->columns, 1);
}

// ---- Rotary position embedding ----

void stc_cpu_rotate(const stc_cpu *cpu, const stc_cpu_rope *rope) {
    stc_cpu_share(cpu, cpu->isa->rope, rope, rope->tokens, (rope->heads + 2) * rope->head_size, 1);
}

// ---- Cross-entropy ----

void stc_cpu_log_sum_exp(const stc_cpu *cpu, stc_cpu_logits logits, float *log_sum_exp) {
    stc_cross_entropy_args args = {.logits = logits, .output = log_sum_exp};
    stc_cpu_share(cpu, cpu->isa->log_sum_exp, &args, logits.rows, logits.classes, 1);
}

void stc_cpu_cross_entropy_gradient(const stc_cpu *cpu, stc_cpu_logits logits,
                                    const float *log_sum_exp, const int32_t *targets, float scale,
                                    float *dlogits) {
    stc_cross_entropy_args args = {logits, log_sum_exp, targets, scale, dlogits};
    stc_cpu_share(cpu, cpu->isa->cross_entropy_gradient, &args, logits.rows, logits.classes, 1);
}

// ---- Optimizers ----

void stc_cpu_block_squares(const stc_cpu *cpu, int64_t count, const float *x, float *squares) {
    stc_squares_args args = {count, x, squares};
    int64_t blocks = stc_divide_up(count, STC_SQUARES_BLOCK);
    stc_cpu_share(cpu, cpu->isa->row_squares, &args, blocks, STC_SQUARES_BLOCK, 1);
}

void stc_cpu_adamw(const stc_cpu *cpu, const stc_cpu_adamw_step *step, int64_t count, float *weight,
                   float *gradient, float *mean, float *square) {
    stc_adamw_args args = {*step, weight, gradient, mean, square};
    stc_cpu_share(cpu, cpu->isa->adamw, &args, count, 4, LINE);
}

void stc_cpu_sgd(const stc_cpu *cpu, const stc_cpu_sgd_step *step, int64_t count, float *weight,
                 float *gradient, float *velocity) {
    stc_cpu_share(cpu, cpu->isa->sgd, &(stc_sgd_args){*step, weight, gradient, velocity}, count, 2,
                  LINE);
}
