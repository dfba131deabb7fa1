// The blocks of the quantized formats, as the host and GPU kernels read them.
#ifndef STC_OPS_STORAGE_BLOCKS_H
#define STC_OPS_STORAGE_BLOCKS_H

#include "base/host_device.h"

#include <stdint.h>

enum { STC_QUANTIZED_BLOCK = 64 };

// Element 2i is the upper half of byte i, and is STC_NF4_VALUES[that] * absmax.
typedef struct stc_nf4_block {
    float absmax;
    uint8_t codes[STC_QUANTIZED_BLOCK / 2];
} stc_nf4_block;

typedef struct stc_int8_block {
    float absmax;
    int8_t codes[STC_QUANTIZED_BLOCK];
} stc_int8_block;

// From appendix E of "QLoRA: Efficient Finetuning of Quantized LLMs" (Dettmers et al., 2023).
#define STC_NF4_VALUES                                                                             \
    {                                                                                              \
        -1.0F, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F,                  \
            -0.28444138169288635F, -0.18477343022823334F, -0.09105003625154495F, 0.0F,             \
            0.07958029955625534F, 0.16093020141124725F, 0.24611230194568634F,                      \
            0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F, 0.7229568362236023F,  \
            1.0F                                                                                   \
    }

// The share comes first, since that of 127 is exactly 1. So the block's largest element comes back
// as it was, and the block encodes to the same bits again.
#define STC_INT8_STEP (1.0F / 127)

STC_HOST_DEVICE float stc_int8_value(int8_t code, float absmax) {
    return (float)code * STC_INT8_STEP * absmax;
}

#endif
