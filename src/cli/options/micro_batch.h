// The default --micro-batch-size, and the warning for a step that cannot keep its ranks busy.
#ifndef STC_CLI_OPTIONS_MICRO_BATCH_H
#define STC_CLI_OPTIONS_MICRO_BATCH_H

#include "cli/options/options.h"

typedef struct micro_batch_workload {
    const stc_language_model *model;
    int64_t gpus;                   // all that the job was given, even if its layout uses fewer
    const stc_row_statistics *rows; // NULL if the rows are all full
    int sequences;                  // how many times a row may hold --seq-len tokens
} micro_batch_workload;

// The rows decide the result's bits, so --pp, --dp and a built-in --schedule have no say in them,
// and under --exact neither have the GPUs.
int64_t micro_batch_default_rows(const settings *s, micro_batch_workload work);

// Says so if a step has too few micro-batches for its ranks, or a count that its replicas cannot
// share, and what to change.
void micro_batch_warn_if_too_few(const settings *s, micro_batch_workload work, stc_layout layout);

#endif
