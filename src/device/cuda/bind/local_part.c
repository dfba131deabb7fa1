// Bindings of the ops that depend on a rank's coordinates. Each rank has captures of its own, so a
// coordinate is a constant of the launch.
#include "device/cuda/bind/bind.h"

#include "ops/local_part.h"

static int32_t coordinate_on_axis(const stc_call *call) {
    return stc_coordinate_of(call, *(const stc_mesh_axis *)call->attributes);
}

static stc_status store_coordinate(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_fill(queue, 1, &(int32_t){coordinate_on_axis(&launch->call)},
                  stc_cuda_array_of(&launch->call.outputs[0]));
    return STC_OK;
}

static stc_status copy_part(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_part_attributes *attributes = call->attributes;
    const stc_tensor *x = &call->inputs[0], *y = &call->outputs[0];
    bool taking = launch->op == &stc_op_take_part;
    int64_t part_bytes = stc_type_bytes(taking ? y->type : x->type);
    if (!part_bytes)
        return STC_OK;
    int64_t bytes = part_bytes / attributes->outer, stride = attributes->parts * bytes;
    int64_t offset = stc_coordinate_of(call, attributes->axis) * bytes;
    stc_cuda_runs runs = {
        .counts = {attributes->outer, 1},
        .bytes = bytes,
        .to = (char *)y->data + (taking ? 0 : offset),
        .to_strides = {taking ? bytes : stride},
        .from = (const char *)x->data + (taking ? offset : 0),
        .from_strides = {taking ? stride : bytes},
    };
    if (!taking)
        stc_cuda_clear(queue, stc_type_bytes(y->type), y->data);
    stc_cuda_copy_runs(queue, &runs);
    return STC_OK;
}

static stc_status keep_on_first(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_tensor *x = &launch->call.inputs[0], *y = &launch->call.outputs[0];
    int64_t bytes = stc_type_bytes(y->type);
    if (coordinate_on_axis(&launch->call))
        stc_cuda_clear(queue, bytes, y->data);
    else if (y->data != x->data)
        stc_cuda_copy_runs(queue, &(stc_cuda_runs){{1, 1}, bytes, y->data, .from = x->data});
    return STC_OK;
}

const stc_cuda_binding stc_cuda_local_part_bindings[] = {
    {.op = &stc_op_coordinate, .run = store_coordinate},
    {.op = &stc_op_take_part, .run = copy_part},
    {.op = &stc_op_place_part, .run = copy_part},
    {.op = &stc_op_keep_on_first, .run = keep_on_first},
    {0},
};
