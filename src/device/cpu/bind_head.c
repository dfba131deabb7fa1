// The binding of the head and its loss. The rows that have a target are moved together, so the
// others cost nothing. Each gradient has the bits that the plain ops give it, whatever the chunks,
// except that the bias's is added up chunk by chunk.
//
// Unless the processor multiplies bf16, matmuls take f32. They widen a 16-bit weight as they pack
// it, and 16-bit logits are widened for some classes at a time, a slab.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/rows.h"
#include "device/cpu/shared_workspace.h"
#include "ops/loss/linear_cross_entropy.h"
#include "ops/ops.h"

#include <string.h>

// Every chunk reads the whole weight, which shows with fewer rows than these.
enum { LEAST_CHUNK_ROWS = 256, CHUNK_BYTES = 32 << 20 };
enum { SLAB_ELEMENTS = 1 << 20, SLAB_MULTIPLE = 256 };

typedef struct head {
    stc_head_call call;
    const stc_cpu *cpu;
    const stc_launch *launch;
    bool narrow;   // the logits are 16-bit
    bool in_bf16;  // the matmuls take their operands as they are, and `x` is bf16 too
    bool in_slabs; // the logits are widened, if only to sum the bias's gradient
    int64_t most_rows, slab_columns;

    // In the shared workspace, unless an operand serves.
    int64_t *scored;               // the rows that have a target
    int32_t *targets;              // theirs
    void *x;                       // (most_rows, width)
    float *dx;                     // likewise
    stc_cpu_array logits, dlogits; // (most_rows, columns)
    float *wide_bias;              // (slab_columns)
    float *wide_logits;            // (most_rows, slab_columns)
    float *dweight, *dbias;
    stc_shared_workspace shared;

    int64_t first_row, row_count; // of the current chunk, among the scored
} head;

// ---- Planning ----

// Where a gradient is added up.
static float *total_of(head *h, const stc_tensor *gradient) {
    if (gradient && !stc_is_narrow(gradient))
        return gradient->data;
    return gradient ? stc_take_floats(&h->shared, true, stc_type_elements(gradient->type), 1)
                    : NULL;
}

static head head_of(const stc_isa *isa, const stc_launch *launch) {
    head h = {.call = stc_head_call_of(launch->op, &launch->call),
              .launch = launch,
              .shared.data = launch->shared};
    const stc_head_call *c = &h.call;
    int64_t row_bytes = c->columns * stc_dtype_bytes(c->dtype);
    int64_t chunk_rows =
        c->chunk_rows ? c->chunk_rows : stc_max(LEAST_CHUNK_ROWS, CHUNK_BYTES / row_bytes);
    h.narrow = c->dtype != STC_F32;
    h.in_bf16 = c->dtype == STC_BF16 && (!c->weight || c->weight->type.dtype == STC_BF16) &&
                stc_cpu_multiplies_bf16(isa);
    h.in_slabs = h.in_bf16 ? c->dbias != NULL : h.narrow;
    h.most_rows = c->logits || c->dlogits ? c->rows : stc_min(c->rows, chunk_rows);
    h.slab_columns = c->columns;
    if (h.in_slabs) {
        int64_t columns = SLAB_ELEMENTS / stc_max(1, stc_max(c->width, h.most_rows));
        h.slab_columns = stc_min(c->columns, stc_round_up(columns + 1, SLAB_MULTIPLE));
    }

    h.scored = stc_take_rows(&h.shared, c->rows + 1, sizeof *h.scored);
    h.targets = stc_take_rows(&h.shared, c->rows, sizeof *h.targets);
    if (c->losses || c->dweight)
        h.x = stc_take_rows(&h.shared, h.most_rows,
                            c->width * stc_dtype_bytes(h.in_bf16 ? STC_BF16 : STC_F32));
    h.dx = stc_take_floats(&h.shared, c->dx, h.most_rows, c->width);
    if (c->logits || c->dlogits) {
        h.logits = stc_array_at(c->logits ? c->logits : c->dlogits, 0);
    } else {
        stc_tensor chunk = {STC_SCALAR(c->dtype), stc_take_rows(&h.shared, h.most_rows, row_bytes)};
        h.logits = stc_array_at(&chunk, 0);
    }
    h.dlogits = c->dlogits ? stc_array_at(c->dlogits, 0) : h.logits;
    h.wide_bias = stc_take_floats(&h.shared, h.narrow && c->bias && !h.in_bf16, h.slab_columns, 1);
    h.wide_logits = stc_take_floats(&h.shared, h.in_slabs, h.most_rows, h.slab_columns);
    h.dweight = total_of(&h, c->dweight);
    h.dbias = total_of(&h, c->dbias);
    return h;
}

