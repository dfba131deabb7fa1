// Gathering and scattering along an axis. Along all other axes, the operands of these ops have the
// same sizes, and a source or a dy has the shape of the indices.
#ifndef STC_OPS_INDEXING_GATHER_H
#define STC_OPS_INDEXING_GATHER_H

#include <stagecoach/ext/op.h>

// The attributes of all three.
typedef struct stc_gather_attributes {
    int64_t axis;
    int64_t size; // of x along it, which the indices must be below
} stc_gather_attributes;

extern const stc_op stc_op_gather;          // (x, indices) → y
extern const stc_op stc_op_gather_gradient; // (dy, indices) → dx, a scatter onto zeros
extern const stc_op stc_op_scatter_add;     // (x, indices, source) → y

// x is (outer, size, inner), and the indices (outer, count, inner).
typedef struct stc_gather_shape {
    int64_t outer, size, count, inner;
} stc_gather_shape;

stc_gather_shape stc_gather_shape_of(const stc_call *call);

// The terms of either scatter.
static inline const stc_tensor *stc_scatter_source(const stc_call *call) {
    return &call->inputs[call->input_count == 3 ? 2 : 0];
}

// Fails at the first of a call's indices, in host memory, that is out of range.
STC_MUST_USE stc_status stc_gather_check_indices(const stc_call *call);

#endif
