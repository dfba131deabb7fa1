// Runs a check of the kernels on every instruction set and on several thread counts.
#ifndef STC_TESTS_DEVICE_CPU_KERNELS_RIG_H
#define STC_TESTS_DEVICE_CPU_KERNELS_RIG_H

#include "device/cpu/kernels/kernels.h"

#include <criterion/criterion.h>
#include <math.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct guarded_array {
    char *mapping, *data;
    size_t mapping_bytes, bytes;
    bool is_scratch;
} guarded_array;

typedef struct test_rig {
    stc_cpu cpu;
    int index;   // of the case
    int threads; // more than 1 repeats a case that has passed, so a slow reference may be skipped
    uint64_t draws;
    int array_count;
    guarded_array arrays[48];
} test_rig;

// Calls `check` for each case from 0 to `cases` - 1, on each set with 1, 2 and 3 threads, and on
// the fastest with 8. It fails unless every array ends up with the same bits for all thread counts,
// and with its guards intact.
void on_every_cpu(int cases, void (*check)(test_rig *rig));

// Arrays live until the case ends. One end touches a page that faults, and the other guard bytes.
// Which end is which changes with the thread count, and with it the alignment.
float *blank_floats(test_rig *rig, int64_t count); // all NaN
float *random_floats(test_rig *rig, int64_t count, float low, float high);
float *copied_floats(test_rig *rig, int64_t count, const float *from);
uint64_t *random_keys(test_rig *rig, int64_t count);
double *zero_doubles(test_rig *rig, int64_t count); // for references; not compared across threads

// Gives each worker exactly `bytes`, full of NaN.
void provide_workspace(test_rig *rig, int64_t bytes);

// An addend for `output`, of each kind that kernels.h allows in turn: none, the output, another.
// `out_values` gets what it holds now, or zeros.
enum { ADDEND_KINDS = 3 };
const float *make_addend(test_rig *rig, int kind, int64_t count, float *output,
                         const float **out_values);

// Criterion reports each assertion to its runner, so these assert only when they are to fail.
void expect_near(const test_rig *rig, const char *what, int64_t at, float actual, double expected,
                 double tolerance);
void expect_same_bits(const test_rig *rig, const char *what, int64_t count, const float *actual,
                      const float *expected);
void expect_nan(const test_rig *rig, const char *what, int64_t at, float actual);

#endif
