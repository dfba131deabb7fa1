// A run's metrics.jsonl, which has one line for each step.
#ifndef STC_CLI_RUN_METRICS_H
#define STC_CLI_RUN_METRICS_H

#include <stagecoach/file.h>

#include <stdint.h>
#include <stdio.h>

typedef struct step_metrics {
    int64_t step, tokens;
    double loss, grad_norm, lr, seconds;
    double val_loss; // NaN where it was not measured
    double loss_scale;
    double ideal_seconds; // for its model FLOPs at the GPUs' peak; 0 if that is not known
    bool overflowed, skipped;
} step_metrics;

// Of the whole run, with the parts before it was resumed.
typedef struct run_totals {
    step_metrics last;
    int64_t rows; // that have been taken, and so the place in the data of the next
    int64_t tokens;
    double seconds;
    int64_t end_row; // where --epochs ends the run; 0 if --steps does

    // Once the steps have ended.
    double mfu;             // 0 if it is not known
    int64_t best_step;      // of the saved steps that were scored; 0 for none
    double best_val_loss;   // of that step
    double export_val_loss; // of a model/ that is narrower than the weights; otherwise NaN
} run_totals;

// Zero but for its paths is a closed one.
typedef struct metrics_log {
    stc_path path, name; // to open it by, and to tell of it by
    FILE *file;
    int64_t last_step;             // that has a line
    double seconds, ideal_seconds; // of the lines that have an MFU
} metrics_log;

// Opens the file or makes it, for a run that goes on after `step`, which is 0 for a new one. It
// cuts off the steps that are to be taken again, and a line that was torn. If earlier lines are
// missing it warns, and keeps a copy of anything that it cuts.
STC_MUST_USE stc_status metrics_open(metrics_log *log, int64_t step, bool keeps_its_line);

// The line has reached the system when this returns.
STC_MUST_USE stc_status metrics_append(metrics_log *log, const step_metrics *metrics);

// Over the lines that have one, or 0.
double metrics_mfu(const metrics_log *log);

// The lines so far have reached the disk when this returns.
STC_MUST_USE stc_status metrics_sync(const metrics_log *log);

void metrics_close(metrics_log *log);

// Calls `visit` with each line of a log. Each loss is NaN where the line has none to speak of.
typedef void metrics_visitor(void *context, int64_t step, double loss, double val_loss);
STC_MUST_USE stc_status metrics_read_losses(const char *path, metrics_visitor *visit,
                                            void *context);

#endif
