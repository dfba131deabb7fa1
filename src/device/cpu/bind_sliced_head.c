// The bindings of the head that is split by vocabulary. The rows that have a target are moved
// together, and their logits are made a tile at a time:
//
//     for each slice of the vocabulary             a leaf of dx's tree
//         for each block of its columns            the statistics take it whole
//             for each chunk of rows               a tile
//                 for each token slice in it       a leaf of the block's dweight and dbias
//
// An output of a matmul is one chain however it is cut, so blocks and chunks change no bit. A
// block meets so many rows at once that prepacking the weight would gain nothing.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/rows.h"
#include "device/cpu/kernels/sliced_softmax.h"
#include "device/cpu/shared_workspace.h"
#include "ops/loss/sliced_head.h"
#include "ops/ops.h"

#include <string.h>

// Every chunk reads its block of the weight, which shows with fewer rows than these. A block's
// partial sums should stay in the cache.
enum { LEAST_CHUNK_ROWS = 256, TILE_BYTES = 32 << 20 };
enum { BLOCK_ELEMENTS = 1 << 18, BLOCK_MULTIPLE = 192 };

// The partial sums of a tree, as stc_tree_level numbers them.
typedef struct tree {
    float *levels[STC_MOST_TREE_LEVELS];
} tree;

typedef struct head {
    stc_sliced_head_call call;
    const stc_cpu *cpu;
    const stc_launch *launch;
    bool in_bf16; // the matmuls take their operands as they are
    int64_t block_columns, most_rows;

    stc_shared_workspace shared;
    int64_t *scored;      // the rows that have a target
    int32_t *targets;     // theirs
    stc_cpu_array x;      // theirs
    stc_cpu_array logits; // (most_rows, block_columns), and then their gradient
    float *wide_bias;
    float *ones;             // (most_rows), the x of the bias
    tree dx, dweight, dbias; // the last two of a block

    int64_t starts[STC_MOST_HEAD_SLICES + 1]; // of each token slice, among the scored
} head;

typedef struct tile {
    int slice;
    int64_t column, columns; // in the weight
    int64_t row, rows;       // among the scored
} tile;

// ---- Planning ----

static void take_levels(head *h, tree *sums, int first, int leaves, int64_t rows, int64_t columns) {
    for (int level = first; level < stc_tree_levels(leaves); level++)
        sums->levels[level] = stc_take_floats(&h->shared, true, rows, columns);
}

static stc_cpu_array take_array(head *h, int64_t rows, int64_t columns) {
    return (stc_cpu_array){h->in_bf16 ? STC_CPU_BF16 : STC_CPU_F32,
                           stc_take_rows(&h->shared, rows, columns * (h->in_bf16 ? 2 : 4))};
}

static void choose_tile(head *h) {
    const stc_sliced_head_call *c = &h->call;
    h->block_columns = c->slice_columns;
    if (!c->statistics)
        h->block_columns =
            stc_min(c->slice_columns,
                    stc_round_up(BLOCK_ELEMENTS / stc_max(1, c->width) + 1, BLOCK_MULTIPLE));
    int64_t row_bytes = h->block_columns * (h->in_bf16 ? 2 : 4);
    h->most_rows = stc_min(c->tokens, stc_max(LEAST_CHUNK_ROWS, TILE_BYTES / row_bytes));
}

static head head_of(const stc_isa *isa, const stc_launch *launch) {
    head h = {.call = stc_sliced_head_call_of(&launch->call),
              .launch = launch,
              .shared.data = launch->shared};
    const stc_sliced_head_call *c = &h.call;
    h.in_bf16 = c->dtype == STC_BF16 && stc_cpu_multiplies_bf16(isa);
    choose_tile(&h);

    h.scored = stc_take_rows(&h.shared, c->tokens + 1, sizeof *h.scored);
    h.targets = stc_take_rows(&h.shared, c->tokens, sizeof *h.targets);
    h.x = take_array(&h, c->tokens, c->width);
    h.logits = take_array(&h, h.most_rows, h.block_columns);
    h.wide_bias = stc_take_floats(&h.shared, c->bias && stc_is_narrow(c->bias) && !h.in_bf16,
                                  c->slices, c->slice_columns);
    h.ones = stc_take_floats(&h.shared, c->dbias, h.most_rows, 1);
    if (c->dx) {
        h.dx.levels[0] = c->dx->data;
        take_levels(&h, &h.dx, 1, c->slices, c->tokens, c->width);
    }
    if (c->dweight && c->token_slices > 1)
        take_levels(&h, &h.dweight, 0, c->token_slices, h.block_columns, c->width);
    if (c->dbias && c->token_slices > 1)
        take_levels(&h, &h.dbias, 0, c->token_slices, h.block_columns, 1);
    return h;
}

