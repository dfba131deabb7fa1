#include "device/cuda/bind/bind.h"

const stc_cuda_binding *const stc_cuda_kernel_bindings[] = {
    stc_cuda_attention_bindings,
    stc_cuda_image_bindings,
    stc_cuda_layer_bindings,
    stc_cuda_loss_bindings,
    stc_cuda_move_bindings,
    stc_cuda_pointwise_bindings,
    stc_cuda_update_bindings,
    stc_cuda_local_part_bindings,
    stc_cuda_reduction_bindings,
    stc_cuda_indexing_bindings,
    NULL,
};

bool stc_cuda_takes_floats(const stc_launch *launch, stc_choice *choice) {
    (void)choice;
    return stc_dtype_widened(launch->call.inputs[0].type.dtype) == STC_F32;
}

stc_cuda_result stc_cuda_result_of(const stc_launch *launch) {
    return (stc_cuda_result){
        .array = stc_cuda_array_of(&launch->call.outputs[0]),
        .addend = launch->fusion == STC_FUSE_NOTHING ? NULL : launch->extra,
        .rounds_first = launch->fusion == STC_FUSE_ADD,
    };
}
