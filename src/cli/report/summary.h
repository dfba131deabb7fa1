// What a training run tells of itself: a few lines before it starts, and summary.json at its end.
#ifndef STC_CLI_REPORT_SUMMARY_H
#define STC_CLI_REPORT_SUMMARY_H

#include "cli/inputs/engine.h"

#include <jansson.h>

// The model, the data and the layout, on stderr. The run takes `run_rows` in all.
void summary_announce(const engine *e, const settings *s, const stc_dataset *data,
                      int64_t run_rows);

// It has room for a reason that cuDNN gives.
typedef struct sentence {
    char text[768];
} sentence;

// For GPUs: how many graphs they capture, and which attention they use.
sentence summary_format_kernels(const engine *e);

// As "4 rows in a micro-batch", and whether that is only the average of balanced ones.
sentence summary_format_micro_batch(const engine *e, const settings *s);

// What stc_trainer_print_summary prints.
json_t *summary_of_trainer(const engine *e);

// The command's own members of summary.json.
json_t *summary_as_json(const engine *e, const settings *s, const stc_dataset *data,
                        double export_val_loss);

// The summary in brief, on stdout.
void summary_print(const settings *s, const stc_run *run, const char *unit, double export_val_loss);

#endif
