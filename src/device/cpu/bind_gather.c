// Bindings of gathering and scattering. A worker takes a strip: one of the outer entries, and a few
// of the inner ones. All the terms of an output lie in its own strip, and are added in order.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "base/status.h"
#include "device/cpu/kernels/isa.h"
#include "device/cpu/kernels/rows.h"
#include "ops/indexing/gather.h"

#include <stdatomic.h>
#include <string.h>

enum { STRIP_COLUMNS = 64 };

// Rows of `columns` elements: `size` of the table, and `count` of the indices and the terms.
typedef struct strip {
    int64_t size, count, columns;
    void *table, *terms; // a gather's terms are its result
    const void *indices;
    int64_t table_stride, terms_stride, indices_stride;
} strip;

// It stops at an index that is out of range, and then gives false.
typedef bool strip_kernel(strip s);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and a statement
#define DEFINE_KERNEL(name, element, index_type, statement)                                        \
    static inline bool name##_in(strip s, int64_t columns) {                                       \
        for (int64_t row = 0; row < s.count; row++) {                                              \
            const index_type *indices = (const index_type *)s.indices + row * s.indices_stride;    \
            element *term = (element *)s.terms + row * s.terms_stride;                             \
            for (int64_t column = 0; column < columns; column++, term++) {                         \
                if ((uint64_t)indices[column] >= (uint64_t)s.size)                                 \
                    return false;                                                                  \
                element *entry = (element *)s.table + indices[column] * s.table_stride + column;   \
                statement;                                                                         \
            }                                                                                      \
        }                                                                                          \
        return true;                                                                               \
    }                                                                                              \
    static bool name(strip s) {                                                                    \
        return s.columns == 1 ? name##_in(s, 1) : name##_in(s, s.columns);                         \
    }

