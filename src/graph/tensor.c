#include <stagecoach/tensor.h>

#include "base/integer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int64_t bytes;
    bool real;
} dtypes[] = {
    [STC_F32] = {"f32", 4, true},  [STC_F64] = {"f64", 8, true}, [STC_I32] = {"i32", 4, false},
    [STC_I64] = {"i64", 8, false}, [STC_U8] = {"u8", 1, false},  [STC_BF16] = {"bf16", 2, true},
    [STC_F16] = {"f16", 2, true},
};

static bool is_known(stc_dtype dtype) {
    return (unsigned)dtype < (unsigned)STC_COUNT(dtypes);
}

int64_t stc_dtype_bytes(stc_dtype dtype) {
    return is_known(dtype) ? dtypes[dtype].bytes : 0;
}

bool stc_dtype_is_real(stc_dtype dtype) {
    return is_known(dtype) && dtypes[dtype].real;
}

stc_dtype stc_dtype_widened(stc_dtype dtype) {
    return dtype == STC_BF16 || dtype == STC_F16 ? STC_F32 : dtype;
}

bool stc_type_is_valid(stc_type type) {
    if (!is_known(type.dtype) || type.axes < 0 || type.axes > STC_MAX_AXES)
        return false;
    // An empty axis counts as 1 here, so that no product of some of the axes overflows either.
    int64_t bytes = stc_dtype_bytes(type.dtype);
    for (int axis = 0; axis < type.axes; axis++) {
        if (type.shape[axis] < 0)
            return false;
        bytes = stc_size_multiply(bytes, stc_max(type.shape[axis], 1));
    }
    return bytes < INT64_C(1) << 48;
}

int64_t stc_type_columns(stc_type type) {
    return type.axes ? type.shape[type.axes - 1] : 1;
}

int64_t stc_type_rows(stc_type type) {
    int64_t rows = 1;
    for (int axis = 0; axis < type.axes - 1; axis++)
        rows *= type.shape[axis];
    return rows;
}

int64_t stc_type_elements(stc_type type) {
    return stc_type_rows(type) * stc_type_columns(type);
}

int64_t stc_type_bytes(stc_type type) {
    return stc_type_elements(type) * stc_dtype_bytes(type.dtype);
}

bool stc_type_equal(stc_type a, stc_type b) {
    if (a.dtype != b.dtype || a.axes != b.axes)
        return false;
    for (int axis = 0; axis < a.axes; axis++)
        if (a.shape[axis] != b.shape[axis])
            return false;
    return true;
}

// Errors describe bad types too, so this takes any.
stc_type_text stc_type_describe(stc_type type) {
    stc_type_text out;
    char *end = out.text + sizeof out.text;
    char *at = out.text;
    at +=
        snprintf(at, sizeof out.text, "%s[", is_known(type.dtype) ? dtypes[type.dtype].name : "?");
    for (int axis = 0; axis < type.axes && axis < STC_MAX_AXES; axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? ", " : "", type.shape[axis]);
    snprintf(at, (size_t)(end - at), "]");
    return out;
}

// A 16-bit real is a sign bit, an exponent and a fraction. Its two kinds differ only in where the
// last two meet.
enum { BF16_FRACTION_BITS = 7, F16_FRACTION_BITS = 10, SIGN_BIT = 0x8000 };

static int exponent_bias(int fraction_bits) {
    return (1 << (14 - fraction_bits)) - 1;
}

static double decode(uint16_t bits, int fraction_bits) {
    int bias = exponent_bias(fraction_bits);
    int exponent = (bits & ~SIGN_BIT) >> fraction_bits;
    int fraction = bits & ((1 << fraction_bits) - 1);
    double magnitude = fraction ? NAN : INFINITY;
    if (exponent == 0)
        magnitude = ldexp(fraction, 1 - bias - fraction_bits);
    else if (exponent <= 2 * bias)
        magnitude = ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
    return bits & SIGN_BIT ? -magnitude : magnitude;
}

// It works from the double's own bits, because going by way of a float would round twice.
static uint16_t encode(double value, int fraction_bits) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    int bias = exponent_bias(fraction_bits);
    int64_t sign = signbit(value) ? SIGN_BIT : 0;
    int64_t infinity = (int64_t)(2 * bias + 1) << fraction_bits;
    if (isnan(value))
        return (uint16_t)(sign | infinity | 1 << (fraction_bits - 1));

    const uint64_t leading_one = UINT64_C(1) << 52;
    uint64_t significand = bits % leading_one + leading_one;
    int64_t exponent = (int64_t)(bits >> 52 & 0x7ff) - 1023 + bias;
    int64_t dropped = stc_min(52 - fraction_bits + stc_max(1 - exponent, 0), 63);
    uint64_t nearly_half = (UINT64_C(1) << (dropped - 1)) - 1;
    uint64_t kept = (significand + nearly_half + (significand >> dropped & 1)) >> dropped;
    // The leading one, and any carry from rounding, add themselves to the exponent.
    int64_t magnitude = (stc_max(exponent - 1, 0) << fraction_bits) + (int64_t)kept;
    return (uint16_t)(sign | stc_min(magnitude, infinity));
}

double stc_tensor_get(const stc_tensor *tensor, int64_t index) {
    switch (tensor->type.dtype) {
    case STC_F32:
        return ((const float *)tensor->data)[index];
    case STC_F64:
        return ((const double *)tensor->data)[index];
    case STC_I32:
        return ((const int32_t *)tensor->data)[index];
    case STC_I64:
        return (double)((const int64_t *)tensor->data)[index];
    case STC_U8:
        return ((const uint8_t *)tensor->data)[index];
    case STC_BF16:
        return decode(((const uint16_t *)tensor->data)[index], BF16_FRACTION_BITS);
    case STC_F16:
        return decode(((const uint16_t *)tensor->data)[index], F16_FRACTION_BITS);
    }
    return 0;
}

void stc_tensor_set(const stc_tensor *tensor, int64_t index, double value) {
    switch (tensor->type.dtype) {
    case STC_F32:
        ((float *)tensor->data)[index] = (float)value;
        break;
    case STC_F64:
        ((double *)tensor->data)[index] = value;
        break;
    case STC_I32:
        ((int32_t *)tensor->data)[index] = (int32_t)(int64_t)value;
        break;
    case STC_I64:
        ((int64_t *)tensor->data)[index] = (int64_t)value;
        break;
    case STC_U8:
        ((uint8_t *)tensor->data)[index] = (uint8_t)(int64_t)value;
        break;
    case STC_BF16:
        ((uint16_t *)tensor->data)[index] = encode(value, BF16_FRACTION_BITS);
        break;
    case STC_F16:
        ((uint16_t *)tensor->data)[index] = encode(value, F16_FRACTION_BITS);
        break;
    }
}
