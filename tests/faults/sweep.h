// Which of many trials a test makes. It takes a small sample by the seed in FAULTS_SEED, unless
// scripts/faults has set FAULTS_LONG. That is "PART PARTS", for one of several processes, from 0.
#ifndef TESTS_FAULTS_SWEEP_H
#define TESTS_FAULTS_SWEEP_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define EVERY_CALL LONG_MAX

uint64_t sweep_seed(void);

// How many trials to make: `quick`, or fewer under a sanitizer, or in the long mode `thorough`.
long sweep_size(long quick, long thorough);

// Whether a trial falls to this process.
bool sweep_owns(long trial);

// `size` numbers from 1 to `total`, spread evenly, or all of them if there are no more:
//
//     for (sweep s = sweep_begin(total, 50); sweep_next(&s);)
typedef struct sweep {
    long nth;
    long total;
    long trials;
    long made;
} sweep;

sweep sweep_begin(long total, long size);
long sweep_next(sweep *s); // 0 at the end

#endif