static int64_t workspace_of(const stc_isa *isa, const head *h, int64_t m, int64_t n, int64_t k,
                            stc_cpu_format result) {
    return h->in_bf16 ? stc_cpu_bf16_matmul_workspace(m, n, k, result)
                      : stc_cpu_matmul_workspace(isa, m, n, k);
}

static void plan(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    head h = head_of(isa, launch);
    const stc_head_call *c = &h.call;
    int64_t rows = h.most_rows, columns = h.in_bf16 ? c->columns : h.slab_columns;
    int64_t needs[] = {
        c->losses ? workspace_of(isa, &h, rows, columns, c->width, STC_CPU_BF16) : 0,
        c->dx ? workspace_of(isa, &h, rows, c->width, columns, STC_CPU_F32) : 0,
        c->dweight ? workspace_of(isa, &h, columns, c->width, rows, STC_CPU_F32) : 0,
        h.narrow ? c->columns * (int64_t)sizeof(float) : 0,
    };
    for (int i = 0; i < STC_COUNT(needs); i++)
        choice->workspace_bytes = stc_max(choice->workspace_bytes, needs[i]);
    choice->shared_bytes = h.shared.bytes;
    if (c->losses && !h.narrow && !stc_is_narrow(c->weight) &&
        !stc_cpu_is_thin(&(stc_cpu_matmul){.m = rows, .a.column_stride = 1}))
        choice->prepacked_input = STC_HEAD_WEIGHT;
}

// ---- A chunk ----

static stc_cpu_array floats(float *data) {
    return (stc_cpu_array){STC_CPU_F32, data};
}

static stc_cpu_rows dense(float *data, int64_t columns) {
    return (stc_cpu_rows){floats(data), columns, NULL};
}

// Of the logits or their gradient, from a column on.
static stc_cpu_rows slab(const head *h, stc_cpu_array logits, int64_t first) {
    return (stc_cpu_rows){stc_cpu_advance(logits, first), h->call.columns, NULL};
}

// Of x or dx.
static stc_cpu_rows scored_rows(const head *h, const stc_tensor *x) {
    return (stc_cpu_rows){stc_array_at(x, 0), h->call.width, h->scored + h->first_row};
}

// `count` elements of an input from `first` on, in f32: where they lie, or widened into `wide`.
static const float *in_f32(const head *h, const stc_tensor *input, int64_t first, int64_t count,
                           float *wide) {
    if (!stc_is_narrow(input))
        return stc_array_at(input, first).data;
    stc_cpu_convert(h->cpu, count, stc_array_at(input, first), floats(wide));
    return wide;
}

static void compute_logits(const head *h, int64_t first, int64_t columns) {
    const stc_head_call *c = &h->call;
    stc_cpu_array weight = stc_array_at(c->weight, first * c->width);
    stc_cpu_matmul matmul = {
        .m = h->row_count,
        .n = columns,
        .k = c->width,
        .a = {h->x, c->width, 1},
        .b = {weight.data, 1, c->width},
        .b_format = weight.format,
        .prepacked_b = h->launch->prepacked,
        .bias = c->bias ? in_f32(h, c->bias, first, columns, h->wide_bias) : NULL,
        .c = h->in_slabs ? h->wide_logits : h->logits.data,
    };
    stc_cpu_multiply(h->cpu, &matmul);
    if (h->in_slabs)
        stc_cpu_copy_rows(h->cpu, h->row_count, columns, dense(h->wide_logits, columns),
                          slab(h, h->logits, first));
}

