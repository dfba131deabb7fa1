// Bindings of the ops that work element by element, or down columns.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/formula.h"
#include "graph/sum.h"
#include "ops/elementwise/elementwise.h"
#include "ops/ops.h"
#include "ops/storage/decode.h"

stc_cpu_activation stc_activation_kernel(const void *attributes) {
    static const stc_cpu_activation kernels[] = {
        [STC_RELU] = STC_CPU_RELU,           [STC_GELU] = STC_CPU_GELU,
        [STC_GELU_TANH] = STC_CPU_GELU_TANH, [STC_SILU] = STC_CPU_SILU,
        [STC_SIGMOID] = STC_CPU_SIGMOID,     [STC_TANH] = STC_CPU_TANH,
    };
    return kernels[*(const stc_activation *)attributes];
}

static int64_t elements(const stc_launch *launch, int input) {
    return stc_type_elements(launch->call.inputs[input].type);
}

// How many times `columns` goes into the first input.
static int64_t rows_of(const stc_launch *launch, int64_t columns) {
    return columns ? elements(launch, 0) / columns : 0;
}

static stc_status activate(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_activate(cpu, stc_activation_kernel(launch->call.attributes), elements(launch, 0),
                     stc_f32_input(launch, 0), stc_f32_output(launch, 0));
    return STC_OK;
}

static stc_status activate_gradient(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_activate_gradient(cpu, stc_activation_kernel(launch->call.attributes),
                              elements(launch, 0), stc_f32_input(launch, 0),
                              stc_f32_input(launch, 1), stc_f32_output(launch, 0));
    return STC_OK;
}

static stc_status swiglu(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_swiglu(cpu, elements(launch, 0), stc_f32_input(launch, 0), stc_f32_input(launch, 1),
                   stc_f32_output(launch, 0));
    return STC_OK;
}

static stc_status swiglu_gradient(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_swiglu_gradient(cpu, elements(launch, 0), stc_f32_input(launch, 0),
                            stc_f32_input(launch, 1), stc_f32_input(launch, 2),
                            stc_f32_output(launch, 0), stc_f32_output(launch, 1));
    return STC_OK;
}

static stc_status combine(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_operator op = launch->op == &stc_op_add ? STC_CPU_ADD : STC_CPU_MULTIPLY;
    int64_t columns = elements(launch, 1);
    stc_cpu_combine(cpu, op, rows_of(launch, columns), columns, stc_f32_input(launch, 0),
                    stc_f32_input(launch, 1), stc_f32_output(launch, 0));
    return STC_OK;
}

static bool computes_in_f32(const stc_isa *isa, const stc_launch *launch) {
    (void)isa;
    return stc_computes_in_f32(&launch->call);
}

static stc_status compute(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cpu_formula formula = {.formula = stc_formula_of(launch->op, call),
                               .strides = stc_call_strides(call),
                               .y = call->outputs[0]};
    for (int i = 0; i < call->input_count; i++)
        if (stc_call_has(call, i))
            formula.operands[i] = call->inputs[i];
    stc_cpu_compute(cpu, &formula);
    return STC_OK;
}

static stc_status cast(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    if (!stc_is_array(&call->outputs[0]))
        return launch->op->kernel(call);
    stc_cpu_convert(cpu, elements(launch, 0), stc_array_at(&call->inputs[0], 0),
                    stc_array_at(&call->outputs[0], 0));
    return STC_OK;
}

static stc_status decode(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_decode_attributes *attributes = launch->call.attributes;
    stc_cpu_array stored = {stc_cpu_format_of(attributes->format), launch->call.inputs[0].data};
    stc_cpu_convert(cpu, stc_type_elements(attributes->type), stored,
                    stc_array_at(&launch->call.outputs[0], 0));
    return STC_OK;
}

static stc_status accumulate(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_accumulate(cpu, elements(launch, 0), stc_array_at(&launch->call.inputs[1], 0),
                       stc_array_at(&launch->call.inputs[0], 0));
    return STC_OK;
}

static stc_status sum_rows(const stc_cpu *cpu, const stc_launch *launch) {
    int64_t columns = stc_type_elements(launch->call.outputs[0].type);
    const float *x = stc_f32_input(launch, 0);
    const float *addend = stc_addend(launch);
    if (columns != 1) {
        stc_cpu_sum_rows(cpu, rows_of(launch, columns), columns, x, addend,
                         stc_f32_output(launch, 0));
        return STC_OK;
    }
    // The sum of a whole tensor is too long a chain for f32.
    double sum = 0;
    for (int64_t i = 0, count = elements(launch, 0); i < count; i++)
        sum += x[i];
    *stc_f32_output(launch, 0) = addend ? *addend + (float)sum : (float)sum;
    return STC_OK;
}

static stc_status drop(const stc_cpu *cpu, const stc_launch *launch) {
    int64_t rows = elements(launch, 1);
    stc_cpu_dropout(cpu, rows, elements(launch, 0) / rows, launch->call.inputs[1].data,
                    *(const double *)launch->call.attributes, stc_f32_input(launch, 0),
                    stc_addend(launch), stc_f32_output(launch, 0));
    return STC_OK;
}

const stc_binding stc_pointwise_bindings[] = {
    {.op = &stc_op_activation, .run = activate, .elementwise = true},
    {.op = &stc_op_activation_gradient, .run = activate_gradient, .elementwise = true},
    {.op = &stc_op_swiglu, .run = swiglu, .elementwise = true},
    {.op = &stc_op_swiglu_gradient, .run = swiglu_gradient, .elementwise = true},
    {.op = &stc_op_add, .run = combine, .elementwise = true},
    {.op = &stc_op_multiply, .run = combine, .elementwise = true},
    {.op = &stc_op_scale, .run = combine},
    {.op = &stc_op_cast, .run = cast, .converts = true},
    {.op = &stc_op_cast, .run = compute, .f32_input = -1, .accepts = computes_in_f32}, // from u8
    {.op = &stc_op_elementwise, .run = compute, .f32_input = -1, .accepts = computes_in_f32},
    {.op = &stc_op_comparison, .run = compute, .f32_input = -1, .accepts = computes_in_f32},
    {.op = &stc_op_broadcast, .run = compute, .f32_input = -1, .accepts = computes_in_f32},
    {.op = &stc_op_decode, .run = decode, .f32_input = -1},
    {.op = &stc_op_accumulate, .run = accumulate, .converts = true},
    {.op = &stc_op_sum_rows, .run = sum_rows, .fusions = STC_ADDS},
    {.op = &stc_op_dropout, .run = drop, .fusions = STC_ADDS},
    {0},
};
