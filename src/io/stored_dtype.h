// The dtypes in which weights lie in files.
#ifndef STC_IO_STORED_DTYPE_H
#define STC_IO_STORED_DTYPE_H

#include <stagecoach/status.h>
#include <stagecoach/tensor.h>

#include "device/cpu/kernels/kernels.h"

typedef struct stc_stored_dtype {
    const char *name; // as a safetensors header spells it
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
