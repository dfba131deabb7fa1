// A tensor whose elements the graph holds.
#ifndef STC_OPS_INDEXING_CONSTANT_H
#define STC_OPS_INDEXING_CONSTANT_H

#include <stagecoach/ext/op.h>

// The data is in the graph's heap. So another graph must not copy the node, but call stc_constant.
typedef struct stc_constant_attributes {
    uint64_t digest; // of the data, for the ranks to compare
    stc_tensor tensor;
} stc_constant_attributes;

extern const stc_op stc_op_constant; // () → y

static inline const stc_tensor *stc_constant_tensor(const void *attributes) {
    return &((const stc_constant_attributes *)attributes)->tensor;
}

#endif
