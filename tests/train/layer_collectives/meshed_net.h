// A net whose layers call every collective along dp and along tp or cp. Its plain model has none,
// and takes all the real rows of a round at once.
#ifndef TESTS_TRAIN_LAYER_COLLECTIVES_MESHED_NET_H
#define TESTS_TRAIN_LAYER_COLLECTIVES_MESHED_NET_H

#include "support/samples.h"

enum { MESHED_TOKENS = 24 };

typedef struct meshed_options {
    stc_dtype dtype;
    stc_mesh_axis inner_axis; // along which its MLPs are divided
    bool without_dp;          // the layers that mix rows are left out
    bool regions;             // each layer is a checkpoint region
} meshed_options;

net *meshed_net(meshed_options options);

// "x", "y" and "live", each (rows, MESHED_TOKENS, WIDTH), and "labels" and "lengths". With NULL for
// `lengths`, all rows are full.
stc_batch meshed_batch(stc_dtype dtype, int64_t rows, const int32_t *lengths, uint64_t seed);

// Compares the loss, in evaluation and in training, and every gradient with the plain model's. The
// trainer has the net's first weights and keeps them.
void expect_equals_rounds(const net *n, stc_trainer *trainer, stc_batch batch, const char *what);

#endif
