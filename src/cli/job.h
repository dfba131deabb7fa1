// What train, eval and generate share: a model, checked against the options, on a pipeline.
#ifndef STC_CLI_JOB_H
#define STC_CLI_JOB_H

#include "options.h"
#include "words.h"

// What a job takes from a saved step: all that it has, but for what is said here.
typedef struct job_resumed {
    const stc_saved *step; // NULL for none
    bool other_model;      // --model gives the config, and the step only the weights
    bool named_tokenizer;  // --tokenizer is to be read
    bool other_optimizer;
} job_resumed;

// It starts as zero but for its world and what it resumes. Close it whether or not opening and
// starting succeeded. Every rank of the world makes each call, and all of them get the same
// outcome.
typedef struct job {
    stc_group *world; // NULL with no launcher
    job_resumed resumed;
    stc_language_model language_model;

    // Data that is tokens already needs no tokenizer, so a model may come without one that we read.
    stc_tokenizer *tokenizer;
    stc_status why_no_tokenizer;
    bool has_no_text;  // so none is even looked for
    bool keeps_tokens; // it will not train, so a chat's markers do not become new tokens
    int added_tokens;  // the markers that got new rows, in place of or beyond the source's
    phrase chat_date;  // empty for the template's own

    bool ragged;  // its rows differ in length
    int64_t gpus; // that it was given, once it is started or planned; its layout may use fewer
    stc_trainer *trainer;
    double stop_at; // when scoring gives up, on stc_clock_seconds; 0 for never
} job;

// Opens the model and the tokenizer, downloading what it must, and checks the options that depend
// on them. Resolves --tokenizer, and adds the markers of --chat-template to both. Calling it again
// opens only the model again.
STC_MUST_USE stc_status job_open(job *j, settings *s, stc_language_model_options options);

// For a job with no model: opens --tokenizer, or else bytes, as job_open would.
STC_MUST_USE stc_status job_open_tokenizer(job *j, const settings *s);

// Refuses to go on without a tokenizer. `what` needs one, as "--prompt".
STC_MUST_USE stc_status job_need_tokenizer(const job *j, const char *what);

// Some chat templates write today's date. This keeps to `earlier`, or else to the day that it is
// now, so that a run has the same tokens whenever it is resumed.
STC_MUST_USE stc_status job_fix_chat_date(job *j, const settings *s, const char *earlier);
const char *job_chat_date(const job *j); // NULL for none

// Plans for batches as large as `example`, starts the ranks and fills the weights. Resolves the
// options of the layout.
STC_MUST_USE stc_status job_start(job *j, settings *s, stc_mode purpose, stc_batch example);

// The planning alone, for training. `cluster` may be NULL, and otherwise gives both its counts.
STC_MUST_USE stc_status job_plan(job *j, settings *s, stc_batch example,
                                 const stc_cluster *cluster);

stc_export_options job_export_options(const settings *s);

// Writes the weights as they are now, as a Hugging Face folder.
STC_MUST_USE stc_status job_save(const job *j, const settings *s, const char *folder);

// Warns that the model was never trained, if so.
void job_warn_if_fresh(const job *j, const settings *s);

void job_close(job *j);

#endif
