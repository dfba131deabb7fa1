// Splitting a batch into micro-batches. Micro-batch j goes to replica j % replicas, so each round
// gives every replica one, and empty micro-batches complete the last round:
//
//     rows         │ 0 1 │ 2 3 │ 4 5 │ 6 7 │ 8 │   │
//     replica         0     1     0     1    0   1
//     round           0     0     1     1    2   2
//
// Where long rows are rare, a round that has one takes a pass of its own, so that only it needs
// their memory. The order of the data stays, and so do the sums:
//
//     round        │ 0  1  2 │ 3, with a long row │ 4  5 │
//     pass            usual           long          usual
//
// Where layers have collectives along dp, replicas run in step. A round's micro-batches then all
// have its largest shape, and padding rows fill them up, so that only a whole round is left out:
//
//     rows         │ 0 1 │ 2 3 │ 4 5 │ 6 7 │ 8 - │ - - │
//
// Padding-free micro-batches are flattened, and may take any rows. A batch with more tokens than
// they hold has further ones, which follow in a pass of their own.
#ifndef STC_PIPE_MICROBATCH_H
#define STC_PIPE_MICROBATCH_H

#include "model/compiled_model.h"
#include "pipe/padding_free.h"

// Some rows of a batch, and the model as compiled for their shape.
typedef struct stc_micro_batch {
    stc_batch_part part;
    const stc_compiled_model *compiled; // NULL if it does not run
} stc_micro_batch;

// Its rows that are not padding, and their share of all.
static inline int64_t stc_real_rows(stc_micro_batch micro_batch) {
    return micro_batch.compiled ? micro_batch.compiled->rows - micro_batch.part.padding_rows : 0;
}

static inline double stc_real_share(stc_micro_batch micro_batch) {
    return (double)stc_real_rows(micro_batch) / (double)micro_batch.compiled->rows;
}

typedef struct stc_batch_split {
    int64_t rows;
    int64_t bytes;
    int64_t micro_batch_rows; // of all but the last, or about their average
    int64_t planned_count;    // of micro-batches, by the shapes
    int64_t count;            // of those that the data makes
    int64_t most_passes;      // that any data needs for those, where no long row goes alone
    int in_step;              // so many share a shape: the replicas if they run in step, or else 1
    stc_length_buckets buckets;
    int usual_bucket; // those before it are for long rows

    // Two for each length bucket: that of all micro-batches but the last, and the last's.
    const stc_compiled_model *compiled_models[2 * STC_MAX_LENGTH_BUCKETS];
    int compiled_count;
    const stc_compiled_model *full; // the first, which is the largest

    // The one that the average micro-batch has, and the share of its tokens that have a target.
    const stc_compiled_model *typical;
    double target_share;

    // Of a padding-free batch that has data, and otherwise NULL. The splitter's next split ends it.
    const stc_row_assignment *assignment;
} stc_batch_split;

typedef struct stc_split_options {
    stc_compiled_model_options compiled;
    int64_t micro_batch_rows;

    // As in the trainer's options.
    const char *row_lengths;
    int64_t usual_row_length, usual_source_length;
    stc_padding_free_options padding_free;
} stc_split_options;

// It compiles the model once for each shape of micro-batch, and owns the results. The caller sets
// the options, and leaves the rest zero.
typedef struct stc_batch_splitter {
    stc_split_options options;
    stc_heap heap;
    stc_batch_tensors shapes;
    stc_row_assignment assignment;
    STC_LIST(stc_compiled_model *) compiled_models;
    bool shortens_predictions; // to their rows' lengths, as in the other modes
} stc_batch_splitter;

void stc_batch_splitter_clear(stc_batch_splitter *splitter);

// Checks and splits a batch. It allocates only for a shape that is new.
STC_MUST_USE stc_status stc_split_batch(stc_batch_splitter *splitter, stc_mode mode, int variant,
                                        stc_batch batch, bool needs_data,
                                        stc_batch_split *out_split);

// The same split as with data, but it reads only the rows' lengths and the marks, and so checks no
// row.
STC_MUST_USE stc_status stc_split_outline(stc_batch_splitter *splitter, stc_mode mode, int variant,
                                          stc_batch batch, stc_batch_marks marks,
                                          stc_batch_split *out_split);

// A batch's splits in variants 0 to `variants` - 1, in the splitter's heap. It needs no data.
STC_MUST_USE stc_status stc_split_example(stc_batch_splitter *splitter, stc_mode mode, int variants,
                                          stc_batch example, const stc_batch_split **out_splits);

// How many micro-batches each replica takes.
STC_MUST_USE stc_status stc_count_rounds(const stc_batch_split *split, int replicas,
                                         int *out_rounds);

// Micro-batch j of a batch that has data. Those from the split's count on have no rows.
stc_micro_batch stc_micro_batch_at(const stc_batch_split *split, int64_t j);

// The model FLOPs of a micro-batch. Padding rows do not count, nor a flattened one's padding.
double stc_micro_batch_flops(stc_micro_batch micro_batch);

// The micro-batches of one pass: a round with a long row, or else all rounds up to the next such,
// as far as the pass has room.
typedef struct stc_micro_batch_range {
    int64_t first;
    int64_t count;
    bool long_rows;
} stc_micro_batch_range;

// Of the pass that begins with micro-batch `first` of a batch that has data.
stc_micro_batch_range stc_next_pass(const stc_batch_split *split, int replicas, int64_t first);

#endif