static void compute_softmax(const head *h) {
    const stc_head_call *c = &h->call;
    stc_cpu_token_losses(h->cpu, &(stc_cpu_tokens){
                                     .rows = h->row_count,
                                     .columns = c->columns,
                                     .classes = c->classes,
                                     .logits = h->logits,
                                     .dlogits = h->dlogits,
                                     .targets = h->targets + h->first_row,
                                     .picked = h->scored + h->first_row,
                                     .losses = c->losses ? c->losses->data : NULL,
                                     .log_sum_exp = c->log_sum_exp ? c->log_sum_exp->data : NULL,
                                     .dlosses = c->dlosses ? c->dlosses->data : NULL,
                                 });
}

static bool accumulates(const head *h, const stc_tensor *gradient) {
    return h->launch->fusion == STC_FUSE_ACCUMULATE && gradient == h->launch->call.outputs;
}

static void compute_gradients(const head *h, int64_t first, int64_t columns) {
    const stc_head_call *c = &h->call;
    const float *dlogits = h->in_slabs ? h->wide_logits : h->dlogits.data;
    bool continues = h->first_row > 0;
    if (h->in_slabs)
        stc_cpu_copy_rows(h->cpu, h->row_count, columns, slab(h, h->dlogits, first),
                          dense(h->wide_logits, columns));
    if (c->dx && h->row_count && !h->in_bf16) {
        // It has too few outputs for many tasks, so a thief can join only between matmuls.
        enum { MOST_CLASSES = 4096 };
        for (int64_t done = 0; done < columns; done += MOST_CLASSES)
            stc_cpu_multiply(
                h->cpu,
                &(stc_cpu_matmul){
                    .m = h->row_count,
                    .n = c->width,
                    .k = stc_min(MOST_CLASSES, columns - done),
                    .a = {dlogits + done, columns, 1},
                    .b = {stc_array_at(c->weight, (first + done) * c->width).data, c->width, 1},
                    .b_format = stc_array_at(c->weight, 0).format,
                    .addend = first + done ? h->dx : NULL,
                    .c = h->dx});
    }
    if (c->dweight && !h->in_bf16) {
        float *total = stc_cpu_advance(floats(h->dweight), first * c->width).data;
        stc_cpu_multiply(
            h->cpu,
            &(stc_cpu_matmul){.m = columns,
                              .n = c->width,
                              .k = h->row_count,
                              .a = {dlogits, 1, columns},
                              .b = {h->x, c->width, 1},
                              .addend = continues || accumulates(h, c->dweight) ? total : NULL,
                              .c = total});
    }
    if (c->dbias)
        stc_cpu_sum_rows(h->cpu, h->row_count, columns, dlogits,
                         continues || accumulates(h, c->dbias) ? h->dbias + first : NULL,
                         h->dbias + first);
}

static void compute_bf16_logits(const head *h) {
    const stc_head_call *c = &h->call;
    stc_cpu_multiply_bf16(h->cpu, &(stc_cpu_bf16_matmul){.m = h->row_count,
                                                         .n = c->columns,
                                                         .k = c->width,
                                                         .a = {h->x, c->width, 1},
                                                         .b = {c->weight->data, 1, c->width},
                                                         .bias = c->bias ? c->bias->data : NULL,
                                                         .c = h->logits});
}

// All but the bias's.
static void compute_bf16_gradients(const head *h) {
    const stc_head_call *c = &h->call;
    if (c->dx)
        stc_cpu_multiply_bf16(h->cpu, &(stc_cpu_bf16_matmul){.m = h->row_count,
                                                             .n = c->width,
                                                             .k = c->columns,
                                                             .a = {h->dlogits.data, c->columns, 1},
                                                             .b = {c->weight->data, c->width, 1},
                                                             .c = floats(h->dx)});
    if (c->dweight)
        stc_cpu_multiply_bf16(
            h->cpu,
            &(stc_cpu_bf16_matmul){.m = c->columns,
                                   .n = c->width,
                                   .k = h->row_count,
                                   .a = {h->dlogits.data, 1, c->columns},
                                   .b = {h->x, c->width, 1},
                                   .c = floats(h->dweight),
                                   .accumulates = h->first_row > 0 || accumulates(h, c->dweight)});
}

