// What a kernel's launcher needs of a GPU. Both C and CUDA include it.
#ifndef STC_DEVICE_CUDA_QUEUE_H
#define STC_DEVICE_CUDA_QUEUE_H

#include <stdint.h>

typedef enum stc_cuda_fault_kind {
    STC_CUDA_BAD_INDEX,         // it is outside its table
    STC_CUDA_BAD_POSITION,      // the index is a token's position in its document
    STC_CUDA_LONG_DOCUMENT,     // the position is its first token's
    STC_CUDA_TOO_MANY_DOCUMENTS // the index is their count
} stc_cuda_fault_kind;

// A kernel that meets a bad number in a tensor stores this, skips the element, and goes on. The
// host reads it when it next waits for the device. Any one of several faults may win.
typedef struct stc_cuda_fault {
    int32_t raised; // whoever changes it from 0 to 1 stores the rest
    stc_cuda_fault_kind kind;
    int64_t index;
    int64_t limit;
    int64_t position; // of the index, in its tensor or its row
    int64_t row;      // for documents
} stc_cuda_fault;

typedef struct stc_cuda_queue {
    void *stream;          // a cudaStream_t
    stc_cuda_fault *fault; // in device memory
} stc_cuda_queue;

#endif
