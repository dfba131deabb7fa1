// What a training run tells of itself: a few lines before it starts, and summary.json at its end.
#ifndef STC_CLI_REPORT_SUMMARY_H
#define STC_CLI_REPORT_SUMMARY_H

#include "cli/inputs/engine.h"
#include "cli/run/metrics.h"

#include <jansson.h>

// The model, the data and the layout, on stderr.
void summary_announce(const engine *e, const settings *s, const stc_dataset *data);

// It has room for a reason that cuDNN gives.
typedef struct sentence {
    char text[768];
} sentence;

// For GPUs: how many graphs they capture, and which attention they use.
sentence summary_format_kernels(const stc_trainer *trainer);

// Whether the last step has been taken, and scored if there is anything to score.
bool summary_is_finished(const settings *s, const run_totals *totals);

json_t *summary_as_json(const engine *e, const settings *s, const stc_dataset *data,
                        const run_totals *totals);

// Three of its parts.
json_t *summary_kernels_as_json(const stc_trainer *trainer);
json_t *summary_layout_as_json(const engine *e, const settings *s);
json_t *summary_ranks_as_json(const stc_trainer *trainer);

// The same in brief, on stdout. `first_step` is the one that this start began with.
void summary_print(const settings *s, const run_totals *totals, const char *folder,
                   int64_t first_step);

#endif