static int64_t workspace_of(const stc_isa *isa, const head *h, int64_t m, int64_t n, int64_t k,
                            stc_cpu_format result) {
    return h->in_bf16 ? stc_cpu_bf16_matmul_workspace(m, n, k, result)
                      : stc_cpu_matmul_workspace(isa, m, n, k);
}

static void plan(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    head h = head_of(isa, launch);
    const stc_sliced_head_call *c = &h.call;
    int64_t rows = h.most_rows, columns = h.block_columns;
    int64_t needs[] = {
        workspace_of(isa, &h, rows, columns, c->width, STC_CPU_BF16),
        c->dx ? workspace_of(isa, &h, rows, c->width, columns, STC_CPU_F32) : 0,
        c->dweight ? workspace_of(isa, &h, columns, c->width, rows, STC_CPU_F32) : 0,
        c->dbias ? stc_cpu_matmul_workspace(isa, 1, columns, rows) : 0,
        stc_is_narrow(c->x) ? columns * (int64_t)sizeof(float) : 0,
    };
    for (int i = 0; i < STC_COUNT(needs); i++)
        choice->workspace_bytes = stc_max(choice->workspace_bytes, needs[i]);
    choice->shared_bytes = h.shared.bytes;
}

static bool accepts(const stc_isa *isa, const stc_launch *launch) {
    (void)isa;
    stc_sliced_head_call call = stc_sliced_head_call_of(&launch->call);
    return launch->fusion == STC_FUSE_NOTHING || stc_sliced_head_can_accumulate(&call);
}

// ---- A tile ----

typedef struct operand {
    stc_cpu_array array;
    int64_t row_stride, column_stride;
} operand;

// c (m, n) = [c +] a (m, k) b (k, n), in f32.
static void multiply(const head *h, int64_t m, int64_t n, int64_t k, operand a, operand b, float *c,
                     bool continues) {
    if (a.array.format == STC_CPU_BF16)
        stc_cpu_multiply_bf16(h->cpu,
                              &(stc_cpu_bf16_matmul){m,
                                                     n,
                                                     k,
                                                     {a.array.data, a.row_stride, a.column_stride},
                                                     {b.array.data, b.row_stride, b.column_stride},
                                                     .c = {STC_CPU_F32, c},
                                                     .accumulates = continues});
    else
        stc_cpu_multiply(h->cpu, &(stc_cpu_matmul){m,
                                                   n,
                                                   k,
                                                   {a.array.data, a.row_stride, a.column_stride},
                                                   {b.array.data, b.row_stride, b.column_stride},
                                                   b.array.format,
                                                   .addend = continues ? c : NULL,
                                                   .c = c});
}

static float *floats_from(float *data, int64_t first) {
    return data ? data + first : NULL;
}

static void compute_logits(const head *h, const tile *t) {
    const stc_sliced_head_call *c = &h->call;
    void *x = stc_cpu_advance(h->x, t->row * c->width).data;
    stc_cpu_array weight = stc_array_at(c->weight, t->column * c->width);
    void *bias = h->wide_bias ? h->wide_bias + t->column
                 : c->bias    ? stc_array_at(c->bias, t->column).data
                              : NULL;
    if (h->in_bf16)
        stc_cpu_multiply_bf16(h->cpu, &(stc_cpu_bf16_matmul){.m = t->rows,
                                                             .n = t->columns,
                                                             .k = c->width,
                                                             .a = {x, c->width, 1},
                                                             .b = {weight.data, 1, c->width},
                                                             .bias = bias,
                                                             .c = h->logits});
    else
        stc_cpu_multiply(h->cpu, &(stc_cpu_matmul){.m = t->rows,
                                                   .n = t->columns,
                                                   .k = c->width,
                                                   .a = {x, c->width, 1},
                                                   .b = {weight.data, 1, c->width},
                                                   .b_format = weight.format,
                                                   .bias = bias,
                                                   .c = h->logits.data});
}

