// The sizes of padding-free micro-batches, and their rows. Each is one row of one of a few sizes,
// which lie close together where the data's statistics say that most micro-batches do.
#ifndef STC_PIPE_PADDING_FREE_H
#define STC_PIPE_PADDING_FREE_H

#include "model/batch/flatten.h"
#include "pipe/row_assignment.h"

#include <stagecoach/graph.h>

// As in the trainer's options.
typedef struct stc_padding_free_options {
    bool on;
    bool balanced;
    stc_row_statistics statistics;
    int64_t batch_rows; // of the example, so that a shorter batch has the same sizes
    int64_t most_evaluated_documents;
} stc_padding_free_options;

typedef struct stc_flat_sizes {
    stc_assignment_rules rules; // without the count, the cost and the sizes
    stc_flattening flattening;  // for a micro-batch of any size, and without the lengths' name
    int64_t mean_tokens;
    int64_t usual_tokens; // a micro-batch with more counts as one with a long row
    int64_t most_passes;  // that the micro-batches take if all rows are full
    double target_share;  // of the tokens
} stc_flat_sizes;

// The options with the bound on documents that holds in a mode.
stc_padding_free_options stc_padding_free_options_for(stc_padding_free_options options,
                                                      stc_mode mode);

// For micro-batches of `rows` rows of a batch. The buckets come with the length of its padded rows
// first, and leave with the sizes. `usual_row_length` may be 0, and changes only `usual_tokens`.
stc_flat_sizes stc_choose_flat_sizes(const stc_padding_free_options *options, stc_batch batch,
                                     int64_t rows, int64_t usual_row_length,
                                     stc_length_buckets *buckets);

// What a micro-batch of one size is compiled with.
stc_flattening stc_flattening_of(const stc_flat_sizes *sizes, const char *lengths, int64_t tokens);

// Measures the rows of a batch whose lengths have been checked, and checks their positions.
STC_MUST_USE stc_status stc_measure_rows(const stc_padding_free_options *options, stc_batch batch,
                                         const int32_t *lengths, int64_t rows,
                                         stc_batch_row *out_rows);

// The same from a batch's outline, without reading its positions. `squares` may be NULL.
STC_MUST_USE stc_status stc_outline_rows(stc_batch batch, const int32_t *lengths,
                                         const stc_batch_tensor *squares, int64_t rows,
                                         stc_batch_row *out_rows);

// Checks the positions of one of those rows, and that its outline is true to them.
STC_MUST_USE stc_status stc_check_outlined_row(const stc_padding_free_options *options,
                                               stc_batch batch, stc_batch_row row);

#endif
