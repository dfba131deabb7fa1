// What train, eval and generate share: a model, checked against the options, on a pipeline.
#ifndef STC_CLI_JOB_H
#define STC_CLI_JOB_H

#include "options.h"

// It starts as zero but for its world. Close it whether or not opening and starting succeeded.
// Every rank of the world makes each call, and all of them get the same outcome.
typedef struct job {
    stc_group *world; // NULL with no launcher
    stc_language_model language_model;
    stc_trainer *trainer;
} job;

// Opens the model and checks the options that depend on it, reading no weights. Resolves
// --tokenizer and --seq-len.
STC_MUST_USE stc_status job_open(job *j, settings *s);

// Opens the files of an option such as "--data", as rows for this job.
STC_MUST_USE stc_status job_open_data(const job *j, const settings *s, const char *flag,
                                      path_list paths, bool shuffle, stc_dataset **out_dataset);

// Plans for batches as large as `example`, starts the ranks and fills the weights. Resolves the
// options of the layout.
STC_MUST_USE stc_status job_start(job *j, settings *s, stc_mode purpose, stc_batch example);

// Writes the weights as they are now, as a Hugging Face folder.
STC_MUST_USE stc_status job_save(const job *j, const char *folder);

// Warns that the model was never trained, if so.
void job_warn_if_fresh(const job *j, const settings *s);

void job_close(job *j);

#endif
