// Random graphs, to find what nobody thought of: values read twice or never, views of views,
// and fusions and checkpoints wherever they fall.
#ifndef TESTS_SUPPORT_TANGLE_H
#define TESTS_SUPPORT_TANGLE_H

#include "support/expect.h"

enum { TANGLE_VALUES = 64, TANGLE_WEIGHTS = 3 };

// Every value is (rows, width), every matrix (width, width) and every vector (width).
typedef struct tangle {
    stc_graph *graph;
    uint64_t seed;
    uint64_t draws;
    double dropout;
    bool checkpoints;
    stc_value matrices[TANGLE_WEIGHTS];
    stc_value vectors[TANGLE_WEIGHTS];
    int count; // at least 1 at the start
    stc_value values[TANGLE_VALUES];
} tangle;

int tangle_draw(tangle *t, int limit);

// One of the values, most often a recent one.
stc_value tangle_pick(tangle *t);

// Adds values. The ops do not depend on `checkpoints`, which only wraps runs of them in regions.
void tangle_grow(tangle *t, int count);

#endif
