// The folder that a training run writes to. Only a run's own files are ever replaced.
//
// Every rank makes each call that takes a world, which may be NULL, and gets the same outcome.
#ifndef STC_CLI_RUN_RUN_FOLDER_H
#define STC_CLI_RUN_RUN_FOLDER_H

#include "cli/options/options.h"
#include "cli/run/metrics.h"
#include "cli/run/run_lock.h"

#define RUNS_FOLDER "runs" // holds the folders of runs with no --out

// A run makes this file before the others, so it marks a folder as a run's.
#define METRICS_NAME "metrics.jsonl"

// Zero is a closed one.
typedef struct run_folder {
    stc_path path; // as the user knows it

    // Once the folder is claimed these go through its lock, and are not for the user's eyes.
    stc_path summary_path, report_path, model_path, checkpoints_path, trace_path;
    stc_path witness_path;    // a file that is there once a step has been saved
    stc_path model_step_path; // a file with the step that model/ holds
    metrics_log metrics;      // only the leader opens it
    run_lock lock;
} run_folder;

// Has the leader check --out and --trace. It locks a folder that holds a run already, and changes
// nothing else. From here on the paths are known, if --out was given.
STC_MUST_USE stc_status run_folder_check(run_folder *folder, const settings *s, stc_group *world);

// Makes the folder and locks it, unless that was done. Resolves --out.
STC_MUST_USE stc_status run_folder_claim(run_folder *folder, settings *s, stc_group *world);

// Where the folder is now: `path`, unless it has been moved since it was claimed.
stc_path run_folder_name(const run_folder *folder);

// Takes a status, and gives one that calls the folder by that name.
STC_MUST_USE stc_status run_folder_name_paths(const run_folder *folder, stc_status status);

// For the leader. Whether a run has begun in it.
bool run_folder_holds_a_run(const run_folder *folder);

// For the leader. Whether it has a model or saved steps, of this run or one that was replaced.
bool run_folder_holds_weights(const run_folder *folder);

// For the leader. The step of this run that model/ holds; 0 for none.
int64_t run_folder_model_step(const run_folder *folder);
STC_MUST_USE stc_status run_folder_note_a_model(const run_folder *folder, int64_t step);

// For the leader, when --resume has found no step. Refuses a folder whose steps have been taken
// away, as when checkpoints/ led to a scratch disk that was purged.
STC_MUST_USE stc_status run_folder_check_never_saved(const run_folder *folder);

// For the leader. Leaves the proof that the check above looks for.
STC_MUST_USE stc_status run_folder_note_a_save(const run_folder *folder);

// For the leader. Removes the summary and the report, which the coming steps would belie.
STC_MUST_USE stc_status run_folder_remove_results(const run_folder *folder);

// For the leader. Takes an earlier run's metrics and saved steps out of the way. Its weights stay,
// in both their forms, until this run has some to put in their place: model/ until it writes
// its own, and the steps until it has finished.
STC_MUST_USE stc_status run_folder_start_afresh(run_folder *folder);

void run_folder_close(run_folder *folder);

#endif
