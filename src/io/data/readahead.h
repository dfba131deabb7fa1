// Fills the next batch on a thread of its own, while the caller uses the one before.
//
//     caller   take 0 ──── step ──── take 1 ──── step ──── take 2
//     thread           fill 1                fill 2                fill 3
#ifndef STC_IO_DATA_READAHEAD_H
#define STC_IO_DATA_READAHEAD_H

#include <stagecoach/status.h>

#include <stdint.h>

typedef struct stc_readahead stc_readahead;

// Reads rows into buffer 0 or 1. No two calls overlap.
typedef stc_status stc_batch_reader(void *context, int buffer, int64_t first, int64_t rows);

STC_MUST_USE stc_status stc_readahead_create(stc_batch_reader *read, void *context,
                                             stc_readahead **out_readahead);
void stc_readahead_destroy(stc_readahead *readahead);

// Gives the buffer that holds these rows until the next call, and starts on as many after them.
// Rows that were not foreseen are read now. A failure to read ahead is told only to who asks for
// the rows that caused it.
STC_MUST_USE stc_status stc_readahead_take(stc_readahead *readahead, int64_t first, int64_t rows,
                                           int *out_buffer);

#endif
