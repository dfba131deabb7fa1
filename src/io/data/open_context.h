// What the readers of every kind of file share while a data set opens.
#ifndef STC_IO_DATA_OPEN_CONTEXT_H
#define STC_IO_DATA_OPEN_CONTEXT_H

#include <stagecoach/dataset.h>

#include "base/names.h"
#include "base/threads/pool.h"

typedef struct stc_open_context {
    const stc_dataset_options *options; // with `vocabulary` and `positions` resolved
    stc_heap *heap;                     // lives as long as the data set
    stc_pool *pool;
    struct stc_source_file *file; // the one being read
    int64_t bytes_before;         // of the files that are done
    int64_t total_bytes;
} stc_open_context;

// Counts the files' bytes, and starts the pool, which the caller destroys.
STC_MUST_USE stc_status stc_open_context_begin(stc_open_context *context, stc_names paths);

// Of a row's tokens, or with a format of each sequence's.
static inline int64_t stc_row_limit(const stc_dataset_options *options) {
    return options->row_length ? options->row_length : options->positions;
}

// Refuses a record that needs more than `limit`, if the options say that an overlong one is
// refused.
STC_MUST_USE stc_status stc_check_row_length(const stc_dataset_options *options, int64_t needed,
                                             int64_t limit);

// The current file has been read up to `offset`.
STC_MUST_USE stc_status stc_report_reading(const stc_open_context *context, int64_t offset);

// Refuses to go on without a tokenizer. `what` needs one, as "text".
STC_MUST_USE stc_status stc_need_tokenizer(const stc_dataset_options *options, const char *what);

// Refuses the first of these ids that is outside the vocabulary.
STC_MUST_USE stc_status stc_check_vocabulary(const stc_dataset_options *options, const int32_t *ids,
                                             int64_t count);

#endif
