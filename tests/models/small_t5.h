// A small T5 with fresh weights, and ragged batches for it. The rest is as in small.h.
#ifndef TESTS_MODELS_SMALL_T5_H
#define TESTS_MODELS_SMALL_T5_H

#include "models/small.h"

enum { T5_START = 3 };

#define AS_FLAN "\"feed_forward_proj\": \"gated-gelu\", \"tie_word_embeddings\": false"

// It has four heads, one block in its encoder and two in its decoder, and dropout.
STC_MUST_USE stc_status open_t5(const char *changes, const stc_language_model_options *options,
                                stc_language_model *out);

// ragged_batch, and then the sources' ids and lengths.
stc_batch sourced_batch(int64_t rows, const int32_t *lengths, int64_t padded,
                        const int32_t *source_lengths, int64_t source_padded);

#endif
