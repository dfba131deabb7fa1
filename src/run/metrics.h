// A run's metrics.jsonl, which has one line for each step.
#ifndef STC_RUN_METRICS_H
#define STC_RUN_METRICS_H

#include "run/options.h"

// Zero but for its options and paths is a closed one.
typedef struct stc_metrics_log {
    const stc_run_options *options;
    stc_path path, name; // to open it by, and to tell of it by
    FILE *file;
    int64_t last_step;             // that has a line
    double seconds, ideal_seconds; // of the lines that have an MFU
} stc_metrics_log;

// Opens the file or makes it, for a run that goes on after `step`, which is 0 for a new one. It
// drops the steps that are to be taken again, and a line that was torn. If earlier lines are
// missing it warns, and keeps a copy of anything that it drops.
STC_MUST_USE stc_status stc_metrics_open(stc_metrics_log *log, int64_t step, bool keeps_its_line);

// The line has reached the system when this returns.
STC_MUST_USE stc_status stc_metrics_append(stc_metrics_log *log, const stc_step_metrics *metrics);

// Over the lines that have one, or 0.
double stc_metrics_mfu(const stc_metrics_log *log);

// The lines so far have reached the disk when this returns.
STC_MUST_USE stc_status stc_metrics_sync(const stc_metrics_log *log);

void stc_metrics_close(stc_metrics_log *log);

// Calls `visit` with each line of a log.
typedef void stc_metrics_visitor(void *context, int64_t step, const char *line);
STC_MUST_USE stc_status stc_metrics_read_lines(const char *path, stc_metrics_visitor *visit,
                                               void *context);

// Each is NaN where the line has none to speak of. `prefix` is "" or STC_HELD_OUT_PREFIX.
double stc_metrics_number(const char *line, const char *prefix, const char *name);
double stc_metrics_loss(const char *line);

// Calls `visit` with all that each line from step `first` on holds.
typedef void stc_step_visitor(void *context, const stc_step_metrics *metrics);
STC_MUST_USE stc_status stc_metrics_read_steps(const char *path, int64_t first,
                                               stc_step_visitor *visit, void *context);

#endif
