// What a test controls and sees of the stand-ins for the CUDA runtime and cuBLASLt.
//
// They defer each stream's work until the host asks for it, and then interleave the streams from a
// seed. A broken rule is a *violation*: it is printed, all queued work is dropped, and every later
// call fails with its text. One is a race, two accesses to the same bytes that no event orders,
// which is found whatever the seed. Host code that touches device memory dies of SIGSEGV.
//
// Of NVIDIA's own code, the tests see only that the runtime reports a missing driver, that cuBLASLt
// has our functions, that cuDNN's frontend accepts our graphs, and that NVRTC compiles once our
// module has loaded it.
//
// A program that cannot call these functions takes the variables named below.
#ifndef STC_TESTS_STANDIN_H
#define STC_TESTS_STANDIN_H

#include <stagecoach/api.h>

#include <stdbool.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

// Zero means the default. CUDA_VISIBLE_DEVICES, as a list of numbers, narrows the GPUs.
typedef struct standin_options {
    int gpus;             // STANDIN_GPUS: 8; -1 for none
    int64_t memory_bytes; // STANDIN_MEMORY: 16 GiB on each
    int64_t left_by_nccl; // if set, the memory of each once a communicator has been made
    uint64_t seed;        // STANDIN_SEED
    int capability;       // STANDIN_CAPABILITY: 90
    const char *name;     // STANDIN_NAME: "Stand-in GPU"
    int driver;           // STANDIN_DRIVER: the headers' CUDA version; -1 for no driver
    bool no_epilogues;    // cuBLASLt offers no algorithm that adds a bias
    bool cudnn;           // STANDIN_CUDNN=1: there is a module for fused attention
    bool quiet;           // a violation is expected, and is not printed
} standin_options;

// Starts afresh, with no violation, planned fault or count. No device may be open.
void standin_reset(standin_options options);

// Whether this processor can keep the host off device memory.
bool standin_guards_memory(void);

// The first violation, or NULL.
const char *standin_violation(void);

// STANDIN_FAIL=[NAME:]N. Fails the Nth call from now, counted from 1, of the function of that name.
// With NULL all count, but for those that poll or destroy.
void standin_fail_call(const char *name, int64_t nth);

// STANDIN_DROP_WAIT=N. The Nth cudaStreamWaitEvent from now succeeds, and does nothing.
void standin_drop_wait(int64_t nth);

typedef struct standin_counts {
    int64_t calls;           // those that standin_fail_call counts with NULL
    int64_t injected;        // calls that were failed or dropped on request
    int64_t allocations;     // of device or pinned memory
    int64_t pageable_copies; // each may make the host wait
    int64_t blocking_calls;  // cudaStreamSynchronize and its like, and cudaFree
    int64_t host_waits; // a thread's first question about a stream or an event since it queued work
    int64_t event_waits;
    int64_t kernel_loads;
    int64_t launches; // of kernels and matmuls, outside a capture
    int64_t captures;
    int64_t replays;
    int64_t matmuls;
    int64_t multiply_adds;     // of the matmuls that have run
    int64_t unaligned_matmuls; // 16-bit, with a leading dimension that keeps them off fast kernels
    int64_t fused_attentions;
    int64_t cleared_bytes; // by cudaMemsetAsync, outside a capture

    // These are levels.
    int64_t objects; // allocations, streams, events, graphs and cuBLASLt's handles
    int64_t graphs;  // executable ones
    int64_t device_bytes;
} standin_counts;

standin_counts standin_count(void);

STC_END_DECLARATIONS

#endif
