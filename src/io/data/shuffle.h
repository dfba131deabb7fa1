// A random order that needs no memory, so any place in it can be found at once.
#ifndef STC_IO_DATA_SHUFFLE_H
#define STC_IO_DATA_SHUFFLE_H

#include <stdint.h>

// For each key, a permutation of 0 to count - 1.
int64_t stc_shuffle(uint64_t key, int64_t count, int64_t index);

#endif
