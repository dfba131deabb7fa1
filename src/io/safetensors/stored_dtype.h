// The dtypes and shapes in which tensors lie in files.
#ifndef STC_IO_SAFETENSORS_STORED_DTYPE_H
#define STC_IO_SAFETENSORS_STORED_DTYPE_H

#include <stagecoach/safetensors.h>

#include "device/cpu/kernels/kernels.h"

#include <jansson.h>

// By its stc_safetensors_dtype_name.
bool stc_find_stored_dtype(const char *name, stc_dtype *out_dtype);

// An array of sizes, or NULL if there is no memory.
json_t *stc_shape_as_json(stc_type type);

// False unless it is an array of sizes that make a valid type.
bool stc_parse_shape(const json_t *shape, stc_dtype dtype, stc_type *out_type);

// A dtype that f32 weights can be stored in.
typedef struct stc_stored_dtype {
    stc_dtype dtype;
    stc_cpu_format format;
    float overflow; // the least magnitude that rounds to infinity
} stc_stored_dtype;

// Each gives NULL for any but F32, F16 and BF16.
const stc_stored_dtype *stc_stored_dtype_named(const char *name);
const stc_stored_dtype *stc_stored_dtype_of(stc_dtype dtype);

// Converts on the caller's thread, to the nearest and with ties to even.
STC_MUST_USE stc_status stc_stored_convert(int64_t count, stc_cpu_array from, stc_cpu_array to);

#endif
