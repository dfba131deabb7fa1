// What the tests of saved steps share. Step s always trains on the same batch.
#ifndef TESTS_TRAIN_STATE_SAVING_H
#define TESTS_TRAIN_STATE_SAVING_H

#include "io/scratch.h"
#include "support/world.h"

stc_batch vectors_of(int64_t step);

// Takes steps `first` to `last` on those.
STC_MUST_USE stc_status train_on_vectors(stc_trainer *trainer, int64_t first, int64_t last);

// Two dense layers on two ranks under AdamW, from the net's weights or from `resume`.
stc_trainer *small_trainer(const stc_saved *resume);

// Trains a small trainer, and saves each step in `folder`.
void save_steps(const char *folder, int steps, int keep);

// The number of the step that stc_saved_find gives, or -1 for none.
int64_t newest_step(const char *folder, stc_find_options options);

// The names in a folder, hidden ones too, in order and with spaces between.
const char *names_in(const char *folder);

// Weights, moments and counts of updates, to the bit.
void expect_same_state(stc_trainer *actual, stc_trainer *expected);

#endif
