// A binding ties an op to the vector kernel that runs it.
#ifndef STC_DEVICE_CPU_BINDING_H
#define STC_DEVICE_CPU_BINDING_H

#include "device/cpu/kernels/kernels.h"
#include "device/device.h"

typedef struct stc_binding {
    const stc_op *op;
    stc_status (*run)(const stc_cpu *cpu, const stc_launch *launch);

    // Sets what the kernel needs beyond its operands. May be NULL.
    void (*plan)(const stc_isa *isa, const stc_launch *launch, stc_choice *choice);

    unsigned fusions; // a bit for each stc_fusion that it can do

    // The binding applies when this input is f32, or with -1 to any dtype. It also applies when the
    // input or the first output is 16-bit, by way of widen.h, unless its op updates an input.
    int f32_input;
    bool converts; // it takes 16-bit operands as they are, and is never widened

    // Each element of an output depends on that element of the inputs alone, if all are of one
    // size. It needs no workspace, and cannot fail.
    bool elementwise;

    // If it is not NULL, the binding applies only where this holds too.
    bool (*accepts)(const stc_isa *isa, const stc_launch *launch);

    // A bit for each input that it takes as it is, while the others are widened. May be NULL.
    uint32_t (*narrow_inputs)(const stc_launch *launch);
} stc_binding;

enum {
    STC_ACCUMULATES = 1U << STC_FUSE_ACCUMULATE,
    STC_ADDS = 1U << STC_FUSE_ADD | STC_ACCUMULATES,
    STC_ACTIVATES = 1U << STC_FUSE_ACTIVATION | 1U << STC_FUSE_ACTIVATION_GRADIENT,
};

// Each list ends with an entry that has no op.
extern const stc_binding stc_attention_bindings[];
extern const stc_binding stc_batched_matmul_bindings[];
extern const stc_binding stc_bf16_bindings[];
extern const stc_binding stc_channel_norm_bindings[];
extern const stc_binding stc_each_square_bindings[];
extern const stc_binding stc_embedding_bindings[];
extern const stc_binding stc_gather_bindings[];
extern const stc_binding stc_head_bindings[];
extern const stc_binding stc_layer_bindings[];
extern const stc_binding stc_permute_bindings[];
extern const stc_binding stc_piece_bindings[];
extern const stc_binding stc_pointwise_bindings[];
extern const stc_binding stc_reduction_bindings[];
extern const stc_binding stc_sliced_head_bindings[];
extern const stc_binding stc_sliced_matmul_bindings[];
extern const stc_binding stc_update_bindings[];
extern const stc_binding stc_window_bindings[];

static inline float *stc_f32_input(const stc_launch *launch, int input) {
    return stc_call_has(&launch->call, input) ? launch->call.inputs[input].data : NULL;
}

static inline float *stc_f32_output(const stc_launch *launch, int output) {
    return launch->call.outputs[output].data;
}

static inline bool stc_is_narrow(const stc_tensor *tensor) {
    return stc_dtype_widened(tensor->type.dtype) != tensor->type.dtype;
}

// Whether the kernels have a format for it.
static inline bool stc_is_array(const stc_tensor *tensor) {
    return stc_dtype_widened(tensor->type.dtype) == STC_F32;
}

// Such a tensor, from element `first` on.
static inline stc_cpu_array stc_array_at(const stc_tensor *tensor, int64_t first) {
    stc_dtype dtype = tensor->type.dtype;
    char *data = tensor->data;
    return (stc_cpu_array){
        .format = dtype == STC_BF16  ? STC_CPU_BF16
                  : dtype == STC_F16 ? STC_CPU_F16
                                     : STC_CPU_F32,
        .data = data ? data + first * stc_dtype_bytes(dtype) : NULL,
    };
}

static inline stc_cpu_format stc_cpu_format_of(stc_storage_format format) {
    static const stc_cpu_format formats[] = {
        [STC_STORAGE_DECLARED] = STC_CPU_F32, [STC_STORAGE_BF16] = STC_CPU_BF16,
        [STC_STORAGE_F16] = STC_CPU_F16,      [STC_STORAGE_NF4] = STC_CPU_NF4,
        [STC_STORAGE_INT8] = STC_CPU_INT8,
    };
    return formats[format];
}

static inline const float *stc_addend(const stc_launch *launch) {
    return launch->fusion == STC_FUSE_ACCUMULATE || launch->fusion == STC_FUSE_ADD ? launch->extra
                                                                                   : NULL;
}

// The kernels' name for the function in the attributes of an activation or of its gradient.
stc_cpu_activation stc_activation_kernel(const void *attributes);

// A weight (out, in) as the second operand of a matmul, which is the layout that is prepacked.
static inline stc_matrix stc_transposed(const stc_tensor *weight) {
    return (stc_matrix){weight->data, 1, weight->type.shape[1]};
}

#endif
