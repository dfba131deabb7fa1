// The options that lay a model out over ranks: checking them, and handing them to the trainer.
#ifndef STC_CLI_OPTIONS_LAYOUT_H
#define STC_CLI_OPTIONS_LAYOUT_H

#include "cli/options/micro_batch.h"

// Resolves --pp and --dp as far as the other options fix them. `ranks` counts those that were
// started or described, and is 0 for threads.
STC_MUST_USE stc_status layout_check(settings *s, const stc_model *model, int ranks);

// The part of that which concerns only --tp, --cp and the model.
STC_MUST_USE stc_status layout_check_degrees(const settings *s, const stc_model *model);

// Whether a schedule's file suits --pp, which it sets, and a step of `batch_rows`, unless that is
// 0.
STC_MUST_USE stc_status layout_check_schedule(settings *s, int64_t batch_rows);

// Resolves --precision and --micro-batch-size, unless they were given or come from a saved run.
void layout_suit_device(settings *s, micro_batch_workload workload);

// The dtype that an option names, as "bf16".
stc_dtype layout_dtype(const char *name);

// Fills in the trainer's options of layout and precision. They point into `s`.
void layout_request(const settings *s, stc_trainer_options *options);

// Of the whole mesh, and of those that have the same layers. The latter are numbered in a row.
int layout_rank_count(stc_layout layout);
int layout_ranks_per_stage(stc_layout layout);

// Resolves the rest as the trainer chose.
void layout_adopt(settings *s, stc_layout layout);

#endif
