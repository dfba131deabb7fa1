// A mixture's rows as batches, whole or partial. While the caller uses one, a thread reads the
// next.
#ifndef STC_IO_DATA_BATCH_READER_H
#define STC_IO_DATA_BATCH_READER_H

#include "io/data/readahead.h"
#include "io/data/row.h"

// Chooses the rows to read by a batch's outline. It runs on the caller's thread, for the batch that
// is asked for and for the next.
typedef struct stc_row_selector {
    stc_status (*select)(void *context, stc_batch outline, bool *out_wanted);
    void *context;
} stc_row_selector;

// What the index says of the rows from place `first` on. With no rows it holds nothing.
typedef struct stc_outline {
    int64_t first, rows;
    int32_t *lengths[STC_MOST_RECORD_LENGTHS];
    int64_t *squared_lengths;
} stc_outline;

typedef struct stc_batch_buffer {
    int64_t first, rows;
    int32_t *tensors[STC_MOST_ROW_TENSORS]; // in a batch's order; NULL for the lengths
    stc_outline outline;                    // reading a row gives its lengths too
    bool *wanted, *filled;
} stc_batch_buffer;

// It starts as zero, and must not move. Close it whether or not opening succeeded.
typedef struct stc_batch_reader {
    const stc_mixture *mixture;
    stc_readahead *readahead;
    stc_cursor cursor;
    stc_batch_buffer buffers[2];
    int next;        // the buffer that the caller is not using
    bool is_partial; // the last batch was, so the thread also reads `after_next`
    stc_outline after_next;
    bool in_stored_order; // as in stc_dataset_stored_batch
    int tensor_count;
    int64_t widths[STC_MOST_ROW_TENSORS]; // a row's numbers in each tensor
    stc_batch_tensor tensors[STC_MOST_ROW_TENSORS + 2];
} stc_batch_reader;

// The buffers are in the mixture's heap.
STC_MUST_USE stc_status stc_batch_reader_open(stc_batch_reader *reader, stc_mixture *mixture,
                                              int64_t most_rows);
void stc_batch_reader_close(stc_batch_reader *reader);

stc_batch stc_batch_reader_example(stc_batch_reader *reader, int64_t rows);

// Waits for the thread and drops what it has read, so that the rows or their order may change.
void stc_batch_reader_forget(stc_batch_reader *reader);

// With no selector the batch is whole. Rows that were not foreseen are read now, and a failure to
// read ahead is told only to who asks for the rows that caused it.
STC_MUST_USE stc_status stc_batch_reader_take(stc_batch_reader *reader, int64_t first, int64_t rows,
                                              const stc_row_selector *selector,
                                              stc_batch *out_batch);

// stc_dataset_batch, with a selector or NULL.
STC_MUST_USE stc_status stc_dataset_select(stc_dataset *dataset, int64_t first, int64_t rows,
                                           const stc_row_selector *selector, stc_batch *out_batch);

#endif
