// What train, eval and generate share: a model, checked against the options, on a pipeline.
#ifndef STC_CLI_INPUTS_ENGINE_H
#define STC_CLI_INPUTS_ENGINE_H

#include "cli/inputs/task.h"
#include "cli/options/choices.h"
#include "cli/options/micro_batch.h"

// What an engine takes from a saved step: all that it has, but for what is said here.
typedef struct engine_resumed {
    const stc_saved *step; // NULL for none
    bool other_model;      // --model gives the config, and the step only the weights
    bool named_tokenizer;  // --tokenizer is to be read
    bool named_template;   // likewise the file of --chat-template
    bool other_template;   // it lays chats out otherwise
    bool other_optimizer;
} engine_resumed;

// It starts as zero but for its world and what it resumes. Close it whether or not opening and
// starting succeeded. Every rank of the world makes each call, and all of them get the same
// outcome.
typedef struct engine {
    stc_group *world; // NULL with no launcher
    engine_resumed resumed;
    stc_language_model language_model;
    task_request task;
    stc_optimizer_group muon_group;

    // Data that is tokens already needs no tokenizer, so a model may come without one that we read.
    stc_tokenizer *tokenizer;
    stc_status why_no_tokenizer;
    bool has_no_text;         // so none is even looked for
    bool keeps_tokens;        // it will not train, so a chat's markers do not become new tokens
    bool ignores_task;        // it wants only tokens, so the records have no say in its head
    int added_tokens;         // those that got new rows, in place of or beyond the source's
    stc_short_text chat_date; // empty for the template's own

    bool ragged;                       // its rows differ in length
    stc_row_statistics row_statistics; // these four as in the trainer's options
    int64_t most_evaluated_documents;
    int64_t usual_row_length, usual_source_length;
    int64_t median_row_length; // as in a data set's facts
    bool has_positions;        // likewise
    stc_row_widths widths;     // likewise
    int64_t data_rows;         // with those that are held out
    int64_t gpus; // that it was given, once it is started or planned; its layout may use fewer
    stc_trainer *trainer;
} engine;

// Opens the model and the tokenizer, downloading what it must, and checks the options that depend
// on them. Resolves --task and --tokenizer, and adds the markers of --chat-template. Calling it
// again opens only the model again.
STC_MUST_USE stc_status engine_open(engine *e, settings *s, stc_language_model_options options);

// For an engine with no model: opens --tokenizer, or else bytes, as engine_open would.
STC_MUST_USE stc_status engine_open_tokenizer(engine *e, const settings *s);

// Refuses to go on without a tokenizer. `what` needs one, as "--prompt".
STC_MUST_USE stc_status engine_need_tokenizer(const engine *e, const char *what);

// Some chat templates write today's date. This keeps to `earlier`, or else to the day that it is
// now for rank 0, so that a run has the same tokens on every rank and whenever it is resumed.
STC_MUST_USE stc_status engine_fix_chat_date(engine *e, const settings *s, const char *earlier);
const char *engine_chat_date(const engine *e); // NULL for none

// Its task's, or NULL for a language model's rows.
const stc_record_format *engine_format(const engine *e);

micro_batch_workload engine_workload(const engine *e);

// Plans for batches as large as `example`, starts the ranks and initializes the weights. Resolves
// the options of the layout.
STC_MUST_USE stc_status engine_start(engine *e, settings *s, stc_mode purpose, stc_batch example);

// The planning alone, for training. `cluster` may be NULL, and otherwise gives both its counts.
STC_MUST_USE stc_status engine_plan(engine *e, settings *s, stc_batch example,
                                    const stc_cluster *cluster);

// After either has failed, whether these settings would fit in memory. `cluster` may be NULL.
STC_MUST_USE stc_status engine_fits(const engine *e, settings s, stc_mode purpose,
                                    stc_batch example, const stc_cluster *cluster, bool *out_fits);

stc_export_options engine_export_options(const settings *s);

// Writes the weights as they are now, as a Hugging Face folder.
STC_MUST_USE stc_status engine_save(const engine *e, const settings *s, const char *folder);

// Whether the model, or its adapter's base, was never trained. The second warns if so.
bool engine_is_fresh(const engine *e);
void engine_warn_if_fresh(const engine *e, const settings *s);

void engine_close(engine *e);

#endif
