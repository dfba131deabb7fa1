// The binding of the batched matmul. Workers take whole matrices, unless those are few and large.
// An output is one chain through its terms and through k, so that choice changes no bit.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/isa.h"
#include "ops/batched_matmul.h"

#include <string.h>

enum {
    MULTIPLY_ADDS_PER_ELEMENT = 16, // of a pass over memory that takes as long
    LARGE_MATMUL = 1 << 22,         // multiply-adds, which the workers share well
    MATRICES_PER_WORKER = 8,        // with so many, an uneven share costs little
};

typedef struct job {
    const stc_cpu *cpu;
    const stc_launch *launch;
    stc_matmul_batch batch;
} job;

static bool is_bf16(const stc_launch *launch) {
    return launch->call.inputs[0].type.dtype == STC_BF16;
}

static void multiply_term(const stc_cpu *cpu, const job *j, stc_offsets at, bool continues) {
    const stc_matmul_batch *s = &j->batch;
    const stc_call *call = &j->launch->call;
    const void *a = stc_array_at(&call->inputs[0], at.a).data;
    const void *b = stc_array_at(&call->inputs[1], at.b).data;
    stc_cpu_array c = stc_array_at(&call->outputs[0], at.y);
    int64_t a_rows = s->transposes_a ? 1 : s->k, a_columns = s->transposes_a ? s->m : 1;
    int64_t b_rows = s->transposes_b ? 1 : s->n, b_columns = s->transposes_b ? s->k : 1;
    if (is_bf16(j->launch))
        stc_cpu_multiply_bf16(cpu, &(stc_cpu_bf16_matmul){.m = s->m,
                                                          .n = s->n,
                                                          .k = s->k,
                                                          .a = {a, a_rows, a_columns},
                                                          .b = {b, b_rows, b_columns},
                                                          .c = c,
                                                          .accumulates = continues});
    else
        stc_cpu_multiply(cpu, &(stc_cpu_matmul){.m = s->m,
                                                .n = s->n,
                                                .k = s->k,
                                                .a = {a, a_rows, a_columns},
                                                .b = {b, b_rows, b_columns},
                                                .addend = continues ? c.data : NULL,
                                                .c = c.data});
}

static void multiply_results(const stc_cpu *cpu, const job *j, stc_range results) {
    bool accumulates = j->launch->fusion == STC_FUSE_ACCUMULATE;
    int64_t terms = stc_nest_turns(&j->batch.terms);
    for (int64_t result = results.begin; result < results.end; result++) {
        stc_offsets matrix = stc_nest_at(&j->batch.results, result);
        for (int64_t term = 0; term < terms; term++) {
            stc_offsets at = stc_nest_at(&j->batch.terms, term);
            multiply_term(cpu, j, (stc_offsets){matrix.a + at.a, matrix.b + at.b, matrix.y},
                          accumulates || term > 0);
        }
    }
}

static void results_kernel(const void *context, stc_range range, float *workspace) {
    const job *j = context;
    const stc_cpu alone = {j->cpu->isa, NULL, (char *)workspace, j->cpu->workspace_bytes};
    multiply_results(&alone, j, range);
}

static stc_status multiply(const stc_cpu *cpu, const stc_launch *launch) {
    const job j = {cpu, launch, stc_matmul_batch_of(&launch->call)};
    const stc_tensor *y = &launch->call.outputs[0];
    if (!stc_type_elements(y->type))
        return STC_OK;
    if (!j.batch.k) {
        if (launch->fusion == STC_FUSE_NOTHING)
            memset(y->data, 0, (size_t)stc_type_bytes(y->type));
        return STC_OK;
    }
    int64_t m = j.batch.m, n = j.batch.n, k = j.batch.k, results = stc_nest_turns(&j.batch.results);
    int64_t work = m * n * k / MULTIPLY_ADDS_PER_ELEMENT + (m + n) * k + m * n;
    if (results == 1 || (m * n * k >= LARGE_MATMUL && cpu->pool &&
                         results < (int64_t)MATRICES_PER_WORKER * stc_pool_workers(cpu->pool)))
        multiply_results(cpu, &j, (stc_range){0, results});
    else
        stc_cpu_share(cpu, results_kernel, &j, results, work * stc_nest_turns(&j.batch.terms), 1);
    return STC_OK;
}

static void plan(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    stc_matmul_batch s = stc_matmul_batch_of(&launch->call);
    stc_cpu_format c_format = stc_array_at(&launch->call.outputs[0], 0).format;
    choice->workspace_bytes = is_bf16(launch)
                                  ? stc_cpu_bf16_matmul_workspace(s.m, s.n, s.k, c_format)
                                  : stc_cpu_matmul_workspace(isa, s.m, s.n, s.k);
}

// A bf16 result would be rounded after each of its terms.
static bool multiplies_bf16(const stc_isa *isa, const stc_launch *launch) {
    return is_bf16(launch) && stc_cpu_multiplies_bf16(isa) &&
           (!stc_is_narrow(&launch->call.outputs[0]) ||
            !stc_matmul_batch_of(&launch->call).terms.depth);
}

#define BATCHED                                                                                    \
    .op = &stc_op_batched_matmul, .run = multiply, .plan = plan, .fusions = STC_ACCUMULATES

const stc_binding stc_batched_matmul_bindings[] = {
    {BATCHED, .accepts = multiplies_bf16, .converts = true},
    {BATCHED},
    {0},
};
