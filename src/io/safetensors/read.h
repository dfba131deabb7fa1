// Open safetensors files, as their headers describe them.
#ifndef STC_IO_SAFETENSORS_READ_H
#define STC_IO_SAFETENSORS_READ_H

#include <stagecoach/safetensors.h>

#include "base/file.h"
#include "base/heap.h"
#include "io/safetensors/stored_dtype.h"

typedef struct stc_stored_tensor {
    const char *name;
    const char *dtype_name;
    const stc_stored_dtype *dtype; // NULL for one that we cannot read, which matters only if used
    stc_type type;                 // once widened
    const stc_reader *reader;
    int64_t offset; // in that file
    bool used;
} stc_stored_tensor;

typedef struct stc_bound_tensor {
    const char *parameter;
    const stc_stored_tensor *tensor;
} stc_bound_tensor;

struct stc_safetensors {
    stc_heap heap;
    const char *path; // of the one file, or of the index
    stc_reader *readers;
    int reader_count;
    STC_LIST(stc_stored_tensor) tensors; // sorted by name

    STC_LIST(stc_bound_tensor) bound; // sorted by parameter
    STC_LIST(const char *) unused;
};

// NULL if there is none of that name.
stc_stored_tensor *stc_stored_tensor_find(const stc_safetensors *file, const char *name);

// Reads a range of a tensor whose dtype we know. Several threads may call it at once.
STC_MUST_USE stc_status stc_stored_tensor_read(const stc_stored_tensor *tensor, int64_t first,
                                               int64_t count, float *out_values);

#endif
