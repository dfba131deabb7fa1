// One of a mixture's rows, as a batch holds it.
#ifndef STC_IO_DATA_ROW_H
#define STC_IO_DATA_ROW_H

#include "io/data/mixture/mixture.h"

// Where it lies in each of a batch's tensors, in their order. All have numbers of four bytes.
typedef struct stc_row {
    int32_t *tensors[STC_MOST_ROW_TENSORS];
    bool needs_computed; // otherwise a computed tensor that has not been set gives its padding
} stc_row;

// The epoch decides only which tokens are masked.
STC_MUST_USE stc_status stc_row_read(const stc_mixture *mixture, stc_cursor *cursor, int64_t epoch,
                                     int64_t index, stc_row out_row);

// What the index says of a row: each of its lengths, and the sum of the squares of its documents'
// lengths. It reads no tokens.
STC_MUST_USE stc_status stc_row_measure(const stc_mixture *mixture, int64_t index,
                                        int32_t *out_lengths, int64_t *out_squares);

#endif
