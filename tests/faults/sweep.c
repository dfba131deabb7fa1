#include "faults/sweep.h"

#include <stagecoach/random.h>

#include "support/grid.h"

#include <stdlib.h>

uint64_t sweep_seed(void) {
    const char *seed = getenv("FAULTS_SEED");
    return seed ? strtoull(seed, NULL, 10) : 0;
}

long sweep_size(long quick, long thorough) {
    return getenv("FAULTS_LONG") ? thorough : (quick + GRID_STRIDE - 1) / GRID_STRIDE;
}

bool sweep_owns(long trial) {
    char *rest = getenv("FAULTS_LONG");
    long part = rest ? strtol(rest, &rest, 10) : 0;
    long parts = rest ? strtol(rest, NULL, 10) : 0;
    return parts < 1 || trial % parts == part;
}

sweep sweep_begin(long total, long size) {
    return (sweep){.total = total, .trials = size < total ? size : total};
}

// One from each of `trials` equal stretches.
long sweep_next(sweep *s) {
    if (s->made == s->trials)
        return 0;
    long before = s->made * s->total / s->trials;
    long length = ++s->made * s->total / s->trials - before;
    s->nth =
        before + 1 + (long)(stc_random_derive(sweep_seed(), (uint64_t)s->made) % (uint64_t)length);
    return s->nth;
}
