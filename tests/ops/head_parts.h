// Runs the sliced head as the ranks of a mesh would, one after another on one device. Nothing here
// needs Criterion, so it also serves the trials of a real GPU.
#ifndef TESTS_OPS_HEAD_PARTS_H
#define TESTS_OPS_HEAD_PARTS_H

#include "base/heap.h"
#include "device/device.h"
#include "ops/loss/sliced_head.h"

typedef struct head_runner {
    stc_heap *heap;     // gets every result
    stc_device *device; // NULL for the reference kernels
    int threads;        // that the device has
    bool fuses;         // the gradient of a parameter with its accumulation
    float held;         // by each element of the accumulator, before that
} head_runner;

// In host memory. An input with no data is absent.
typedef struct head_problem {
    stc_sliced_head whole;
    stc_tensor x, weight, bias, targets, dlosses;
} head_problem;

enum { HEAD_LOSSES, HEAD_LOG_SUM_EXP, HEAD_DWEIGHT, HEAD_DBIAS, HEAD_DX, HEAD_RESULTS };

// One that the flags do not name has no data.
typedef struct head_results {
    stc_tensor all[HEAD_RESULTS];
} head_results;

// Runs one op as the rank at a tp coordinate, and gives its call with the outputs in host memory.
STC_MUST_USE stc_status run_head_op(const head_runner *runner, const stc_op *op,
                                    const void *attributes, const stc_tensor *inputs, int count,
                                    int coordinate, stc_call *out_call);

// On `tp` parts of the vocabulary and `cp` parts of the tokens, which are added as balanced trees.
STC_MUST_USE stc_status run_head_in_parts(const head_runner *runner, const head_problem *problem,
                                          int tp, int cp, head_results *out_results);

// Fails unless that gives the bits of `expected`.
STC_MUST_USE stc_status require_same_in_parts(const head_runner *runner,
                                              const head_problem *problem, int tp, int cp,
                                              const head_results *expected);

#endif
