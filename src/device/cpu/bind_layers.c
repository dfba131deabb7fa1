// Bindings of the ops that a transformer's layers are made of.
#include "device/cpu/binding.h"

#include "ops/ops.h"

// ---- Matmuls ----

static bool has_out_in_weight(const stc_launch *launch) {
    return launch->op != &stc_op_linear_gradient &&
           *(const stc_weight_layout *)launch->call.attributes == STC_OUT_IN;
}

static stc_cpu_matmul matmul_of(const stc_launch *launch) {
    const stc_tensor *a = &launch->call.inputs[0];
    const stc_tensor *b = &launch->call.inputs[1];
    int64_t rows = stc_type_rows(a->type);
    int64_t columns = stc_type_columns(a->type);
    int64_t n = stc_type_columns(launch->call.outputs[0].type);
    stc_cpu_matmul matmul = {
        .m = rows,
        .n = n,
        .k = columns,
        .a = {a->data, columns, 1},
        .b = has_out_in_weight(launch) ? stc_transposed(b) : (stc_matrix){b->data, n, 1},
        .b_format = launch->weight_format ? stc_cpu_format_of(launch->weight_format)
                                          : stc_array_at(b, 0).format,
        .prepacked_b = launch->prepacked,
        .bias = stc_f32_input(launch, 2),
        .addend = launch->fusion == STC_FUSE_ACCUMULATE ? launch->extra : NULL,
        .c = stc_f32_output(launch, 0),
    };
    if (launch->op == &stc_op_linear_gradient) {
        matmul.m = columns;
        matmul.k = rows;
        matmul.a = (stc_matrix){a->data, 1, columns};
    }
    return matmul;
}

static void plan_matmul(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    stc_cpu_matmul matmul = matmul_of(launch);
    choice->workspace_bytes = stc_cpu_matmul_workspace(isa, matmul.m, matmul.n, matmul.k);
    // Packing the other layout is a plain copy, which costs little on the way.
    if (has_out_in_weight(launch) && !stc_cpu_is_thin(&matmul))
        choice->prepacked_input = 1;
    choice->decodes_weight = launch->op != &stc_op_linear_gradient;
}

// Widening the weight would cost more than a thin matmul does.
static uint32_t thin_weight(const stc_launch *launch) {
    stc_cpu_matmul matmul = matmul_of(launch);
    return stc_cpu_is_thin(&matmul) ? 1U << 1 : 0;
}

static stc_status multiply(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_matmul matmul = matmul_of(launch);
    matmul.operand = matmul.activated = launch->extra;
    if (launch->op == &stc_op_linear_add) {
        matmul.epilogue = STC_CPU_ADD_RESIDUAL;
        matmul.operand = stc_f32_input(launch, 3);
    } else if (launch->fusion == STC_FUSE_ADD) {
        matmul.epilogue = STC_CPU_ADD_RESIDUAL;
    } else if (STC_ACTIVATES >> launch->fusion & 1U) {
        matmul.epilogue =
            launch->fusion == STC_FUSE_ACTIVATION ? STC_CPU_ACTIVATE : STC_CPU_ACTIVATE_GRADIENT;
        matmul.activation = stc_activation_kernel(launch->fused_attributes);
    }
    stc_cpu_multiply(cpu, &matmul);
    return STC_OK;
}

// ---- Norms ----

// `x` is the input that holds x. In the gradient, the statistics and the gain follow it.
static stc_cpu_norm norm_of(const stc_launch *launch, int x) {
    const stc_norm_attributes *attributes = launch->call.attributes;
    return (stc_cpu_norm){
        .rows = stc_type_rows(launch->call.inputs[x].type),
        .columns = stc_type_columns(launch->call.inputs[x].type),
        .centered = attributes->centered,
        .epsilon = (float)attributes->epsilon,
        .x = stc_f32_input(launch, x),
        .statistics = x ? stc_f32_input(launch, 2) : stc_f32_output(launch, 1),
        .gain = stc_f32_input(launch, x ? 3 : 1),
        .bias = x ? NULL : stc_f32_input(launch, 2),
    };
}

