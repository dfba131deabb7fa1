// A step of three ranks along one axis, in which something happens to rank 1 while the others go
// into an all-reduce. They meet through files in the working directory.
#ifndef TESTS_TRAIN_LAYER_COLLECTIVES_MISHAP_H
#define TESTS_TRAIN_LAYER_COLLECTIVES_MISHAP_H

#include <stagecoach/stagecoach.h>

enum { MISHAP_RANKS = 3 };

#define MISHAP_PLACE "stage 0, micro-batch 1, forward of layer 'sum'"

typedef struct mishap {
    stc_mesh_axis axis;
    stc_status (*happen)(void); // in an op
    double timeout;             // of the trainer
} mishap;

// With no world, the ranks are threads.
STC_MUST_USE stc_status step_with_mishap(stc_group *world, mishap m);

#endif
