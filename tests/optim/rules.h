// Optimizers as a user would write them, and the same formulas as plain loops.
#ifndef TESTS_OPTIM_RULES_H
#define TESTS_OPTIM_RULES_H

#include <stagecoach/ext/optimizer.h>

#include "support/net.h"

// Elementwise, with four states. It reads every scalar, and does not make 0 of 0.
stc_optimizer drift(double rate);

// Over whole tensors, with two states. Each element depends on its row, its column and its place.
stc_optimizer blend(double rate);

typedef struct plain_parameter {
    stc_tensor weight, states[STC_MAX_OPTIMIZER_STATES]; // f64
    int updates;
} plain_parameter;

plain_parameter plain_parameter_of(const stc_tensor *weight);

// Either of those, or Muon with no rounding to bf16. The gradient has been clipped.
void plain_step(const stc_optimizer *optimizer, double rate, double decay,
                const stc_tensor *gradient, plain_parameter *p);

// Puts the net's parameters in groups by turns, beginning with `first`, and gives the options
// those: the trainer's AdamW, drift, blend, and Muon. A vector takes blend in place of Muon.
void mix_optimizers(net *n, int first, stc_trainer_options *options);

#endif
