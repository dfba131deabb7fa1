// The checks that --resume would go on with the same run: its options, and what its model, its
// tokenizer and its data hold. Each refusal names the option, both its values, and the
// --allow-change that lifts it.
//
// Every rank makes each call, and gets the same outcome. With no step, each check passes.
#ifndef STC_CLI_COMMANDS_TRAIN_RESUME_CHECKS_H
#define STC_CLI_COMMANDS_TRAIN_RESUME_CHECKS_H

#include "cli/commands/train/checkpoint_metadata.h"
#include "cli/inputs/engine.h"

typedef struct resumption {
    const stc_run *run;
    const stc_saved *saved; // NULL for a run that starts afresh
    checkpoint_metadata metadata;
} resumption;

// Reads the command's metadata from the step that the run goes on from.
STC_MUST_USE stc_status resumption_open(resumption *r, const stc_run *run, stc_group *world);

// Checks the options and the model, and tells the engine what to take from the step.
// `*model_digest` becomes that of the model which the run goes on with.
STC_MUST_USE stc_status resume_check_model(const resumption *r, const settings *s, engine *e,
                                           uint64_t *model_digest);

// Once the engine is open.
STC_MUST_USE stc_status resume_check_tokenizer(const resumption *r, const settings *s, engine *e);

// `now` counts on rank 0 alone.
STC_MUST_USE stc_status resume_check_data(const resumption *r, const settings *s, const engine *e,
                                          fingerprints now);

// Once the layout is known: warns if dp, tp or cp has changed unasked.
void resumption_warn(const resumption *r, const settings *s);

// After a refusal of the data, tells of packed rows if the step is from before there was --pack.
void resumption_warn_of_packed_rows(const resumption *r, const stc_dataset *data);

void resumption_close(resumption *r);

#endif
