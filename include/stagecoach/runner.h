// Runs one graph, with no pipeline around it. One thread at a time may use a runner.
#ifndef STAGECOACH_RUNNER_H
#define STAGECOACH_RUNNER_H

#include <stagecoach/gpu.h>
#include <stagecoach/graph.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_runner stc_runner;

typedef struct stc_runner_options {
    // Eager runs go node by node on reference kernels, and keep every value for stc_runner_read.
    // Otherwise the graph is compiled: fused, placed in an arena, and run on fast kernels.
    bool eager;

    // Eager only: fail at the first op that gives an infinity or a NaN, and name it.
    bool check_finite;

    // If not 0, nodes run in an order drawn from this seed, among those that the edges allow.
    uint64_t shuffle;

    // The values that a compiled run keeps for stc_runner_read, beside the inputs' gradients.
    const stc_value *outputs;
    int output_count;

    int threads; // 1

    // For compiled runs. Inputs and results are host memory all the same, and are copied each run.
    stc_device_kind device;
    int gpu;
} stc_runner_options;

// Fails with the graph's error if it has one. The graph must outlive the runner, and stay as it is.
STC_MUST_USE stc_status stc_runner_create(const stc_graph *graph, const stc_runner_options *options,
                                          stc_runner **out_runner);
void stc_runner_destroy(stc_runner *runner);

// Gives an input its memory, which stays the caller's and is read at every run.
STC_MUST_USE stc_status stc_runner_bind(stc_runner *runner, stc_value input, void *data);

// Sets what random numbers depend on. All are 0 at first.
void stc_runner_seed(stc_runner *runner, uint64_t seed, int64_t step, int64_t first_row);

// Backward may run any number of times after a forward. Gradients are replaced, not added to.
STC_MUST_USE stc_status stc_runner_forward(stc_runner *runner);
STC_MUST_USE stc_status stc_runner_backward(stc_runner *runner);

// A view of a value that has been computed. It holds until the next run.
STC_MUST_USE stc_status stc_runner_read(const stc_runner *runner, stc_value value,
                                        stc_tensor *out_tensor);

// The bytes that the runner holds for values.
int64_t stc_runner_bytes(const stc_runner *runner);

// Records something on `inputs`, and gives its result.
typedef stc_value stc_function(stc_graph *graph, const stc_value *inputs, void *context);

// Holds a function's gradients against finite differences, to a relative 1e-6, at up to 256
// elements of each real input. Real inputs must be f64, and away from any kink. It fails with
// STC_FAILED at the first element that differs, and gives both figures.
STC_MUST_USE stc_status stc_check_gradient(stc_function *function, void *context,
                                           const stc_tensor *inputs, int input_count);

STC_END_DECLARATIONS

#endif
