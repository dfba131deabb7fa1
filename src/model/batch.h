// Checking a batch, and finding a micro-batch's part of each of its tensors.
#ifndef STC_MODEL_BATCH_H
#define STC_MODEL_BATCH_H

#include <stagecoach/batch.h>
#include <stagecoach/status.h>

// Checks names, types and row counts, and with `needs_data`, that there is data.
STC_MUST_USE stc_status stc_batch_check(stc_batch batch, bool needs_data, int64_t *out_rows);

// NULL if there is none of that name.
const stc_batch_tensor *stc_batch_find(stc_batch batch, const char *name);

// The type of a tensor's part in a micro-batch of `rows` rows.
stc_type stc_micro_batch_type(const stc_batch_tensor *tensor, int64_t rows);

// Where a part lies in its tensor, in elements.
typedef struct stc_runs {
    int64_t first;
    int64_t count;
    int64_t length;
    int64_t stride;
} stc_runs;

// The part has that type, or one that is shorter along axis 1. The second copies it to host memory.
stc_runs stc_micro_batch_runs(const stc_batch_tensor *tensor, int64_t first_row, stc_type part);
void stc_copy_micro_batch(const stc_batch_tensor *tensor, int64_t first_row, stc_type part,
                          char *to);

// How many entries of an integer tensor are STC_IGNORE in a part, and are not in the whole.
int64_t stc_count_ignored(const stc_batch_tensor *tensor, int64_t first_row, stc_type part);
int64_t stc_batch_count_targets(const stc_batch_tensor *tensor);

#endif
