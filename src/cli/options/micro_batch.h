// The default --micro-batch-size, and the warning for a step that cannot keep its ranks busy.
#ifndef STC_CLI_OPTIONS_MICRO_BATCH_H
#define STC_CLI_OPTIONS_MICRO_BATCH_H

#include "cli/options/options.h"

// The rows of a micro-batch on `gpus` GPUs, which are all that the job was given, even if its
// layout uses fewer. The rows decide the result's bits, so --pp, --dp and --schedule have no say in
// them, and under --exact neither has `gpus`.
int64_t micro_batch_default_rows(const settings *s, const stc_language_model *model, int64_t gpus);

// Says so if a step has too few micro-batches for its ranks, and what to change.
void micro_batch_warn_if_too_few(const settings *s, const stc_language_model *model,
                                 stc_layout layout, int64_t gpus);

#endif
