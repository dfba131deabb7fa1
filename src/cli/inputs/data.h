// The files of --data and --val-data as rows for an engine.
#ifndef STC_CLI_INPUTS_DATA_H
#define STC_CLI_INPUTS_DATA_H

#include "cli/inputs/engine.h"

// What the options ask of a data set's files, which needs no model.
stc_dataset_options data_file_options(const settings *s);

// What the engine's model and the options ask of a data set.
stc_dataset_options data_options(const engine *e, const settings *s);

// Refuses a --data that is missing, and a path that leads nowhere, before any download is spent.
STC_MUST_USE stc_status data_check_paths(const engine *e, const settings *s);

// Opens the files of an option such as "--data", and shows the progress if that takes a while.
// Ranks compare the data by its fingerprint, which it then gives; otherwise that is 0.
STC_MUST_USE stc_status data_open(const engine *e, const char *flag, path_list paths,
                                  stc_dataset_options options, stc_dataset **out_dataset,
                                  uint64_t *out_fingerprint);

// The same for --data, with its weights and in the order that the subcommand takes it.
STC_MUST_USE stc_status data_open_given(const engine *e, const settings *s,
                                        stc_dataset **out_dataset, uint64_t *out_fingerprint);

// The same for --val-data, or for what --val-split has held out of `training`.
STC_MUST_USE stc_status data_open_held_out(const engine *e, const settings *s,
                                           const stc_dataset *training, stc_dataset **out_dataset,
                                           uint64_t *out_fingerprint);

// The option that gives the held-out data.
const char *data_held_out_flag(const settings *s);

// The rows that --epochs trains on, a whole number of at least 1. Without it, those of one epoch.
double data_rows_of_epochs(const settings *s, const stc_dataset *dataset);

// Makes this the data that the engine is planned for. Resolves --seq-len.
void data_adopt(engine *e, settings *s, const stc_dataset *dataset);

// Makes room in evaluation for the documents of a held-out row. `held_out` may be NULL.
void data_adopt_held_out(engine *e, const stc_dataset *held_out);

// If the token files were too large to check in full, reads as many of the `batches` from
// `first_row` on as a moment allows. So a short run knows of every bad token that it would meet.
STC_MUST_USE stc_status data_check_start(const engine *e, const char *flag, stc_dataset *dataset,
                                         int64_t first_row, int64_t batch_rows, int64_t batches);

// Tells of what was left out or ignored, and of records that are overlong or have nothing to score.
void data_warn_of_contents(const char *flag, const settings *s, const stc_dataset *dataset);

// The same, and of how the rows were made.
void data_warn(const char *flag, const settings *s, const stc_dataset *dataset);

// Tells of a file of --data that is not what it was when it was read, and gives whether there is
// one.
bool data_warn_of_change(const stc_dataset *dataset);

#endif
