// A batch is a set of named tensors in host memory. It owns nothing.
#ifndef STAGECOACH_BATCH_H
#define STAGECOACH_BATCH_H

#include <stagecoach/tensor.h>

STC_BEGIN_DECLARATIONS

// As a `split_axis`: every micro-batch sees the whole tensor.
#define STC_UNSPLIT (-1)

typedef struct stc_batch_tensor {
    const char *name;
    stc_type type;
    const void *data;
    int split_axis; // the axis that runs over rows; it has one size in all tensors that are split
} stc_batch_tensor;

typedef struct stc_batch {
    const stc_batch_tensor *tensors;
    int count;
} stc_batch;

// i32[rows, T], where rows hold several documents: each token's position in its own, and 0 in the
// padding.
#define STC_POSITIONS "positions"

// i32[rows], where each row also has a *source* of a length of its own, as an encoder reads one
// beside a decoder's tokens. The source's tensors are (rows, S, ...), and their names have the
// prefix.
#define STC_SOURCE_LENGTHS "source_lengths"
#define STC_SOURCE_PREFIX "source_"
#define STC_SOURCE_IDS "source_ids" // i32[rows, S]: its tokens, padded on the right with any

// A partial batch has the whole batch's shapes, but its split tensors have data only in the rows
// that stc_trainer_needed_rows names. A trainer's `row_lengths` have it in all, and so do
// STC_SOURCE_LENGTHS. These two come after its other tensors, and no layer sees them.

// u8[rows], as from an array of bool: whether each row has data. It makes a batch partial.
#define STC_FILLED_ROWS "filled rows"

// i64[rows]: for every row, the sum of the squares of its documents' lengths. It is needed only
// with both `padding_free` and STC_POSITIONS.
#define STC_SQUARED_LENGTHS "squared lengths"

// What is known of the padded rows of all batches together.
typedef struct stc_row_statistics {
    double mean_length;
    double mean_targets;    // of a row, without those that are STC_IGNORE
    int64_t most_documents; // in a row that has STC_POSITIONS, within its length

    // The length of a token's document, on average over all tokens, which attention's cost follows.
    // With 0, each row counts as one document.
    double document_length;

    // The mean and the standard deviation of the lengths, without any rare long rows.
    double usual_length; // `mean_length`
    double length_deviation;

    // Of the rows' sources, if they have any.
    double mean_source_length;
    double source_deviation; // without any rare long ones
} stc_row_statistics;

STC_END_DECLARATIONS

#endif
