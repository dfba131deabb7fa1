// Runs one launch on a device, with guard bytes around its operands and its workspace.
#ifndef TESTS_CUDA_KERNELS_GUARDED_H
#define TESTS_CUDA_KERNELS_GUARDED_H

#include "device/cuda/kernels/trial.h"

typedef struct placement {
    bool shifted;        // each operand starts one element past an aligned address
    uint32_t overwrites; // the bit of the input whose memory the first output takes, or 0
    bool over_extra;     // it takes that of the launch's `extra`
} placement;

// `launch` comes with inputs and `extra` in host memory, and gets new tensors there for its outputs
// and for the inputs that it updates. Those start as NaN on the device, as the workspace does.
// It fails if the device does, or if any other byte has changed. ASan sees a guard that is read.
STC_MUST_USE stc_status run_guarded(suite *s, const stc_choice *choice, placement place,
                                    stc_launch *launch);

#endif
