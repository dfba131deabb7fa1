// Taking and joining runs along one axis. Each is the other's gradient.
#ifndef STC_OPS_SLICE_H
#define STC_OPS_SLICE_H

#include <stagecoach/ext/op.h>

typedef struct stc_slice_attributes {
    int64_t first;
    int64_t count;
    int axis;
} stc_slice_attributes;

extern const stc_op stc_op_slice;       // (x) → y
extern const stc_op stc_op_concatenate; // (a, b) → y; attributes: the axis, as an int

// The entries before an axis, and the bytes of one entry along it.
void stc_split_at_axis(stc_type type, int axis, int64_t *out_outer, int64_t *out_inner_bytes);

// Copies `count` entries along `axis` between two tensors that agree on every other axis.
void stc_copy_along_axis(const stc_tensor *to, int64_t to_first, const stc_tensor *from,
                         int64_t from_first, int axis, int64_t count);

#endif
