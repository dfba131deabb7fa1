// Counter-based random numbers. A number is a pure function of a key and an index, so no
// generator state is ever saved, replayed or shared between threads.
#ifndef STAGECOACH_RANDOM_H
#define STAGECOACH_RANDOM_H

#include <stagecoach/api.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

// A new key from a key and a number or a name. The result also serves as 64 random bits.
uint64_t stc_random_derive(uint64_t key, uint64_t number);
uint64_t stc_random_derive_name(uint64_t key, const char *name);

// 32 random bits. It uses 32-bit arithmetic alone, so that vector kernels can repeat it.
uint32_t stc_random_bits(uint64_t key, uint32_t index);

// Uniform on [0, 1).
double stc_random_uniform(uint64_t key, uint64_t index);

// Normal, with mean 0 and deviation 1.
float stc_random_normal(uint64_t key, uint64_t index);

// The same for `count` indices from `first` on, several times as fast.
void stc_random_normals(uint64_t key, uint64_t first, int64_t count, float *normals);

STC_END_DECLARATIONS

#endif
