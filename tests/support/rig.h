// A rig is a graph that stands alone, with data for each of its inputs.
#ifndef TESTS_SUPPORT_RIG_H
#define TESTS_SUPPORT_RIG_H

#include "support/expect.h"

enum { RIG_INPUTS = 128 };

typedef struct rig {
    stc_graph *graph;
    stc_dtype dtype;
    int count;
    stc_value inputs[RIG_INPUTS];
    stc_tensor data[RIG_INPUTS];
    bool learns[RIG_INPUTS]; // it is not a constant
} rig;

// What a run gave. A gradient that does not exist has no data.
typedef struct outcome {
    stc_tensor output;
    stc_tensor gradients[RIG_INPUTS];
    int64_t bytes;
} outcome;

rig *rig_create(stc_dtype dtype, int64_t rows);
void rig_destroy(rig *r);

stc_value rig_input(rig *r, stc_input_kind kind, stc_tensor data);

// Inputs of the rig's dtype, full of normal numbers: VARIABLE(r, 3, 4).
#define RIG_RANDOM(r, kind, ...)                                                                   \
    rig_input((r), (kind), random_tensor(STC_TYPE((r)->dtype, __VA_ARGS__), (uint64_t)(r)->count))
#define VARIABLE(r, ...) RIG_RANDOM(r, STC_INPUT_VARIABLE, __VA_ARGS__)
#define PARAMETER(r, ...) RIG_RANDOM(r, STC_INPUT_PARAMETER, __VA_ARGS__)
#define CONSTANT(r, ...) RIG_RANDOM(r, STC_INPUT_CONSTANT, __VA_ARGS__)

// Differentiates from `output` with a random gradient, which becomes the rig's last input.
void rig_differentiate(rig *r, stc_value output);

// A runner that keeps `output`, with every input bound.
stc_runner *rig_runner(const rig *r, stc_value output, stc_runner_options options);

// Runs forward and backward.
outcome *rig_run(const rig *r, stc_value output, stc_runner_options options);

void expect_same_outcome(const outcome *actual, const outcome *expected, double tolerance,
                         const char *what);

#endif