static stc_status normalize(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_norm norm = norm_of(launch, 0);
    stc_cpu_normalize(cpu, &norm, stc_f32_output(launch, 0));
    return STC_OK;
}

static stc_status norm_gradient(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_norm norm = norm_of(launch, 1);
    stc_cpu_norm_sums sums = {
        .chunks = stc_norm_chunks_of(&launch->call),
        .gain = launch->call.output_count > 1 ? stc_f32_output(launch, 1) : NULL,
        .bias = launch->call.output_count > 2 ? stc_f32_output(launch, 2) : NULL,
    };
    stc_cpu_norm_gradient(cpu, &norm, stc_f32_input(launch, 0), stc_addend(launch),
                          stc_f32_output(launch, 0), sums);
    return STC_OK;
}

// ---- Rope ----

static stc_status rotate(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_rope_attributes *attributes = launch->call.attributes;
    const stc_tensor *inputs = launch->call.inputs;
    stc_cpu_rotate(cpu, &(stc_cpu_rope){
                            .tokens = stc_type_rows(inputs[0].type),
                            .heads = stc_type_columns(inputs[0].type) / attributes->head_size,
                            .head_size = attributes->head_size,
                            .positions = inputs[1].data,
                            .period = stc_type_elements(inputs[1].type),
                            .frequencies = attributes->frequencies,
                            .x = stc_f32_input(launch, 0),
                            .y = stc_f32_output(launch, 0),
                        });
    return STC_OK;
}

// ---- Cross-entropy ----

static stc_cpu_logits logits_of(const stc_launch *launch) {
    stc_type type = launch->call.inputs[0].type;
    return (stc_cpu_logits){
        .rows = stc_type_rows(type),
        .columns = stc_type_columns(type),
        .classes = *(const int64_t *)launch->call.attributes,
        .data = stc_f32_input(launch, 0),
    };
}

static stc_status cross_entropy(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_log_sum_exp(cpu, logits_of(launch), stc_f32_output(launch, 1));
    return stc_cross_entropy_finish(&launch->call);
}

// The kernel takes i32 targets, so they go through the workspace, where it needs none itself.
static void plan_targets(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    choice->workspace_bytes =
        stc_type_elements(launch->call.inputs[1].type) * (int64_t)sizeof(int32_t);
}

static stc_status cross_entropy_gradient(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_logits logits = logits_of(launch);
    int32_t *targets = launch->workspace;
    for (int64_t row = 0; row < logits.rows; row++)
        targets[row] = (int32_t)stc_tensor_get(&launch->call.inputs[1], row);
    stc_cpu_cross_entropy_gradient(cpu, logits, stc_f32_input(launch, 2), targets,
                                   *stc_f32_input(launch, 3), stc_f32_output(launch, 0));
    return STC_OK;
}

const stc_binding stc_layer_bindings[] = {
    {.op = &stc_op_linear,
     .run = multiply,
     .plan = plan_matmul,
     .fusions = STC_ADDS | STC_ACTIVATES,
     .narrow_inputs = thin_weight},
    {.op = &stc_op_linear_add, .run = multiply, .plan = plan_matmul, .narrow_inputs = thin_weight},
    {.op = &stc_op_linear_gradient,
     .run = multiply,
     .plan = plan_matmul,
     .fusions = STC_ACCUMULATES},
    {.op = &stc_op_norm, .run = normalize},
    {.op = &stc_op_norm_gradient, .run = norm_gradient, .fusions = STC_ADDS},
    {.op = &stc_op_rope, .run = rotate},
    {.op = &stc_op_cross_entropy, .run = cross_entropy},
    {.op = &stc_op_cross_entropy_gradient, .run = cross_entropy_gradient, .plan = plan_targets},
    {0},
};
