// Conversions between f32 and the 16-bit formats, or from quantized blocks, alone or onto a total.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_CONVERT_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_CONVERT_H

#include "device/cpu/kernels/generic/quantized.h"

#ifndef EXTEND_HALVES
#define EXTEND_HALVES(x) __builtin_convertvector(x, words)
#endif
#ifndef TRUNCATE_WORDS
#define TRUNCATE_WORDS(x) __builtin_convertvector(x, halves)
#endif

INLINE vector widen_bf16(halves x) {
    return (vector)((words)EXTEND_HALVES(x) << 16);
}

// Adding just under half a unit, and the last bit that is kept, rounds to the nearest even. That
// could carry a NaN over to infinity or zero, so a NaN gets its quiet bit instead.
INLINE halves narrow_bf16(vector x) {
    words bits = (words)x;
    words rounded = bits + 0x7fff + (bits >> 16 & 1);
    mask is_nan = (mask)(bits & 0x7fffffff) > 0x7f800000;
    words chosen = (words)choose(is_nan, (vector)(bits | 0x400000), (vector)rounded);
    return (halves)TRUNCATE_WORDS(chosen >> 16);
}

INLINE int64_t format_bytes(stc_cpu_format format) {
    return format == STC_CPU_F32 ? sizeof(float) : sizeof(uint16_t);
}

// `count` elements from `index` on, where `count` is at most LANES.
INLINE vector load_as(stc_cpu_format format, const void *array, int64_t index, int64_t count) {
    if (format == STC_CPU_F32)
        return load_before(array, index, index + count);
    halves x = {0};
    memcpy(&x, (const uint16_t *)array + index, (size_t)count * sizeof(uint16_t));
    return format == STC_CPU_BF16 ? widen_bf16(x) : widen_f16(x);
}

// The same, where the format may also be a quantized one.
INLINE vector load_stored(stc_cpu_format format, const void *array, int64_t index, int64_t count) {
    return is_quantized(format) ? load_quantized(format, array, index, count)
                                : load_as(format, array, index, count);
}

// Of so many elements. With blocks that is only near enough to prefetch by.
INLINE int64_t stored_bytes(stc_cpu_format format, int64_t count) {
    int64_t block = format == STC_CPU_NF4 ? sizeof(stc_nf4_block) : sizeof(stc_int8_block);
    return is_quantized(format) ? count * block / STC_QUANTIZED_BLOCK
                                : count * format_bytes(format);
}

INLINE void store_as(stc_cpu_format format, void *array, int64_t index, int64_t count, vector x) {
    if (format == STC_CPU_F32) {
        store_before(array, index, index + count, x);
        return;
    }
    halves narrow = format == STC_CPU_BF16 ? narrow_bf16(x) : narrow_f16(x);
    memcpy((uint16_t *)array + index, &narrow, (size_t)count * sizeof(uint16_t));
}

INLINE void convert_vector(stc_convert_args args, int64_t index, int64_t count) {
    vector x = load_stored(args.x.format, args.x.data, index, count);
    if (args.accumulating)
        x = load_as(args.y.format, args.y.data, index, count) + x;
    store_as(args.y.format, args.y.data, index, count, x);
}

// The formats come again as constants, so that each pair of them gets a loop with no branches.
INLINE void convert_range(stc_convert_args args, stc_range range, stc_cpu_format from,
                          stc_cpu_format to) {
    args.x.format = from;
    args.y.format = to;
    int64_t index = range.begin;
    for (; index + LANES <= range.end; index += LANES)
        convert_vector(args, index, LANES);
    if (index < range.end)
        convert_vector(args, index, range.end - index);
}

INLINE void convert_from(stc_cpu_format from, const stc_convert_args *args, stc_range range) {
    if (args->y.format == STC_CPU_F32)
        convert_range(*args, range, from, STC_CPU_F32);
    else if (args->y.format == STC_CPU_BF16)
        convert_range(*args, range, from, STC_CPU_BF16);
    else
        convert_range(*args, range, from, STC_CPU_F16);
}

// Calls an INLINE function with the format as a constant, and so gives each format its own loops.
#define WITH_FORMAT(format, function, ...)                                                         \
    ((format) == STC_CPU_F32    ? function(STC_CPU_F32, __VA_ARGS__)                               \
     : (format) == STC_CPU_BF16 ? function(STC_CPU_BF16, __VA_ARGS__)                              \
     : (format) == STC_CPU_F16  ? function(STC_CPU_F16, __VA_ARGS__)                               \
     : (format) == STC_CPU_NF4  ? function(STC_CPU_NF4, __VA_ARGS__)                               \
                                : function(STC_CPU_INT8, __VA_ARGS__))

static void convert_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_convert_args *args = context;
    WITH_FORMAT(args->x.format, convert_from, args, range);
}

#endif
