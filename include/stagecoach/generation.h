// Running a language model's decoder over rows that grow, with a key/value cache on each stage. It
// gives logits, and the caller chooses the tokens:
//
//     stc_language_model_open    with cache_rows and cache_positions
//     stc_generation_create
//     stc_trainer_create         with stc_generation_example, and STC_PREDICT as its purpose
//     stc_generation_start
//     stc_generation_encode      the prompts, if the model is an encoder-decoder
//     stc_generation_feed        the prompts of any other, and then each new token
//
// Any layout serves, and so does a trainer that was made to train. One thread at a time may use a
// generation. Under a world every rank makes the same calls, and gets the same logits.
#ifndef STAGECOACH_GENERATION_H
#define STAGECOACH_GENERATION_H

#include <stagecoach/language_model.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_generation stc_generation;

// `rows` texts grow side by side. Up to the model's `cache_rows` always fit. Replicas take
// micro-batches in turn and each has a cache of its own, so with them more do. It keeps no pointer
// to the model.
STC_MUST_USE stc_status stc_generation_create(const stc_language_model *language_model,
                                              int64_t rows, stc_generation **out_generation);
void stc_generation_destroy(stc_generation *generation);

// The shapes of its largest batch. They live as long as the generation.
stc_batch stc_generation_example(stc_generation *generation);

// Empties every row, and prepares every shape, so that feeding never compiles or allocates. It
// borrows the trainer, which is of the same model, and whose cache serves one generation at a time.
// Start again once the weights have changed.
STC_MUST_USE stc_status stc_generation_start(stc_generation *generation, stc_trainer *trainer);

// What one row gains. It may be nothing, as for a row that has ended.
typedef struct stc_token_run {
    const int32_t *ids;
    int64_t count;
} stc_token_run;

// Appends runs[row] to each of the rows. A run that does not fit in the cache, or has a token
// outside the vocabulary, fails with STC_INVALID before any row has changed.
STC_MUST_USE stc_status stc_generation_feed(stc_generation *generation, const stc_token_run *runs);

// Begins each row that is given a source anew, and leaves the others as they are. The encoder runs
// once, and its keys and values stay in the cache. The row then holds the model's `start_token`,
// and has logits. A source may have up to `cache_source_positions` tokens, and fails as a run does.
STC_MUST_USE stc_status stc_generation_encode(stc_generation *generation,
                                              const stc_token_run *sources);

// The logits of the token after a row's last, one for each of the vocabulary. The caller may change
// them, and they stay until that row is fed again. NULL unless the row has been fed since it was
// last started or truncated.
float *stc_generation_logits(stc_generation *generation, int64_t row);

// How many tokens a row has, and how many any row can have.
int64_t stc_generation_length(const stc_generation *generation, int64_t row);
int64_t stc_generation_capacity(const stc_generation *generation);

// Forgets all but the first `length` tokens of a row, at no cost. With 0 it is free for another
// text. It keeps its source.
STC_MUST_USE stc_status stc_generation_truncate(stc_generation *generation, int64_t row,
                                                int64_t length);

// ---- For those who write a model's layers ----

// Whether the layer is being recorded for a generation's batch.
bool stc_is_generating(stc_graph *graph);

// What a generation's batches hold beside STC_INPUT_IDS, for B rows of T new tokens and caches that
// are (R, S, C). All are i32. STC_LENGTHS counts a row's tokens in the cache, with the new ones,
// and STC_POSITIONS gives each new token's position in its row.
#define STC_CACHE_PLACES "cache_places" // (B, T): slot * S + position; STC_IGNORE for padding
#define STC_CACHE_PAST "cache_past"     // (B): the tokens that the row had before
#define STC_CACHE_SLOTS "cache_slots"   // (B): which of the R it is
#define STC_LAST_TOKENS "last_tokens"   // (B): its last real token, among the micro-batch's B * T

// An encoder-decoder's also hold STC_SOURCE_LENGTHS. Only those of stc_generation_encode have
// STC_SOURCE_IDS, and this, which is STC_CACHE_PLACES for the cache of cross-attention.
#define STC_SOURCE_PLACES "source_places"

STC_END_DECLARATIONS

#endif
