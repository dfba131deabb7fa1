// A small model of each family with fresh weights, and ragged batches for it.
#ifndef TESTS_MODELS_SMALL_H
#define TESTS_MODELS_SMALL_H

#include <stagecoach/generation.h>

#include "io/scratch.h"
#include "support/expect.h"

enum { SMALL_VOCABULARY = 14, SMALL_WIDTH = 8, SMALL_HEADS = 2, SMALL_BLOCKS = 2 };

// The causal ones come first.
enum { FAMILY_COUNT = 5, CAUSAL_FAMILY_COUNT = 4 };
extern const char *const families[FAMILY_COUNT];

// Changes that turn every family's dropout on.
#define WITH_DROPOUT                                                                               \
    "\"embd_pdrop\": 0.1, \"attn_pdrop\": 0.1, \"resid_pdrop\": 0.1, \"attention_dropout\": 0.1, " \
    "\"hidden_dropout_prob\": 0.1, \"attention_probs_dropout_prob\": 0.1"

// It writes a config, so it needs a SCRATCH_SUITE. A later key wins over an earlier one, so
// `changes` may replace any. There is no dropout. `options` may be NULL.
STC_MUST_USE stc_status open_small(const char *family, const char *changes,
                                   const stc_language_model_options *options,
                                   stc_language_model *out);

// Ids, targets and lengths, in that order, with a third of the targets ignored. A row's tokens do
// not depend on how far it is padded.
stc_batch ragged_batch(int64_t rows, const int32_t *lengths, int64_t padded);

// A trainer with fresh weights, among which even biases and gains vary. Its defaults are one rank,
// one thread and plain SGD.
stc_trainer *small_trainer(const stc_language_model *model, stc_batch example,
                           stc_trainer_options options);

#endif
