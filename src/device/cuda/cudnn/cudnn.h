// A device's use of cuDNN: its handle, and one plan for each shape.
//
// STAGECOACH_CUDNN=0 leaves it unused. With 1, what would fall back on our own kernels is an error.
#ifndef STC_DEVICE_CUDA_CUDNN_CUDNN_H
#define STC_DEVICE_CUDA_CUDNN_CUDNN_H

#include <stagecoach/status.h>

#include "device/cuda/cudnn/module.h"

typedef struct stc_cudnn stc_cudnn;

STC_MUST_USE stc_status stc_cudnn_load(const stc_cudnn_module **out_module);

// On this thread's GPU. It gives NULL where cuDNN is not to be had.
STC_MUST_USE stc_status stc_cudnn_open(stc_cudnn **out_cudnn);

// Accepts NULL. Unless the GPU is idle, what it may be running is left.
void stc_cudnn_close(stc_cudnn *cudnn, bool idle);

// What is set aside for a shape. Planning has no GPU to ask, so this is a bound of our own.
int64_t stc_cudnn_workspace_bytes(const stc_cudnn_shape *shape);

// Asks cuDNN for a plan, once for each shape. This thread must not be capturing.
STC_MUST_USE stc_status stc_cudnn_prepare(stc_cudnn *cudnn, const stc_cudnn_shape *shape,
                                          void *idle_stream);

// For a shape that was prepared. Gives NULL if cuDNN has no plan for it.
void *stc_cudnn_find_plan(const stc_cudnn *cudnn, const stc_cudnn_shape *shape);

STC_MUST_USE stc_status stc_cudnn_run(stc_cudnn *cudnn, void *plan, void *const *operands,
                                      void *workspace, void *stream);

#endif
