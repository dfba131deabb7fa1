// NVIDIA GPUs. Every build has these calls, and one without CUDA, or on a machine with no driver,
// says so in their errors. GPUs are numbered as CUDA numbers those that the process may see.
#ifndef STAGECOACH_GPU_H
#define STAGECOACH_GPU_H

#include <stagecoach/status.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_device_kind { STC_CPU, STC_CUDA } stc_device_kind;

// What a rank computes on: its memory, and its streams.
typedef struct stc_device stc_device;

typedef struct stc_gpu {
    char name[128];
    char bus_id[32];
    int capability; // 90 for sm_90
    int64_t memory_bytes;
} stc_gpu;

// At least 1, or STC_INVALID with the reason why there is none.
STC_MUST_USE stc_status stc_gpu_count(int *out_count);

// STC_CUDA if there is a GPU to use, and otherwise STC_CPU.
stc_device_kind stc_default_device(void);

STC_MUST_USE stc_status stc_gpu_describe(int gpu, stc_gpu *out_gpu);

// The cudaStream_t on which a device computes, for kernels and transports of your own.
void *stc_cuda_stream(stc_device *device);

STC_END_DECLARATIONS

#endif
