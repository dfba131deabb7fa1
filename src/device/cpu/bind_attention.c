// Bindings of attention and its gradients.
#include "device/cpu/binding.h"

#include "base/status.h"
#include "ops/ops.h"

// Widening a cache would cross all of it, for the sake of the part that is filled.
static uint32_t cached_sources(const stc_launch *launch) {
    return stc_call_has(&launch->call, STC_ATTENTION_SLOTS)
               ? 1U << STC_ATTENTION_KEY | 1U << STC_ATTENTION_VALUE
               : 0;
}

static stc_cpu_attention attention_sizes(const stc_launch *launch,
                                         const stc_attention_shape *shape) {
    const stc_attention_options *options = launch->call.attributes;
    return (stc_cpu_attention){
        .rows = shape->rows,
        .queries = shape->queries,
        .sources = shape->sources,
        .heads = options->heads,
        .key_heads = options->key_heads,
        .head_size = shape->head_size,
        .causal = options->causal,
        .scale = (float)options->scale,
        .dropout = options->dropout,
        .soft_cap = (float)options->soft_cap,
        .window = options->window,
        .query_stride = shape->query.stride,
        .key_stride = shape->key.stride,
    };
}

static void plan_attention(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    stc_attention_shape shape = stc_attention_shape_of(&launch->call);
    stc_cpu_attention attention = attention_sizes(launch, &shape);
    choice->workspace_bytes = stc_cpu_attention_workspace(isa, &attention);
}

static void *part_of(const stc_tensor *operands, stc_attention_part part) {
    return stc_array_at(&operands[part.operand], part.offset).data;
}

static void *operand_of(const stc_call *call, stc_attention_operand input) {
    return stc_call_has(call, (int)input) ? call->inputs[input].data : NULL;
}

static void set_bias(const stc_call *call, stc_cpu_attention *attention) {
    attention->score_bias = operand_of(call, STC_ATTENTION_SCORE_BIAS);
    attention->distance_bias = operand_of(call, STC_ATTENTION_DISTANCE_BIAS);
    if (attention->score_bias) {
        attention->bias_rows = call->inputs[STC_ATTENTION_SCORE_BIAS].type.shape[0];
        attention->bias_heads = call->inputs[STC_ATTENTION_SCORE_BIAS].type.shape[1];
    }
    if (attention->distance_bias)
        attention->bias_reach = call->inputs[STC_ATTENTION_DISTANCE_BIAS].type.shape[0] / 2;
}

static stc_cpu_attention attention_of(const stc_launch *launch, const stc_attention_shape *shape) {
    const stc_call *call = &launch->call;
    stc_cpu_attention attention = attention_sizes(launch, shape);
    attention.query = part_of(call->inputs, shape->query);
    attention.key = part_of(call->inputs, shape->key);
    attention.value = part_of(call->inputs, shape->value);
    attention.source_format = stc_array_at(&call->inputs[shape->key.operand], 0).format;
    attention.keys = operand_of(call, STC_ATTENTION_RANDOM_KEYS);
    attention.has_query_keys =
        attention.keys && call->inputs[STC_ATTENTION_RANDOM_KEYS].type.axes > 1;
    attention.lengths = operand_of(call, STC_ATTENTION_LENGTHS);
    attention.past = operand_of(call, STC_ATTENTION_PAST);
    attention.slots = operand_of(call, STC_ATTENTION_SLOTS);
    attention.positions = operand_of(call, STC_ATTENTION_POSITIONS);
    set_bias(call, &attention);
    const stc_tensor *results =
        launch->op == &stc_op_attention ? call->outputs : &call->inputs[STC_ATTENTION_OUTPUT];
    attention.output = results[0].data;
    attention.log_sum_exp = results[1].data;
    return attention;
}

static stc_status attend(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    STC_TRY(stc_attention_check_rows(call));
    stc_attention_shape shape = stc_attention_shape_of(call);
    stc_cpu_attention attention = attention_of(launch, &shape);
    const float *doutput = operand_of(call, STC_ATTENTION_DOUTPUT);
    if (launch->op == &stc_op_attention)
        stc_cpu_attend(cpu, &attention);
    else if (launch->op == &stc_op_attention_gradient)
        stc_cpu_attention_gradient(cpu, &attention, doutput, part_of(call->outputs, shape.query),
                                   part_of(call->outputs, shape.key),
                                   part_of(call->outputs, shape.value));
    else
        stc_cpu_attention_bias_gradient(cpu, &attention, doutput, stc_f32_output(launch, 0));
    return STC_OK;
}

const stc_binding stc_attention_bindings[] = {
    {.op = &stc_op_attention,
     .run = attend,
     .plan = plan_attention,
     .narrow_inputs = cached_sources},
    {.op = &stc_op_attention_gradient, .run = attend, .plan = plan_attention},
    {.op = &stc_op_attention_bias_gradient, .run = attend, .plan = plan_attention},
    {0},
};
