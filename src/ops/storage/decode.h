// Decoding a weight from its storage format, as an op.
#ifndef STC_OPS_STORAGE_DECODE_H
#define STC_OPS_STORAGE_DECODE_H

#include <stagecoach/ext/op.h>
#include <stagecoach/storage.h>

typedef struct stc_decode_attributes {
    stc_storage_format format;
    stc_type type; // of the weight, in f32, bf16 or f16
} stc_decode_attributes;

// (stored) → weight. Each element is decoded to f32, and then rounded. It has no gradient.
extern const stc_op stc_op_decode;

// The tensor that holds a weight of this shape. A quantized one is its blocks' bytes.
stc_type stc_stored_type(stc_storage_format format, stc_type weight);

// `stored` is an input of the graph. The weight is never kept: each op that reads it, in forward or
// in backward, has it decoded just before.
stc_value stc_decode_weight(stc_graph *graph, stc_value stored, stc_storage_format format,
                            stc_type weight);

// What a weight is decoded from. Any other value gives itself.
stc_value stc_undecoded(const stc_graph *graph, stc_value weight);

#endif
