// Text files as batches for a causal language model. Each byte is a token.
//
// The files join into one stream, in the order of their names. With T tokens in a row, row i holds
// tokens i * T to i * T + T: T inputs, and T targets one place on. A shorter tail is a row too,
// padded with targets of STC_IGNORE. One thread at a time may use a data set.
#ifndef STAGECOACH_DATASET_H
#define STAGECOACH_DATASET_H

#include <stagecoach/batch.h>
#include <stagecoach/status.h>

STC_BEGIN_DECLARATIONS

// The names of a batch's tensors. Rows are padded on the right to T tokens.
#define STC_INPUT_IDS "input_ids" // i32[rows, T]; the padding is some token of the vocabulary
#define STC_LENGTHS "lengths"     // i32[rows]: each row's real tokens, from 1 to T

// i32[rows, T]: what the model should give at each place, or STC_IGNORE where it is not scored, as
// in the padding. So for a causal model it is the next token, and for a masked one the hidden one.
#define STC_TARGETS "targets"

typedef struct stc_dataset stc_dataset;

typedef struct stc_dataset_options {
    int64_t row_length;
    int64_t batch_rows; // the most that a batch may have
    int64_t vocabulary; // a token from this on is refused; no limit
    bool shuffle;       // each epoch has its own order, a function of the seed and its number
    uint64_t seed;
} stc_dataset_options;

// Each path is a file, or a folder of them. Byte-order marks, CRLF and UTF-16 give what the clean
// file gives. Clean files are mapped, so they may be larger than memory, and must stay as they are.
STC_MUST_USE stc_status stc_dataset_open(const char *const *paths, int path_count,
                                         const stc_dataset_options *options,
                                         stc_dataset **out_dataset);
void stc_dataset_close(stc_dataset *dataset);

// Of one epoch. There is at least one of each.
int64_t stc_dataset_rows(const stc_dataset *dataset);
int64_t stc_dataset_targets(const stc_dataset *dataset);

// The shapes of a batch, to plan with. It reads nothing, and is valid until the next batch.
stc_batch stc_dataset_example(stc_dataset *dataset, int64_t rows);

// `rows` rows from place `first` on, where one epoch runs on into the next. The batch is valid
// until the next call, and nothing is allocated.
STC_MUST_USE stc_status stc_dataset_batch(stc_dataset *dataset, int64_t first, int64_t rows,
                                          stc_batch *out_batch);

STC_END_DECLARATIONS

#endif
