// What the bindings to our own kernels share.
#ifndef STC_DEVICE_CUDA_BIND_BIND_H
#define STC_DEVICE_CUDA_BIND_BIND_H

#include "device/cuda/binding.h"
#include "device/cuda/kernels/attention/attention.h"
#include "device/cuda/kernels/kernels.h"

enum {
    STC_CUDA_ACCUMULATES = 1U << STC_FUSE_ACCUMULATE,
    STC_CUDA_ADDS = 1U << STC_FUSE_ADD,
};

// Each list ends with an entry that has no op.
extern const stc_cuda_binding stc_cuda_attention_bindings[];
extern const stc_cuda_binding stc_cuda_image_bindings[];
extern const stc_cuda_binding stc_cuda_indexing_bindings[];
extern const stc_cuda_binding stc_cuda_layer_bindings[];
extern const stc_cuda_binding stc_cuda_local_part_bindings[];
extern const stc_cuda_binding stc_cuda_loss_bindings[];
extern const stc_cuda_binding stc_cuda_move_bindings[];
extern const stc_cuda_binding stc_cuda_pointwise_bindings[];
extern const stc_cuda_binding stc_cuda_reduction_bindings[];
extern const stc_cuda_binding stc_cuda_update_bindings[];

// The plan of a kernel that needs no workspace, and takes a first input in f32, bf16 or f16.
bool stc_cuda_takes_floats(const stc_launch *launch, stc_choice *choice);

// Where the first output goes, under a fusion that adds or under none.
stc_cuda_result stc_cuda_result_of(const stc_launch *launch);

// The operands of attention or of a gradient of it, and those that only the gradient has.
stc_cuda_attention stc_cuda_attention_of(const stc_launch *launch);
stc_cuda_attention_gradients stc_cuda_attention_gradients_of(const stc_launch *launch);

static inline stc_cuda_array stc_cuda_array_of(const stc_tensor *tensor) {
    return (stc_cuda_array){tensor->type.dtype, tensor->data};
}

// NULL if the input is absent.
static inline void *stc_cuda_input(const stc_launch *launch, int input) {
    return stc_call_has(&launch->call, input) ? launch->call.inputs[input].data : NULL;
}

static inline int64_t stc_cuda_elements(const stc_launch *launch, int input) {
    return stc_type_elements(launch->call.inputs[input].type);
}

// A tensor's memory from an element on. An empty tensor may have none.
static inline void *stc_cuda_from(const stc_tensor *tensor, int64_t first) {
    char *data = tensor->data;
    return data ? data + first * stc_dtype_bytes(tensor->type.dtype) : NULL;
}

#endif
