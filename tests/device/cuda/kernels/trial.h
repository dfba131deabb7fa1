// Holds a GPU's kernel for one call of an op against the op's reference kernel. Nothing here needs
// Criterion or a stand-in, so the same trials run under the shim and on a real GPU.
//
// A trial runs its call several ways, each with guard bytes around every operand:
//
//   - as it is, which must come within its tolerance of the reference
//   - with every operand one element off its alignment, which must give the same bits
//   - in place, for each input that the op may overwrite, which must give the same bits
//   - fused with an addition, which must give the bits of the two apart, and with an accumulation
//
// Where the back end prefers a library of NVIDIA's to a kernel of ours, it tries both.
#ifndef TESTS_CUDA_KERNELS_TRIAL_H
#define TESTS_CUDA_KERNELS_TRIAL_H

#include "base/heap.h"
#include "base/integer.h"
#include "device/device.h"
#include "graph/rank_context.h"

#include <stdio.h>

typedef struct suite {
    stc_device *device; // NULL only notes the ops, and runs nothing
    bool large;         // adds the sizes of real models, which are too slow for the shim
    FILE *log;          // gets a line for each failure

    int trials, failures;
    double worst; // the largest error beyond rounding, as a share of the noise that is allowed
    STC_LIST(const stc_op *) ops; // of each trial

    stc_heap heap; // all tensors
    uint64_t draws;
    stc_block memory; // on the device
} suite;

// Frees what the suite has allocated. Its counts stay.
void suite_clear(suite *s);

enum { MOST_INPUTS = 13 };

typedef struct trial {
    const stc_op *op;
    const void *attributes;
    stc_tensor inputs[MOST_INPUTS]; // one that has no data is absent

    // An element may be off by half a unit in its last place, plus noise * (|element| + unit).
    // With no noise it must have the reference's bits. `unit` is the size of the terms of a sum.
    double noise, unit;
    double inner_rounding; // adds to `noise` for 16-bit outputs whose terms are rounded as well

    // cuBLASLt may round a product to 16 bits before it adds inputs 2 and 3, or an accumulator.
    bool is_matmul;

    int64_t ignored_rows;         // as in stc_launch
    const stc_rank_context *rank; // as in stc_call

    bool faults; // an index is out of range, which both sides must report alike
} trial;

// The noise of a short formula in f32: eight units in the last place.
#define F32_NOISE 0x1p-20

void run_trial(suite *s, const trial *t);

#define TRIAL(s, ...) run_trial((s), &(trial){.op = __VA_ARGS__})

// The call as the reference kernel leaves it, for the trial of a gradient.
stc_call reference_call(suite *s, const trial *t);

// ---- Tensors in host memory, which last until suite_clear ----

stc_tensor zeros(suite *s, stc_type type);
stc_tensor copy_of(suite *s, stc_tensor tensor);

// Normal numbers with this mean and deviation, and integers from 0 to limit - 1.
stc_tensor spread(suite *s, stc_type type, double mean, double deviation);
stc_tensor integers(suite *s, stc_type type, int64_t limit);

// Normal numbers of about size 1 for a real dtype, and small integers otherwise.
stc_tensor numbers(suite *s, stc_type type);

// Any bits at all.
stc_tensor random_bits(suite *s, stc_type type);

// The given numbers over and over: CYCLE(s, type, 1, 2, 3).
stc_tensor cycle(suite *s, stc_type type, const double *values, int count);
#define CYCLE(s, type, ...)                                                                        \
    cycle((s), (type), (double[]){__VA_ARGS__}, STC_COUNT(((double[]){__VA_ARGS__})))

#endif
