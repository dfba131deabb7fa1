// A model of two layers, whose runs give traces and saved steps that are small enough to fuzz.
#ifndef TESTS_FUZZ_SMALL_RUN_H
#define TESTS_FUZZ_SMALL_RUN_H

#include "fuzz/target.h"

// Of up to four rows, valid until the next call.
stc_batch small_batch(int64_t rows);

// With AdamW, and one thread for each rank.
STC_MUST_USE stc_status create_small_trainer(stc_trainer_options options, int64_t rows,
                                             stc_trainer **out_trainer);

#endif
