// What train, eval and generate share: a model, checked against the options, on a pipeline.
#ifndef STC_CLI_JOB_H
#define STC_CLI_JOB_H

#include "options.h"

// It starts as zero but for its world. Close it whether or not opening and starting succeeded.
// Every rank of the world makes each call, and all of them get the same outcome.
typedef struct job {
    stc_group *world; // NULL with no launcher
    stc_language_model language_model;

    // Data that is tokens already needs no tokenizer, so a model may come without one that we read.
    stc_tokenizer *tokenizer;
    stc_status why_no_tokenizer;
    bool has_no_text; // so none is even looked for

    bool ragged; // its rows differ in length
    stc_trainer *trainer;
} job;

// Opens the model and the tokenizer, downloading what it must, and checks the options that depend
// on them. It reads no weights. Resolves --tokenizer. Calling it again opens only the model again.
STC_MUST_USE stc_status job_open(job *j, settings *s, stc_language_model_options options);

// Refuses to go on without a tokenizer. `what` needs one, as "--prompt".
STC_MUST_USE stc_status job_need_tokenizer(const job *j, const char *what);

// Plans for batches as large as `example`, starts the ranks and fills the weights. Resolves the
// options of the layout.
STC_MUST_USE stc_status job_start(job *j, settings *s, stc_mode purpose, stc_batch example);

// The planning alone, for training. `cluster` may be NULL.
STC_MUST_USE stc_status job_plan(job *j, settings *s, stc_batch example,
                                 const stc_cluster *cluster);

// Writes the weights as they are now, as a Hugging Face folder. `dtype` is as --export-dtype, or
// NULL for the one that each tensor had in the source.
STC_MUST_USE stc_status job_save(const job *j, const settings *s, const char *dtype,
                                 const char *folder);

// Warns that the model was never trained, if so.
void job_warn_if_fresh(const job *j, const settings *s);

void job_close(job *j);

#endif
