// The folder that a run writes to. Only a run's own files are ever replaced.
#ifndef STC_RUN_FOLDER_FOLDER_H
#define STC_RUN_FOLDER_FOLDER_H

#include "run/folder/lock.h"
#include "run/metrics.h"
#include "run/tensorboard/tensorboard.h"

#define STC_RUNS_FOLDER "runs" // holds the folders of runs that name none

// A run makes this file before the others, so it marks a folder as a run's.
#define STC_METRICS_NAME "metrics.jsonl"
#define STC_SUMMARY_NAME "summary.json"
#define STC_REPORT_NAME "report.html"
#define STC_MODEL_NAME "model"

// Zero is a closed one.
typedef struct stc_run_files {
    const stc_run_options *options;
    stc_path path; // as the user knows it

    // Once the folder is claimed these go through its lock, and are not for the user's eyes.
    stc_path summary_path, report_path, model_path, checkpoints_path, trace_path;
    stc_path saved_marker_path;      // a file that is there once a step has been saved
    stc_path model_step_path;        // a file with the step that model/ holds
    stc_metrics_log metrics;         // only rank 0 opens it
    stc_tensorboard_log tensorboard; // likewise
    stc_run_lock lock;
} stc_run_files;

// ---- For every rank ----

// Has rank 0 check the paths of the folder and the trace. It locks a folder that holds a run
// already, and changes nothing else. From here on the paths are known, if a folder was named.
STC_MUST_USE stc_status stc_run_files_check(stc_run_files *folder, const stc_run_options *options);

// Makes the folder and locks it, unless that was done. Where steps are saved, all ranks must see
// it.
STC_MUST_USE stc_status stc_run_files_claim(stc_run_files *folder, bool saves_steps);

// Where the folder is now: `path`, unless it has been moved since it was claimed.
stc_path stc_run_files_name(const stc_run_files *folder);

// Takes a status, and gives one that calls the folder by that name.
STC_MUST_USE stc_status stc_run_files_name_paths(const stc_run_files *folder, stc_status status);

void stc_run_files_close(stc_run_files *folder);

// ---- For rank 0 ----

// Refuses paths that cannot be written, or whose writing would lose something of the user's. It
// changes nothing.
STC_MUST_USE stc_status stc_run_files_check_paths(const stc_run_files *folder);

// Whether a run has begun in it.
bool stc_run_files_hold_a_run(const stc_run_files *folder);

// Whether it has a model or saved steps, of this run or one that was replaced.
bool stc_run_files_hold_weights(const stc_run_files *folder);

// The step of this run that model/ holds; 0 for none.
STC_MUST_USE stc_status stc_run_files_model_step(const stc_run_files *folder, int64_t *out_step);
STC_MUST_USE stc_status stc_run_files_mark_model(const stc_run_files *folder, int64_t step);

// Where model/ is ahead of the resumed step, the lines that led to it stay for good, in a copy.
STC_MUST_USE stc_status stc_run_files_keep_metrics_of_model(const stc_run_files *folder,
                                                            int64_t step);

// When there is no step to resume. Refuses a folder whose steps have been taken away, as when
// checkpoints/ led to a scratch disk that was purged.
STC_MUST_USE stc_status stc_run_files_check_never_saved(const stc_run_files *folder);

// Leaves the file that the check above looks for.
STC_MUST_USE stc_status stc_run_files_mark_saved(const stc_run_files *folder);

// Removes the summary and the report, which the coming steps would make untrue.
STC_MUST_USE stc_status stc_run_files_remove_results(const stc_run_files *folder);

// Takes an earlier run's metrics and saved steps out of the way. Its weights stay, in both their
// forms, until this run has some to put in their place: model/ until it writes its own, and the
// steps until it has finished.
STC_MUST_USE stc_status stc_run_files_start_afresh(stc_run_files *folder);

#endif
