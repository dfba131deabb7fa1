// Bindings of the matmuls over bf16 operands, on processors that need not widen them.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/bf16/matmul.h"
#include "ops/ops.h"

static bool accepts(const stc_isa *isa, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    for (int i = 0; i < call->input_count; i++)
        if (stc_call_has(call, i) && call->inputs[i].type.dtype != STC_BF16)
            return false;
    stc_dtype result = call->outputs[0].type.dtype;
    return (result == STC_BF16 || result == STC_F32) && stc_cpu_multiplies_bf16(isa);
}

static const uint16_t *optional_input(const stc_call *call, int input) {
    return stc_call_has(call, input) ? call->inputs[input].data : NULL;
}

static stc_cpu_bf16_matmul matmul_of(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const uint16_t *a = call->inputs[0].data, *b = call->inputs[1].data;
    int64_t rows = stc_type_rows(call->inputs[0].type);
    int64_t columns = stc_type_columns(call->inputs[0].type);
    int64_t n = stc_type_columns(call->outputs[0].type);
    stc_cpu_bf16_matmul matmul = {
        .m = rows,
        .n = n,
        .k = columns,
        .a = {a, columns, 1},
        .b = {b, n, 1},
        .bias = optional_input(call, 2),
        .residual = optional_input(call, 3),
        .c = stc_array_at(&call->outputs[0], 0),
        .accumulates = launch->fusion == STC_FUSE_ACCUMULATE,
    };
    if (launch->fusion == STC_FUSE_ADD) {
        matmul.residual = launch->extra;
        matmul.rounds_twice = true;
    }
    if (launch->op == &stc_op_linear_gradient) {
        matmul.m = columns;
        matmul.k = rows;
        matmul.a = (stc_bf16_matrix){a, 1, columns};
    } else if (*(const stc_weight_layout *)call->attributes == STC_OUT_IN) {
        matmul.b = (stc_bf16_matrix){b, 1, columns};
    }
    return matmul;
}

static void plan(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    stc_cpu_bf16_matmul matmul = matmul_of(launch);
    choice->workspace_bytes =
        stc_cpu_bf16_matmul_workspace(matmul.m, matmul.n, matmul.k, matmul.c.format);
}

static stc_status multiply(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_bf16_matmul matmul = matmul_of(launch);
    stc_cpu_multiply_bf16(cpu, &matmul);
    return STC_OK;
}

#define MATMUL .accepts = accepts, .run = multiply, .plan = plan, .converts = true

const stc_binding stc_bf16_bindings[] = {
    {.op = &stc_op_linear, MATMUL, .fusions = STC_ADDS},
    {.op = &stc_op_linear_add, MATMUL},
    {.op = &stc_op_linear_gradient, MATMUL, .fusions = STC_ACCUMULATES},
    {0},
};
