// The tensors of an engine's batches, whatever its task.
#ifndef STC_CLI_INPUTS_SHAPES_H
#define STC_CLI_INPUTS_SHAPES_H

#include "cli/inputs/engine.h"

// The task's, adapted to the model. It has several documents if the engine's rows were packed.
stc_record_format shapes_format(const engine *e);

// The name of the first tensor of lengths.
const char *shapes_row_lengths(const engine *e);

// How many times a row may hold --seq-len tokens.
int shapes_sequences(const engine *e);

// Those of the engine's data, as far as the options allow. With no data, the most that they allow.
stc_row_widths shapes_widths(const engine *e, const settings *s);

// The most input tokens in a row.
int64_t shapes_sum(stc_row_widths widths);

typedef struct batch_shapes {
    stc_batch_tensor items[STC_MOST_ROW_TENSORS];
} batch_shapes;

// A batch of those widths, with no data. It points into `storage`.
stc_batch shapes_example(const engine *e, const settings *s, int64_t rows, batch_shapes *storage);

// Whether a tensor of a batch holds lengths.
bool shapes_are_lengths(const stc_record_format *format, const char *name);

// In the first rows of a batch, which may be partial.
int64_t shapes_count_inputs(const engine *e, stc_batch batch, int64_t rows);

#endif
