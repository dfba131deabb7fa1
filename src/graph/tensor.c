#include <stagecoach/tensor.h>

#include "base/integer.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    int64_t bytes;
    bool real;
} dtypes[] = {
    [STC_F32] = {"f32", 4, true},  [STC_F64] = {"f64", 8, true}, [STC_I32] = {"i32", 4, false},
    [STC_I64] = {"i64", 8, false}, [STC_U8] = {"u8", 1, false},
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
        ((int32_t *)tensor->data)[index] = (int32_t)value;
        break;
    case STC_I64:
        ((int64_t *)tensor->data)[index] = (int64_t)value;
        break;
    case STC_U8:
        ((uint8_t *)tensor->data)[index] = (uint8_t)value;
        break;
    }
}
