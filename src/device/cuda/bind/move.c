// Bindings of the ops that make, move and reduce pieces of tensors, in any dtype.
#include "device/cuda/bind/bind.h"

#include "graph/sum.h"
#include "ops/slice.h"

static stc_status fill(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_fill_attributes *attributes = launch->call.attributes;
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        uint16_t narrow;
    } element = {0};
    stc_tensor_set(&(stc_tensor){STC_SCALAR(attributes->type.dtype), &element}, 0,
                   attributes->number);
    stc_cuda_fill(queue, stc_type_elements(attributes->type), &element,
                  stc_cuda_array_of(&launch->call.outputs[0]));
    return STC_OK;
}

static stc_status count_up(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_tensor *y = &launch->call.outputs[0];
    stc_cuda_count_up(queue, stc_type_elements(y->type), y->data);
    return STC_OK;
}

// Copies `count` entries along `axis` between two tensors that agree on every other axis.
static void copy_along(const stc_cuda_queue *queue, const stc_tensor *to, int64_t to_first,
                       const stc_tensor *from, int64_t from_first, int axis, int64_t count) {
    int64_t outer = 0;
    int64_t inner = 0;
    stc_split_at_axis(to->type, axis, &outer, &inner);
    if (outer == 0 || count * inner == 0)
        return;
    stc_cuda_runs runs = {
        .counts = {outer, 1},
        .bytes = count * inner,
        .to = (char *)to->data + to_first * inner,
        .to_strides = {to->type.shape[axis] * inner},
        .from = (const char *)from->data + from_first * inner,
        .from_strides = {from->type.shape[axis] * inner},
    };
    stc_cuda_copy_runs(queue, &runs);
}

static stc_status slice(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_slice_attributes *taken = call->attributes;
    copy_along(queue, &call->outputs[0], 0, &call->inputs[0], taken->first, taken->axis,
               taken->count);
    return STC_OK;
}

static stc_status concatenate(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    int axis = *(const int *)call->attributes;
    int64_t first = 0;
    for (int i = 0; i < call->input_count; i++) {
        int64_t count = call->inputs[i].type.shape[axis];
        copy_along(queue, &call->outputs[0], first, &call->inputs[i], 0, axis, count);
        first += count;
    }
    return STC_OK;
}

static stc_status swap(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_swap_attributes *counts = call->attributes;
    int64_t bytes = stc_type_bytes(call->inputs[0].type) / (counts->a * counts->b);
    stc_cuda_runs runs = {
        .counts = {counts->a, counts->b},
        .bytes = bytes,
        .to = call->outputs[0].data,
        .to_strides = {bytes, counts->a * bytes},
        .from = call->inputs[0].data,
        .from_strides = {counts->b * bytes, bytes},
    };
    stc_cuda_copy_runs(queue, &runs);
    return STC_OK;
}

static bool plan_reduction(const stc_launch *launch, stc_choice *choice) {
    (void)choice;
    const stc_reduce_attributes *attributes = launch->call.attributes;
    return (launch->fusion == STC_FUSE_NOTHING || attributes->reduction == STC_SUM) &&
           attributes->tree <= STC_CUDA_LARGEST_TREE;
}

static stc_status reduce_pieces(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_reduce_attributes *attributes = call->attributes;
    int ranks = (int)stc_piece_count(call);
    bool has_own = stc_call_has(call, 1);
    stc_cuda_pieces pieces = {
        .reduction = attributes->reduction,
        .count = call->inputs[0].type.shape[1],
        .ranks = ranks,
        .tree = attributes->tree && attributes->reduction <= STC_MEAN ? attributes->tree : 1,
        .rank = has_own ? attributes->rank : ranks,
        .recv_buffer = stc_cuda_array_of(&call->inputs[0]),
        .own = has_own ? stc_cuda_from(&call->inputs[1], attributes->first) : NULL,
        .accumulates = launch->fusion == STC_FUSE_ACCUMULATE,
    };
    stc_cuda_reduce_pieces(queue, &pieces, stc_cuda_array_of(&call->outputs[0]));
    return STC_OK;
}

const stc_cuda_binding stc_cuda_move_bindings[] = {
    {.op = &stc_op_fill, .run = fill},
    {.op = &stc_op_range, .run = count_up},
    {.op = &stc_op_slice, .run = slice},
    {.op = &stc_op_concatenate, .run = concatenate},
    {.op = &stc_op_swap_blocks, .run = swap},
    {.op = &stc_op_reduce_pieces,
     .run = reduce_pieces,
     .plan = plan_reduction,
     .fusions = STC_CUDA_ACCUMULATES},
    {0},
};
