// The folder that a training run writes to. Only a run's own files are ever replaced.
#ifndef STC_CLI_RUN_FOLDER_H
#define STC_CLI_RUN_FOLDER_H

#include "options.h"

#include <stdio.h>

// Zero is a closed one.
typedef struct run_folder {
    stc_path path, metrics_path, summary_path, report_path, model_path;
    stc_path rescue_path; // for the last weights of a run that fails
    FILE *metrics;
} run_folder;

// One line of metrics.jsonl.
typedef struct step_metrics {
    int64_t step, tokens;
    double loss, grad_norm, lr, seconds;
    double val_loss; // NaN where it was not measured
    double loss_scale;
    bool overflowed, skipped;
} step_metrics;

// Refuses an --out or a --trace that cannot be written, or whose writing would lose something of
// the user's. It changes nothing.
STC_MUST_USE stc_status run_folder_check(const settings *s);

// Makes the folder, and the trace's, and removes an earlier run's metrics, summary and report. Its
// weights stay until this run has some to put in their place. Resolves --out.
STC_MUST_USE stc_status run_folder_open(run_folder *folder, settings *s);

// The line has reached the system when this returns.
STC_MUST_USE stc_status run_folder_log(run_folder *folder, const step_metrics *metrics);

// Removes what an earlier run that failed has left.
STC_MUST_USE stc_status run_folder_discard_rescue(const run_folder *folder);

void run_folder_close(run_folder *folder);

#endif
