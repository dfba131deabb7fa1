// A call of attention on random numbers, and what the textbook makes of it in double precision.
#ifndef STC_TESTS_DEVICE_CPU_KERNELS_ATTENTION_EXAMPLE_H
#define STC_TESTS_DEVICE_CPU_KERNELS_ATTENTION_EXAMPLE_H

#include "device/cpu/kernels/rig.h"

// Its keys and values are interleaved, and the last ones end with their array. All rows have a gap.
typedef struct example {
    stc_cpu_attention attention;
    int64_t query_count, key_count, output_count, bias_count;
    float *doutput, *dquery, *dkey, *dvalue, *dbias;
} example;

// `size` is B, T, S, H, key heads, D.
example make_example(test_rig *rig, const int64_t size[6], bool causal, double dropout);

// Each gives the bias that it made.
float *add_score_bias(test_rig *rig, example *made, int64_t rows, int64_t heads);
float *add_distance_bias(test_rig *rig, example *made, int64_t reach);

// Forward, backward, and for the gradient of a bias.
void run_passes(const test_rig *rig, const example *made);
void expect_reference(test_rig *rig, const example *made);

#endif
