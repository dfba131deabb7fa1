// Checking a batch, and finding a micro-batch's part of each of its tensors.
#ifndef STC_MODEL_BATCH_BATCH_H
#define STC_MODEL_BATCH_BATCH_H

#include <stagecoach/batch.h>
#include <stagecoach/status.h>

// Checks names, types and row counts, and with `needs_data`, that there is data.
STC_MUST_USE stc_status stc_batch_check(stc_batch batch, bool needs_data, int64_t *out_rows);

// The tensors that tell of a partial batch. Each is NULL if the batch lacks it.
typedef struct stc_batch_marks {
    const stc_batch_tensor *filled_rows, *squared_lengths;
} stc_batch_marks;

// Gives the tensors that are the model's. `out_marks` may be NULL.
stc_batch stc_batch_without_marks(stc_batch batch, stc_batch_marks *out_marks);
STC_MUST_USE stc_status stc_batch_check_marks(stc_batch_marks marks, int64_t rows);

// NULL if there is none of that name.
const stc_batch_tensor *stc_batch_find(stc_batch batch, const char *name);

// The type of a tensor's part in a micro-batch of `rows` rows.
stc_type stc_micro_batch_type(const stc_batch_tensor *tensor, int64_t rows);

// A row of a batch, without its padding.
typedef struct stc_batch_row {
    int64_t index;
    int32_t length;
    double pairs; // the sum of its documents' squared lengths
} stc_batch_row;

// The rows that a micro-batch takes: those from `first_row` on, or those of a list, end to end.
typedef struct stc_batch_part {
    int64_t first_row;
    const stc_batch_row *rows; // NULL unless it is flattened
    int64_t row_count;
    int64_t padding_rows; // so many of the micro-batch's last rows are not the batch's
} stc_batch_part;

int64_t stc_part_tokens(stc_batch_part part);

// Elements that lie together in a tensor of the batch.
typedef struct stc_element_run {
    int64_t first;
    int64_t count;
} stc_element_run;

// A part's elements of one tensor, in their order. The part has the type `type`, which may be
// shorter along axis 1.
typedef struct stc_element_runs {
    int64_t count;
    int64_t first, length, stride; // in elements; where there are rows, `length` is for a token
    const stc_batch_row *rows;
} stc_element_runs;

stc_element_runs stc_micro_batch_runs(const stc_batch_tensor *tensor, stc_batch_part part,
                                      stc_type type);
stc_element_run stc_run_at(const stc_element_runs *runs, int64_t index);

// Copies those elements to host memory, and gives their count.
int64_t stc_copy_micro_batch(const stc_batch_tensor *tensor, stc_batch_part part, stc_type type,
                             char *to);

// How many entries of an integer tensor are not STC_IGNORE, in a part and in the whole.
int64_t stc_count_targets(const stc_batch_tensor *tensor, stc_batch_part part, stc_type type);
int64_t stc_batch_count_targets(const stc_batch_tensor *tensor);

#endif
