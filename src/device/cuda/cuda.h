// The CUDA back end. docs/reference/gpus.md says how it works.
#ifndef STC_DEVICE_CUDA_CUDA_H
#define STC_DEVICE_CUDA_CUDA_H

#include "device/device.h"

// Fails as stc_gpu_count does where there is no GPU to use.
STC_MUST_USE stc_status stc_cuda_backend(const stc_backend **out_backend);

#endif
