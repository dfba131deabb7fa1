// Drives the CUDA back end through its table, with no executable around it.
#ifndef STC_TESTS_CUDA_LAUNCHER_H
#define STC_TESTS_CUDA_LAUNCHER_H

#include "device/cuda/binding.h"
#include "support/expect.h"

stc_device *open_gpu(int gpu);

// Frees what `upload` and `prepare_launch` have allocated on this thread, and closes the device.
void close_gpu(stc_device *device);

// Device memory with a copy of a tensor's, or with zeros if it has none.
stc_tensor upload(stc_device *device, stc_tensor tensor);
stc_tensor download(stc_device *device, stc_tensor tensor);

// An op's call on these inputs, with its outputs' types inferred. One with no axes is absent.
stc_launch launch_of(const stc_op *op, const void *attributes, const stc_tensor *inputs, int count);

// The launch as its reference kernel runs it, on outputs of its own.
stc_launch run_reference(stc_launch launch);

// Moves a launch's operands to the device, and gives it a kernel and its workspace.
stc_choice prepare_launch(stc_device *device, stc_launch *launch);

// Runs a launch on the device, as a replay, and gives it back with its outputs in host memory. It
// takes one of `bindings`, or with NULL the back end's choice.
stc_launch run_on_gpu(stc_device *device, stc_launch launch, const stc_cuda_binding *bindings);

#endif
