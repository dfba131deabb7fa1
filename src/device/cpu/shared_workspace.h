// Lays arrays out in a launch's shared workspace. Planning has no memory, and only counts bytes.
#ifndef STC_DEVICE_CPU_SHARED_WORKSPACE_H
#define STC_DEVICE_CPU_SHARED_WORKSPACE_H

#include "base/integer.h"
#include "base/memory.h"

typedef struct stc_shared_workspace {
    char *data;
    int64_t bytes; // taken so far
} stc_shared_workspace;

static inline void *stc_take_rows(stc_shared_workspace *workspace, int64_t rows,
                                  int64_t row_bytes) {
    int64_t offset = workspace->bytes;
    workspace->bytes =
        stc_size_add(offset, stc_round_up(stc_size_multiply(rows, row_bytes), STC_ALIGNMENT));
    return workspace->data ? workspace->data + offset : NULL;
}

// NULL unless they are needed.
static inline float *stc_take_floats(stc_shared_workspace *workspace, bool needed, int64_t rows,
                                     int64_t columns) {
    return needed ? stc_take_rows(workspace, rows, columns * (int64_t)sizeof(float)) : NULL;
}

#endif
