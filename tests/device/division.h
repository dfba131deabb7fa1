// What --exact asks of a device: where ranks divide an op among them, their parts join to the very
// bits of the whole. Nothing here needs Criterion, so it also runs on a real GPU.
#ifndef TESTS_DEVICE_DIVISION_H
#define TESTS_DEVICE_DIVISION_H

#include <stagecoach/runner.h>

// Each takes the options' device and threads, and fails at the first element that differs. With
// `large` it adds sizes at which a library may choose another algorithm.
typedef stc_status division_check(stc_dtype dtype, bool large, stc_runner_options options);

// By rows, by columns and by the inner size.
division_check check_divided_matmuls;

// Norms by tokens and by sequences; attention by heads; RoPE, activations and dropout by both; ops
// along an axis by their lines.
division_check check_divided_layers;

#endif
