// Small kernels, most of them wrong on purpose, to show what the shim catches.
#ifndef STC_TESTS_SHIM_MISTAKES_H
#define STC_TESTS_SHIM_MISTAKES_H

#include <stagecoach/api.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

typedef enum mistake {
    NO_MISTAKE,
    NO_BARRIER,
    NO_WAIT_FOR_COPY,
    BARRIER_IN_BRANCH,
    SHUFFLE_IN_BRANCH,
    MISALIGNED_LOAD,
    MISALIGNED_COPY,
    MATRIX_IN_GLOBAL_MEMORY,
    WRITE_PAST_SHARED_MEMORY,
    TOO_MANY_THREADS,
    SHARED_LIMIT_NOT_RAISED,
    EMPTY_GRID,
} mistake;

enum { REVERSED_COUNT = 256 };

// Reverses the numbers in groups of four, through shared memory. Both arrays are aligned to 16.
void launch_reversal(mistake m, const float *x, float *y);

STC_END_DECLARATIONS

#endif
