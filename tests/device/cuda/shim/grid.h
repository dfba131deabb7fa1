// Runs the threads of a kernel on one thread of the host.
#ifndef STC_TESTS_SHIM_GRID_H
#define STC_TESTS_SHIM_GRID_H

#include "device/cuda/shim/launch.h"

#include <cuda_runtime.h>

extern __thread uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace shim {

constexpr int LANES = 32, MOST_THREADS = 1024;
constexpr int MOST_SHARED_BYTES = 99 * 1024; // sm_86 and sm_89 have the least

struct Launch : shim_launch {
    cudaLaunchConfig_t config = {};
    const char *refusal = nullptr; // why a GPU would not start it

    virtual ~Launch() = default;
    virtual void body() const = 0; // of one thread
};

// Hands a launch to the stand-in. `bound` is the most threads that the kernel was compiled for.
cudaError_t submit(Launch *launch, const cudaLaunchConfig_t &config, void *kernel, int bound,
                   const char *signature);
void allow_shared_bytes(void *kernel, int bytes);

// The `run` of every launch.
const char *run_grid(const shim_launch *launch, uint64_t seed);

// ---- For a kernel's threads. `line` tells one meeting place from another. ----

int lane();
void meet_block(int line);

// Once all lanes are here, `perform` runs once, with the operand of each.
using Instruction = void(void *const operands[LANES]);
void meet_warp(Instruction *perform, void *operand, int line);

uint64_t shuffle_bits(unsigned mask, uint64_t bits, int source, int line);

// Copies 16 bytes when this thread next calls complete_copies.
void defer_copy(void *to, const void *from);
void complete_copies();

// Complains unless these are 16 aligned bytes of the block's shared memory.
void require_shared(const void *address);

// Ends the run.
[[noreturn]] void complain(const char *what);

} // namespace shim

#endif