static void compute_softmax(const head *h, const tile *t) {
    const stc_sliced_head_call *c = &h->call;
    stc_cpu_tile_softmax(
        h->cpu,
        &(stc_cpu_logit_tile){
            .rows = t->rows,
            .columns = t->columns,
            .first_class = c->first_class + t->column,
            .classes = stc_classes_among(c, t->column, t->columns),
            .logits = h->logits,
            .precision = stc_array_at(c->x, 0).format,
            .targets = h->targets + t->row,
            .picked = h->scored + t->row,
            .statistics =
                c->statistics ? floats_from(c->statistics->data, 2 * c->tokens * t->slice) : NULL,
            .log_sum_exp = c->log_sum_exp ? c->log_sum_exp->data : NULL,
            .dlosses = c->dlosses ? c->dlosses->data : NULL,
        });
}

static void add_to_dx(const head *h, const tile *t) {
    // It has too few outputs for many tasks, so a thief can join only between matmuls.
    enum { MOST_CLASSES = 4096 };
    const stc_sliced_head_call *c = &h->call;
    float *dx = floats_from(h->dx.levels[stc_tree_level(t->slice)], t->row * c->width);
    for (int64_t done = 0; done < t->columns; done += MOST_CLASSES)
        multiply(h, t->rows, c->width, stc_min(MOST_CLASSES, t->columns - done),
                 (operand){stc_cpu_advance(h->logits, done), t->columns, 1},
                 (operand){stc_array_at(c->weight, (t->column + done) * c->width), c->width, 1}, dx,
                 t->column + done > t->slice * c->slice_columns);
}

// Adds up the subtrees that a leaf completes.
static void finish_leaf(const head *h, const tree *sums, int leaf, int64_t count) {
    for (int level = stc_tree_level(leaf); level >= stc_tree_level(leaf + 1); level--)
        stc_cpu_combine(h->cpu, STC_CPU_ADD, 1, count, sums->levels[level - 1], sums->levels[level],
                        sums->levels[level - 1]);
}

// Adds the tile's part of each token slice to dweight or dbias.
static void add_over_tokens(const head *h, const tile *t, const stc_tensor *gradient) {
    const stc_sliced_head_call *c = &h->call;
    bool is_dbias = gradient == c->dbias, alone = c->token_slices == 1;
    bool accumulates =
        h->launch->fusion == STC_FUSE_ACCUMULATE && gradient == h->launch->call.outputs;
    int64_t width = is_dbias ? 1 : c->width, count = t->columns * width, end = t->row + t->rows;
    float *total = floats_from(gradient->data, t->column * width);
    tree sums = is_dbias ? h->dbias : h->dweight;
    if (alone || !accumulates)
        sums.levels[0] = total;

    for (int leaf = 0; leaf < c->token_slices; leaf++) {
        // A slice with no rows goes with the row before it.
        int64_t start = h->starts[leaf], stop = h->starts[leaf + 1];
        if ((t->row && stop <= t->row) || (start >= end && stop > end))
            continue;
        int64_t first = stc_max(start, t->row), rows = stc_min(stop, end) - first;
        stc_cpu_array dlogits = stc_cpu_advance(h->logits, (first - t->row) * t->columns);
        float *sum = sums.levels[stc_tree_level(leaf)];
        bool continues = first > start || (alone && accumulates);
        if (is_dbias)
            multiply(h, 1, t->columns, rows, (operand){{STC_CPU_F32, h->ones}, rows, 1},
                     (operand){dlogits, t->columns, 1}, sum, continues);
        else
            multiply(h, t->columns, width, rows, (operand){dlogits, 1, t->columns},
                     (operand){stc_cpu_advance(h->x, first * width), width, 1}, sum, continues);
        if (stop <= end)
            finish_leaf(h, &sums, leaf, count);
    }
    if (!alone && accumulates && end == h->starts[c->token_slices])
        stc_cpu_combine(h->cpu, STC_CPU_ADD, 1, count, total, sums.levels[0], total);
}

