// Bindings of tables, norms and RoPE.
#include "device/cuda/bind/bind.h"

#include "graph/rank_context.h"

// ---- Tables ----

static stc_cuda_lookup lookup_of(const stc_launch *launch, const stc_tensor *table) {
    return (stc_cuda_lookup){
        .count = stc_cuda_elements(launch, 1),
        .height = stc_type_rows(table->type),
        .width = stc_type_columns(table->type),
        .indices = stc_cuda_array_of(&launch->call.inputs[1]),
    };
}

static stc_cuda_lookup embedding_of(const stc_launch *launch, const stc_tensor *table) {
    const stc_embedding_attributes *attributes = launch->call.attributes;
    stc_cuda_lookup lookup = lookup_of(launch, table);
    if (attributes->vocabulary) {
        lookup.vocabulary = attributes->vocabulary;
        lookup.first = stc_coordinate_of(&launch->call, STC_AXIS_TP) * lookup.height;
    }
    return lookup;
}

static stc_status look_up(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_tensor *table = &launch->call.inputs[0];
    stc_cuda_lookup lookup = embedding_of(launch, table);
    stc_cuda_look_up(queue, &lookup, stc_cuda_array_of(table), launch->call.outputs[0].data);
    return STC_OK;
}

static stc_status store_rows(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_tensor *table = &launch->call.inputs[0];
    stc_cuda_lookup lookup = lookup_of(launch, table);
    stc_cuda_store_rows(queue, &lookup, stc_cuda_array_of(table), stc_cuda_input(launch, 2));
    return STC_OK;
}

static bool plan_scatter(const stc_launch *launch, stc_choice *choice) {
    stc_cuda_lookup lookup = embedding_of(launch, &launch->call.outputs[0]);
    choice->shared_bytes = stc_cuda_scatter_workspace(&lookup);
    return stc_cuda_takes_floats(launch, choice) && lookup.count < UINT32_MAX &&
           stc_cuda_whole_height(&lookup) < UINT32_MAX;
}

// Fused with its accumulator, it touches only the rows that were looked up.
static stc_status scatter(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_embedding_attributes *attributes = launch->call.attributes;
    const stc_tensor *dtable = &launch->call.outputs[0];
    stc_cuda_lookup lookup = embedding_of(launch, dtable);
    if (launch->fusion != STC_FUSE_ACCUMULATE)
        stc_cuda_fill(queue, stc_type_elements(dtable->type), &(float){0},
                      stc_cuda_array_of(dtable));
    stc_cuda_scatter(queue, &lookup, attributes->padding,
                     stc_cuda_array_of(&launch->call.inputs[0]), stc_cuda_array_of(dtable),
                     launch->shared);
    return STC_OK;
}

// ---- Norms ----

// `x` is the input that holds x. In the gradient, the statistics and the gain follow it.
static stc_cuda_norm norm_of(const stc_launch *launch, int x) {
    const stc_call *call = &launch->call;
    const stc_norm_attributes *attributes = call->attributes;
    return (stc_cuda_norm){
        .rows = stc_type_rows(call->inputs[x].type),
        .columns = stc_type_columns(call->inputs[x].type),
        .centered = attributes->centered,
        .epsilon = (float)attributes->epsilon,
        .x = stc_cuda_array_of(&call->inputs[x]),
        .gain = stc_cuda_input(launch, x ? 3 : 1),
        .bias = x ? NULL : stc_cuda_input(launch, 2),
        .statistics = x ? call->inputs[2].data : call->outputs[1].data,
    };
}

static stc_status normalize(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_norm norm = norm_of(launch, 0);
    stc_cuda_normalize(queue, &norm, launch->call.outputs[0].data);
    return STC_OK;
}

static stc_status norm_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_norm norm = norm_of(launch, 1);
    stc_cuda_norm_gradients gradients = {
        .dy = stc_cuda_input(launch, 0),
        .addend = stc_cuda_result_of(launch).addend,
        .dx = call->outputs[0].data,
        .chunks = stc_norm_chunks_of(call),
        .gain_sums = call->output_count > 1 ? call->outputs[1].data : NULL,
        .bias_sums = call->output_count > 2 ? call->outputs[2].data : NULL,
    };
    stc_cuda_norm_gradient(queue, &norm, &gradients);
    return STC_OK;
}

// ---- RoPE ----

static stc_status rotate(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_tensor *x = &call->inputs[0];
    stc_cuda_rotate(queue, call->attributes, stc_type_rows(x->type), stc_type_columns(x->type),
                    call->inputs[1].data, stc_cuda_elements(launch, 1), stc_cuda_array_of(x),
                    call->outputs[0].data);
    return STC_OK;
}

const stc_cuda_binding stc_cuda_layer_bindings[] = {
    {.op = &stc_op_embedding, .run = look_up},
    {.op = &stc_op_store_rows, .run = store_rows},
    {.op = &stc_op_embedding_gradient,
     .run = scatter,
     .plan = plan_scatter,
     .fusions = STC_CUDA_ACCUMULATES},
    {.op = &stc_op_norm, .run = normalize, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_norm_gradient,
     .run = norm_gradient,
     .plan = stc_cuda_takes_floats,
     .fusions = STC_CUDA_ADDS},
    {.op = &stc_op_rope, .run = rotate, .plan = stc_cuda_takes_floats},
    {0},
};
