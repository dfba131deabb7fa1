// Bindings of the sliced matmul. No output depends on another's row or column, so only the inner
// slices matter here.
#include "device/cpu/binding.h"

#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/sliced_matmul.h"
#include "ops/sliced_matmul.h"

static stc_cpu_operand operand_of(const stc_tensor *x, bool transposes) {
    int64_t columns = stc_type_columns(x->type);
    return (stc_cpu_operand){stc_array_at(x, 0), transposes ? 1 : columns,
                             transposes ? columns : 1};
}

static stc_cpu_sliced_matmul matmul_of(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_sliced_matmul *slices = call->attributes;
    stc_matmul_sizes sizes = stc_sliced_matmul_sizes(call);
    stc_cpu_sliced_matmul matmul = {
        .m = sizes.rows,
        .n = sizes.columns,
        .k = sizes.inner,
        .slices = slices->inner_slices,
        .parts = slices->inner_parts,
        .a = operand_of(&call->inputs[0], slices->transposes_a),
        .b = operand_of(&call->inputs[1], slices->transposes_b),
        .addend = stc_addend(launch),
        .c = stc_array_at(&call->outputs[0], 0),
        .prepacked_b = launch->prepacked,
    };
    if (launch->weight_format)
        matmul.b.array.format = stc_cpu_format_of(launch->weight_format);
    return matmul;
}

static void plan(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    const stc_sliced_matmul *slices = launch->call.attributes;
    stc_cpu_sliced_matmul matmul = matmul_of(launch);
    choice->workspace_bytes = stc_cpu_sliced_matmul_workspace(isa, &matmul);
    if (matmul.slices > 1 || launch->fusion != STC_FUSE_NOTHING)
        return;
    choice->decodes_weight = true;
    bool thin = stc_cpu_is_thin(&(stc_cpu_matmul){.m = matmul.m, .a.column_stride = 1});
    if (slices->transposes_b && launch->call.inputs[1].type.axes == 2 && !thin &&
        matmul.b.array.format == STC_CPU_F32)
        choice->prepacked_input = 1;
}

static stc_status multiply(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_sliced_matmul matmul = matmul_of(launch);
    stc_cpu_multiply_sliced(cpu, &matmul);
    return STC_OK;
}

static bool fuses_exactly(const stc_isa *isa, const stc_launch *launch) {
    (void)isa;
    return launch->fusion == STC_FUSE_NOTHING || !stc_sliced_matmul_rounds(&launch->call);
}

static bool multiplies_bf16(const stc_isa *isa, const stc_launch *launch) {
    return launch->call.inputs[0].type.dtype == STC_BF16 && stc_cpu_multiplies_bf16(isa) &&
           fuses_exactly(isa, launch);
}

// The matmul widens b as it packs it.
static uint32_t second_input(const stc_launch *launch) {
    (void)launch;
    return 1U << 1;
}

#define SLICED .op = &stc_op_sliced_matmul, .run = multiply, .plan = plan, .fusions = STC_ADDS

const stc_binding stc_sliced_matmul_bindings[] = {
    {SLICED, .accepts = multiplies_bf16, .converts = true},
    {SLICED, .accepts = fuses_exactly, .narrow_inputs = second_input},
    {0},
};
