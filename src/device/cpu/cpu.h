// The CPU back end. Its stream is the calling thread, helped by a pool.
//
// The built-in ops that take real time have vector kernels in f32. For every other op, users' own
// included, the CPU's kernel is the one in the op's descriptor.
#ifndef STC_DEVICE_CPU_CPU_H
#define STC_DEVICE_CPU_CPU_H

#include "device/device.h"

extern const stc_backend stc_cpu_backend;

// Whether a choice of this back end is a vector kernel.
bool stc_cpu_is_vectorized(const stc_choice *choice);

// A round figure for how many times as fast as in f32 a model's layers run in that dtype.
double stc_cpu_speedup(stc_dtype dtype);

#endif
