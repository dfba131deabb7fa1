// What a kernel's launcher needs of a GPU. Both C and CUDA include it.
#ifndef STC_DEVICE_CUDA_QUEUE_H
#define STC_DEVICE_CUDA_QUEUE_H

#include <stdint.h>

// A kernel that meets an index outside its table stores this, skips the element, and goes on. The
// host reads it when it next waits for the device. Any one of several faults may win.
typedef struct stc_cuda_fault {
    int32_t raised; // whoever changes it from 0 to 1 stores the rest
    int64_t index;
    int64_t limit;
    int64_t position; // of the index, in its tensor
} stc_cuda_fault;

typedef struct stc_cuda_queue {
    void *stream;          // a cudaStream_t
    stc_cuda_fault *fault; // in device memory
} stc_cuda_queue;

#endif
