// Loads a vector of a weight that is quantized in blocks.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_QUANTIZED_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_QUANTIZED_H

#include "device/cpu/kernels/generic/vector.h"
#include "ops/storage/blocks.h"

static const float nf4_values[] = STC_NF4_VALUES;

INLINE bool is_quantized(stc_cpu_format format) {
    return format == STC_CPU_NF4 || format == STC_CPU_INT8;
}

INLINE vector look_up_nf4(words codes) {
#ifdef LOOK_UP
    return LOOK_UP(nf4_values, codes);
#else
    vector values = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = nf4_values[codes[lane]];
    return values;
#endif
}

// A little-endian word holds the codes of eight lanes, the first of each pair in the upper half of
// its byte.
INLINE vector load_nf4(const stc_nf4_block *block, uint64_t within) {
    uint32_t packed[2] = {0};
    memcpy(packed, block->codes + within / 2, LANES / 2);
    words none = {0}, lanes = lane_numbers();
    words own =
        (words)choose((mask)lanes < 8, (vector)(none + packed[0]), (vector)(none + packed[1]));
    return look_up_nf4(own >> (lanes % 8 ^ 1) * 4 & 0xf) * splat(block->absmax);
}

INLINE vector load_int8(const stc_int8_block *block, uint64_t within) {
    mask codes = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        codes[lane] = (int32_t)block->codes[within + (uint64_t)lane];
    return __builtin_convertvector(codes, vector) * splat(STC_INT8_STEP) * splat(block->absmax);
}

// `index` is a multiple of LANES.
INLINE vector load_in_block(stc_cpu_format format, const void *blocks, int64_t index) {
    uint64_t block = (uint64_t)index / STC_QUANTIZED_BLOCK;
    uint64_t within = (uint64_t)index % STC_QUANTIZED_BLOCK;
    return format == STC_CPU_NF4 ? load_nf4((const stc_nf4_block *)blocks + block, within)
                                 : load_int8((const stc_int8_block *)blocks + block, within);
}

__attribute__((noinline)) static vector
load_across_blocks(stc_cpu_format format, const void *blocks, int64_t index, int64_t count) {
    float both[2 * LANES];
    int64_t skipped = index % LANES;
    store(both, load_in_block(format, blocks, index - skipped));
    if (skipped + count > LANES)
        store(both + LANES, load_in_block(format, blocks, index - skipped + LANES));
    return load_before(both + skipped, 0, count);
}

// `count` elements from `index` on, where `count` is 1 to LANES.
INLINE vector load_quantized(stc_cpu_format format, const void *blocks, int64_t index,
                             int64_t count) {
    if (__builtin_expect(count == LANES && index % LANES == 0, 1))
        return load_in_block(format, blocks, index);
    return load_across_blocks(format, blocks, index, count);
}

#endif