// A pair of them, for i32 and for i64 indices.
#define DEFINE_KERNELS(name, element, statement)                                                   \
    DEFINE_KERNEL(name##_at_i32, element, int32_t, statement)                                      \
    DEFINE_KERNEL(name##_at_i64, element, int64_t, statement)                                      \
    static strip_kernel *const name[] = {name##_at_i32, name##_at_i64};
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_KERNELS(take_1, uint8_t, memcpy(term, entry, sizeof *term))
DEFINE_KERNELS(take_2, uint16_t, memcpy(term, entry, sizeof *term))
DEFINE_KERNELS(take_4, uint32_t, memcpy(term, entry, sizeof *term))
DEFINE_KERNELS(take_8, uint64_t, memcpy(term, entry, sizeof *term))
DEFINE_KERNELS(add_f32, float, *entry += *term)
DEFINE_KERNELS(add_f64, double, *entry += *term)
DEFINE_KERNELS(add_i32, uint32_t, *entry += *term)
DEFINE_KERNELS(add_i64, uint64_t, *entry += *term)

typedef struct job {
    stc_cpu alone;
    stc_gather_shape shape;
    int64_t across; // the strips of an outer entry
    const stc_tensor *table, *terms, *indices;
    const stc_tensor *start; // of a scatter's table, or NULL for zeros
    strip_kernel *kernel;
    atomic_bool *failed;
} job;

static char *strip_start(const job *j, const stc_tensor *tensor, int64_t rows, int64_t unit) {
    int64_t first = unit / j->across * rows * j->shape.inner + unit % j->across * STRIP_COLUMNS;
    return rows ? (char *)tensor->data + first * stc_dtype_bytes(tensor->type.dtype) : NULL;
}

static strip strip_at(const job *j, int64_t unit) {
    stc_gather_shape s = j->shape;
    return (strip){s.size,
                   s.count,
                   stc_min(STRIP_COLUMNS, s.inner - unit % j->across * STRIP_COLUMNS),
                   strip_start(j, j->table, s.size, unit),
                   strip_start(j, j->terms, s.count, unit),
                   strip_start(j, j->indices, s.count, unit),
                   s.inner,
                   s.inner,
                   s.inner};
}

static void gather_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const job *j = context;
    for (int64_t unit = range.begin; unit < range.end; unit++)
        if (!j->kernel(strip_at(j, unit)))
            atomic_store(j->failed, true);
}

// A strip that is as wide as its tensor is copied as one row.
static void start_table(const job *j, strip s, const char *from) {
    int64_t size = stc_dtype_bytes(j->table->type.dtype);
    bool whole = s.columns == s.table_stride;
    int64_t rows = whole ? 1 : s.size;
    size_t bytes = (size_t)((whole ? s.size : 1) * s.columns * size);
    for (int64_t row = 0; row < rows && from != s.table; row++) {
        int64_t at = row * s.table_stride * size;
        if (from)
            memcpy((char *)s.table + at, from + at, bytes);
        else
            memset((char *)s.table + at, 0, bytes);
    }
}

static void convert_rows(const job *j, int64_t rows, int64_t columns, stc_cpu_rows from,
                         stc_cpu_rows to) {
    if (columns == j->shape.inner)
        stc_cpu_convert(&j->alone, rows * columns, from.array, to.array);
    else
        stc_cpu_copy_rows(&j->alone, rows, columns, from, to);
}

// A 16-bit strip is widened in the workspace, its table first and then its terms.
static bool add_widened(const job *j, strip s, const char *start, float *workspace) {
    stc_cpu_format format = stc_array_at(j->table, 0).format;
    strip wide = s;
    wide.table = workspace;
    wide.terms = workspace + s.size * s.columns;
    wide.table_stride = wide.terms_stride = s.columns;
    stc_cpu_rows totals = {{STC_CPU_F32, wide.table}, s.columns, NULL};
    if (start)
        convert_rows(j, s.size, s.columns,
                     (stc_cpu_rows){{format, (void *)start}, s.table_stride, NULL}, totals);
    else
        memset(workspace, 0, (size_t)(s.size * s.columns) * sizeof(float));
    convert_rows(j, s.count, s.columns, (stc_cpu_rows){{format, s.terms}, s.terms_stride, NULL},
                 (stc_cpu_rows){{STC_CPU_F32, wide.terms}, s.columns, NULL});
    bool inside = j->kernel(wide);
    convert_rows(j, s.size, s.columns, totals,
                 (stc_cpu_rows){{format, s.table}, s.table_stride, NULL});
    return inside;
}

static void scatter_kernel(const void *context, stc_range range, float *workspace) {
    const job *j = context;
    bool narrow = stc_is_narrow(j->table);
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        strip s = strip_at(j, unit);
        const char *start = j->start ? strip_start(j, j->start, s.size, unit) : NULL;
        if (!narrow)
            start_table(j, s, start);
        if (!(narrow ? add_widened(j, s, start, workspace) : j->kernel(s)))
            atomic_store(j->failed, true);
    }
}

// `rows` is how many a strip's kernel passes over.
static stc_status share_strips(const stc_cpu *cpu, const stc_call *call, job j,
                               stc_cpu_kernel *kernel, int64_t rows) {
    atomic_bool failed = false;
    j.alone = (stc_cpu){.isa = cpu->isa};
    j.across = stc_divide_up(j.shape.inner, STRIP_COLUMNS);
    j.indices = &call->inputs[1];
    j.failed = &failed;
    if (stc_type_elements(call->outputs[0].type))
        stc_cpu_share(cpu, kernel, &j, j.shape.outer * j.across,
                      rows * stc_min(j.shape.inner, STRIP_COLUMNS), 1);
    return atomic_load(&failed) ? stc_gather_check_indices(call) : STC_OK;
}

static stc_status gather(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    strip_kernel *const *const by_size[] = {[1] = take_1, [2] = take_2, [4] = take_4, [8] = take_8};
    job j = {
        .shape = stc_gather_shape_of(call), .table = &call->inputs[0], .terms = &call->outputs[0]};
    j.kernel = by_size[stc_dtype_bytes(j.table->type.dtype)][call->inputs[1].type.dtype == STC_I64];
    return share_strips(cpu, call, j, gather_kernel, 4 * j.shape.count);
}

static stc_status scatter(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    strip_kernel *const *const by_dtype[] = {
        [STC_F32] = add_f32, [STC_F64] = add_f64, [STC_I32] = add_i32, [STC_I64] = add_i64};
    job j = {.shape = stc_gather_shape_of(call),
             .table = &call->outputs[0],
             .terms = stc_scatter_source(call),
             .start = launch->op == &stc_op_scatter_add ? &call->inputs[0] : NULL};
    j.kernel =
        by_dtype[stc_dtype_widened(j.table->type.dtype)][call->inputs[1].type.dtype == STC_I64];
    return share_strips(cpu, call, j, scatter_kernel, j.shape.size + 4 * j.shape.count);
}

static void plan_scatter(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    stc_gather_shape s = stc_gather_shape_of(&launch->call);
    if (stc_is_narrow(&launch->call.outputs[0]))
        choice->workspace_bytes =
            (s.size + s.count) * stc_min(s.inner, STRIP_COLUMNS) * (int64_t)sizeof(float);
}

const stc_binding stc_gather_bindings[] = {
    {.op = &stc_op_gather, .run = gather, .f32_input = -1},
    {.op = &stc_op_gather_gradient, .run = scatter, .plan = plan_scatter, .f32_input = -1},
    {.op = &stc_op_scatter_add, .run = scatter, .plan = plan_scatter, .f32_input = -1},
    {0},
};
