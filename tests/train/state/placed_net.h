// A net whose parameters have every kind of placement, and meshes to run it on.
#ifndef TESTS_TRAIN_STATE_PLACED_NET_H
#define TESTS_TRAIN_STATE_PLACED_NET_H

#include "train/state/saving.h"

enum { INNER = 768 };

// Two MLPs, and parameters that no layer uses.
enum {
    UP,   // (INNER, WIDTH), by rows
    DOWN, // (WIDTH, INNER), by columns
    SECOND_UP,
    SECOND_DOWN,
    GAIN,   // whole
    FUSED,  // three parts, by columns
    PADDED, // of which some ranks have only padding
    OWN,    // ignored, and by columns
    PLACED_PARAMETERS,
};

net *placed_net(void);

// The tp rank that has an element, or -1 if all do. It owes nothing to the library's arithmetic.
int tp_rank_of(const net *n, int parameter, int64_t element, const stc_trainer_options *options);

// They are exact, and come round after MESHES.
enum { MESHES = 7 };
stc_trainer_options mesh_number(int number);

int rank_count(const stc_trainer_options *options);

// From the newest step in steps/.
STC_MUST_USE stc_status resume_net(const net *n, stc_trainer_options options,
                                   stc_trainer **out_trainer);

#endif
