// A data set's batch of which only the first rows count. It keeps its shape, so it runs the plan
// that was checked for a full one, also where a schedule's file fixes the count of micro-batches.
#ifndef STC_CLI_COMMANDS_TRAIN_SHORT_BATCH_H
#define STC_CLI_COMMANDS_TRAIN_SHORT_BATCH_H

#include <stagecoach/records.h>

// Zero is an empty one.
typedef struct short_batch {
    stc_batch_tensor tensors[STC_MOST_ROW_TENSORS];
    char *numbers;
} short_batch;

// Points `batch` into `storage`, where rows past the first `rows` have one token, and otherwise
// their format's padding.
STC_MUST_USE stc_status short_batch_make(short_batch *storage, const stc_record_format *format,
                                         int64_t rows, stc_batch *batch);
void short_batch_release(short_batch *storage);

// What that allocates.
int64_t short_batch_bytes(stc_batch batch);

#endif
