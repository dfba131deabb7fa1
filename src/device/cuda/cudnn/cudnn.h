// A device's use of cuDNN: its handle, and one plan for each shape.
//
// STAGECOACH_CUDNN=0 leaves it unused. With 1, it is an error if cuDNN is missing, if it refuses a
// plan that it is asked for, or if rows are too long for it.
#ifndef STC_DEVICE_CUDA_CUDNN_CUDNN_H
#define STC_DEVICE_CUDA_CUDNN_CUDNN_H

#include <stagecoach/status.h>

#include "device/cuda/cudnn/chunk.h"

typedef struct stc_cudnn stc_cudnn;

STC_MUST_USE stc_status stc_cudnn_load(const stc_cudnn_module **out_module);

// `gpu` is this thread's. Where cuDNN is not to be had, it gives one that has no plan for anything.
// Close it even after a failure.
STC_MUST_USE stc_status stc_cudnn_open(int gpu, stc_cudnn **out_cudnn);

// Accepts NULL. Unless the GPU is idle, what it may be running is left.
void stc_cudnn_close(stc_cudnn *cudnn, bool idle);

// Asks cuDNN for a plan, once for each shape. This thread must not be capturing.
STC_MUST_USE stc_status stc_cudnn_prepare(stc_cudnn *cudnn, const stc_cudnn_chunk *chunk,
                                          void *idle_stream);

// For a chunk that was prepared. Gives NULL if cuDNN has no plan for it.
void *stc_cudnn_find_plan(const stc_cudnn *cudnn, const stc_cudnn_chunk *chunk);

// As in stc_accelerator.
STC_MUST_USE stc_status stc_cudnn_check(stc_device *device, int capability,
                                        const stc_launch *launch);

STC_MUST_USE stc_status stc_cudnn_run(stc_cudnn *cudnn, void *plan, void *const *operands,
                                      void *workspace, void *stream);

#endif