// The chunks are nearly equal. With no rows there is still one, which stores zeros.
static void run_block(const head *h, tile t) {
    const stc_sliced_head_call *c = &h->call;
    int64_t count = h->starts[c->token_slices];
    int64_t chunks = count ? stc_divide_up(count, h->most_rows) : 1;
    for (int64_t chunk = 0; chunk < chunks; chunk++, t.row += t.rows) {
        t.rows = count / chunks + (chunk < count % chunks);
        compute_logits(h, &t);
        compute_softmax(h, &t);
        if (c->dx)
            add_to_dx(h, &t);
        if (c->dweight)
            add_over_tokens(h, &t, c->dweight);
        if (c->dbias)
            add_over_tokens(h, &t, c->dbias);
    }
}

// ---- The whole ----

static stc_status find_scored(head *h) {
    const stc_sliced_head_call *c = &h->call;
    int64_t count = 0;
    for (int slice = 0; slice < c->token_slices; h->starts[++slice] = count) {
        for (int64_t row = slice * c->slice_tokens; row < (slice + 1) * c->slice_tokens; row++) {
            int64_t target = 0;
            if (stc_tensor_get(c->targets, row) == STC_IGNORE)
                continue;
            STC_TRY(stc_read_index(c->targets, row, c->classes, &target));
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only planning has no workspace
            h->targets[count] = (int32_t)target;
            h->scored[count++] = row;
        }
    }
    return STC_OK;
}

// Moves the first `count` rows of dx down to their tokens, and clears the others.
static void spread_dx(const head *h, int64_t count) {
    int64_t width = h->call.width;
    size_t bytes = (size_t)width * sizeof(float);
    float *dx = h->call.dx->data;
    for (int64_t row = h->call.tokens - 1; bytes && row >= count; row--) {
        if (count && h->scored[count - 1] == row)
            memcpy(dx + row * width, dx + --count * width, bytes);
        else
            memset(dx + row * width, 0, bytes);
    }
}

static stc_status run(const stc_cpu *cpu, const stc_launch *launch) {
    head h = head_of(cpu->isa, launch);
    const stc_sliced_head_call *c = &h.call;
    h.cpu = cpu;
    STC_TRY(find_scored(&h));
    int64_t count = h.starts[c->token_slices];
    stc_cpu_copy_rows(cpu, count, c->width,
                      (stc_cpu_rows){stc_array_at(c->x, 0), c->width, h.scored},
                      (stc_cpu_rows){h.x, c->width, NULL});
    if (h.wide_bias)
        stc_cpu_convert(cpu, c->slices * c->slice_columns, stc_array_at(c->bias, 0),
                        (stc_cpu_array){STC_CPU_F32, h.wide_bias});
    for (int64_t row = 0; h.ones && row < h.most_rows; row++)
        h.ones[row] = 1;
    if (c->statistics && count < c->tokens)
        memset(c->statistics->data, 0, (size_t)stc_type_bytes(c->statistics->type));

    for (int slice = 0; slice < c->slices; slice++) {
        int64_t end = (slice + 1) * c->slice_columns;
        for (int64_t column = end - c->slice_columns; column < end; column += h.block_columns)
            run_block(&h, (tile){slice, column, .columns = stc_min(h.block_columns, end - column)});
        if (c->dx)
            finish_leaf(&h, &h.dx, slice, count * c->width);
    }
    if (c->dx)
        spread_dx(&h, count);
    return STC_OK;
}

static stc_status run_losses(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_tensor *inputs = launch->call.inputs;
    stc_cpu_slice_statistics slices = {inputs[0].type.shape[0], inputs[0].type.shape[1],
                                       inputs[0].data, stc_f32_output(launch, 0),
                                       stc_f32_output(launch, 1)};
    stc_cpu_combine_statistics(cpu, &slices);
    for (int64_t token = 0; token < slices.tokens; token++)
        if (stc_tensor_get(&inputs[1], token) == STC_IGNORE)
            slices.losses[token] = slices.log_sum_exp[token] = 0;
    return STC_OK;
}

const stc_binding stc_sliced_head_bindings[] = {
    {.op = &stc_op_head_statistics, .run = run, .plan = plan, .converts = true},
    {.op = &stc_op_head_losses, .run = run_losses},
    {.op = &stc_op_sliced_head_gradient,
     .run = run,
     .plan = plan,
     .fusions = STC_ACCUMULATES,
     .converts = true,
     .accepts = accepts},
    {0},
};