static void each_slab(const head *h, void (*compute)(const head *, int64_t, int64_t)) {
    for (int64_t first = 0; first < h->call.columns; first += h->slab_columns)
        compute(h, first, stc_min(h->slab_columns, h->call.columns - first));
}

static void run_chunk(const head *h) {
    const stc_head_call *c = &h->call;
    stc_cpu_rows x = {{h->in_bf16 ? STC_CPU_BF16 : STC_CPU_F32, h->x}, c->width, NULL};
    if (c->losses || c->dweight)
        stc_cpu_copy_rows(h->cpu, h->row_count, c->width, scored_rows(h, c->x), x);
    if (c->losses && h->in_bf16)
        compute_bf16_logits(h);
    else if (c->losses && h->row_count)
        each_slab(h, compute_logits);
    if ((c->losses || c->dlosses) && h->row_count)
        compute_softmax(h);
    if (h->in_bf16)
        compute_bf16_gradients(h);
    if (c->dbias || (!h->in_bf16 && (c->dx || c->dweight)))
        each_slab(h, compute_gradients);
    if (c->dx)
        stc_cpu_copy_rows(h->cpu, h->row_count, c->width, dense(h->dx, c->width),
                          scored_rows(h, c->dx));
}

// ---- The whole ----

// Lists the rows that have a target, and writes the results of the others.
static stc_status find_scored(const head *h, int64_t *out_count) {
    const stc_head_call *c = &h->call;
    int64_t row_bytes = c->width * stc_dtype_bytes(c->dtype);
    for (int64_t row = 0; row < c->rows; row++) {
        int64_t target = 0;
        if (stc_tensor_get(c->targets, row) != STC_IGNORE) {
            STC_TRY(stc_read_index(c->targets, row, c->classes, &target));
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only planning has no workspace
            h->targets[*out_count] = (int32_t)target;
            h->scored[(*out_count)++] = row;
            continue;
        }
        if (c->losses)
            stc_tensor_set(c->losses, row, 0);
        if (c->losses && c->log_sum_exp)
            stc_tensor_set(c->log_sum_exp, row, 0);
        if (c->dx && row_bytes)
            memset((char *)c->dx->data + row * row_bytes, 0, (size_t)row_bytes);
    }
    return STC_OK;
}

// Between a 16-bit gradient and its total.
static void transfer(const head *h, const stc_tensor *gradient, float *total, bool starting) {
    if (!gradient || !stc_is_narrow(gradient) || (starting && !accumulates(h, gradient)))
        return;
    stc_cpu_array own = stc_array_at(gradient, 0);
    stc_cpu_convert(h->cpu, stc_type_elements(gradient->type), starting ? own : floats(total),
                    starting ? floats(total) : own);
}

static stc_status run(const stc_cpu *cpu, const stc_launch *launch) {
    head h = head_of(cpu->isa, launch);
    h.cpu = cpu;
    int64_t count = 0;
    STC_TRY(find_scored(&h, &count));
    transfer(&h, h.call.dweight, h.dweight, true);
    transfer(&h, h.call.dbias, h.dbias, true);

    // The chunks are nearly equal. With no rows there is still one, which stores zeros.
    int64_t chunks = count ? stc_divide_up(count, h.most_rows) : 1;
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        h.first_row += h.row_count;
        h.row_count = count / chunks + (chunk < count % chunks);
        run_chunk(&h);
    }
    transfer(&h, h.call.dweight, h.dweight, false);
    transfer(&h, h.call.dbias, h.dbias, false);
    return STC_OK;
}

const stc_binding stc_head_bindings[] = {
    {.op = &stc_op_head, .run = run, .plan = plan, .f32_input = STC_HEAD_WEIGHT, .converts = true},
    {.op = &stc_op_head_gradient,
     .run = run,
     .plan = plan,
     .fusions = STC_ACCUMULATES,
     .f32_input = STC_HEAD_WEIGHT,
     .converts = true},
    {.op = &stc_op_head_weight_gradient,
     .run = run,
     .plan = plan,
     .fusions = STC_ACCUMULATES,
     .f32_input = STC_HEAD_X,
     .converts = true},
    {0},
};
