// Replicas whose layers have collectives along dp all run micro-batches of one shape. So padding
// rows fill up one that is short or empty, and the row mask tells the layers which rows are real:
//
//     tokens   │ a a a │      targets   │ a a a │      mask   │ 1 │
//              │ 0 0 0 │                │ I I I │             │ 0 │      I is STC_IGNORE
#ifndef STC_MODEL_BATCH_PADDING_ROWS_H
#define STC_MODEL_BATCH_PADDING_ROWS_H

#include "model/batch/batch.h"

#define STC_ROW_MASK "row mask" // f32[rows]

// The type of the real rows in a micro-batch's tensor of that shape.
stc_type stc_real_rows_type(const stc_batch_tensor *shape, stc_batch_part part);

// Copies a tensor's rows to host memory, and pads them to that shape.
void stc_copy_padded_rows(const stc_batch_tensor *tensor, stc_batch_part part,
                          const stc_batch_tensor *shape, bool is_targets, char *to);

void stc_write_row_mask(int64_t rows, stc_batch_part part, float *to);

#endif
