// One of a corpus's rows, as a batch holds it.
#ifndef STC_IO_DATA_ROW_H
#define STC_IO_DATA_ROW_H

#include "io/data/corpus.h"

typedef struct stc_row {
    int32_t *inputs, *targets; // each has facts.row_length
    int32_t *length;
    int32_t *positions; // as many, or NULL without facts.has_positions
} stc_row;

// The epoch decides only which tokens are masked.
STC_MUST_USE stc_status stc_row_read(const stc_corpus *corpus, stc_cursor *cursor, int64_t epoch,
                                     int64_t index, stc_row out_row);

// What the index says of a row: its length, and the sum of the squares of its documents' lengths.
// It reads no tokens.
STC_MUST_USE stc_status stc_row_measure(const stc_corpus *corpus, int64_t index,
                                        int32_t *out_length, int64_t *out_squares);

#endif
