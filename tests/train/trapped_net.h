// A net that a batch can make give a NaN in a chosen op, and what detect_anomaly must say of it.
#ifndef TESTS_TRAIN_TRAPPED_NET_H
#define TESTS_TRAIN_TRAPPED_NET_H

#include "support/samples.h"

// With "a" and "b" all 1 it is sound, though a NaN and a mask of -inf pass from layer 2 to layer 4.
//
//     layer 0  h = x          layer 2  h += log(a)         layer 4  h += sqrt(h * h * b)
//     layer 1  dense, p0      layer 3  dense, p1           layer 5  dense, p2      layer 6  the
//     loss
net *trapped_net(void);

enum { TRAPPED_ROWS = 7 };
stc_batch trapped_batch(void);

// Sets an element of a row of "x", "a" or "b", and gives the batch.
stc_batch with_value(stc_batch batch, const char *name, int64_t row, double value);

// Micro-batches have two rows.
stc_trainer *trapped_trainer(stc_trainer_options options);

// Steps fail with the right names and leave the weights, and a sound one then has the bits of a
// trainer that detects nothing.
void expect_traps_named(stc_trainer_options options);

#endif
