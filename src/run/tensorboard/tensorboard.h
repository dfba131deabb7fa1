// A run's metrics as TensorBoard's event files. They only repeat metrics.jsonl and the score before
// step 1, so whatever they lack is filled in when the run is resumed.
//
// Each start cuts the earlier files back to the steps before the one that it resumes, and writes a
// new file from there. So the files hold each step once. A TensorBoard that is already running
// reads on only in the newest file, and drops the later steps that it has when it meets an earlier
// one.
#ifndef STC_RUN_TENSORBOARD_TENSORBOARD_H
#define STC_RUN_TENSORBOARD_TENSORBOARD_H

#include "run/metrics.h"

// Zero is a closed one.
typedef struct stc_tensorboard_log {
    const stc_metrics_log *metrics; // beside which the files lie
    FILE *file;
    int64_t next_step;    // the first that the files lack; 0 is the score before step 1
    int64_t newest_stamp; // in the names of the files
} stc_tensorboard_log;

// Drops the events of `step` and later ones, and all that follow a damaged or missing one. Event
// files that no run wrote are left alone.
STC_MUST_USE stc_status stc_tensorboard_rewind(stc_tensorboard_log *log,
                                               const stc_metrics_log *metrics, int64_t step);

// After rewinding. Begins a file, with all the run's steps so far that the others lack.
STC_MUST_USE stc_status stc_tensorboard_open(stc_tensorboard_log *log, const stc_run_state *state);

// The event has reached the system when this returns. A failure is no reason to end a run, so it
// only warns, and closes the log. A closed one takes nothing.
void stc_tensorboard_append(stc_tensorboard_log *log, const stc_step_metrics *metrics);

void stc_tensorboard_close(stc_tensorboard_log *log);

#endif
