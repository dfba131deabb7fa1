// The step that --resume goes on from, and the checks that the run would still be the same one.
// Each refusal names the option, both its values, and the --allow-change that lifts it.
//
// Every rank makes each call, and gets the same outcome. With no step, each check passes.
#ifndef STC_CLI_COMMANDS_TRAIN_RESUME_CHECKS_H
#define STC_CLI_COMMANDS_TRAIN_RESUME_CHECKS_H

#include "cli/commands/train/checkpoint_metadata.h"
#include "cli/inputs/engine.h"

// Zero is a run that starts afresh.
typedef struct resumption {
    stc_saved *saved;
    checkpoint_metadata metadata;
} resumption;

// Opens the newest whole step, and sets damaged ones aside. The run's folder must be locked.
STC_MUST_USE stc_status resumption_find(resumption *r, stc_group *world, const char *checkpoints);

// Checks the options and the model, and tells the engine what to take from the step.
// `*model_digest` becomes that of the model which the run goes on with.
STC_MUST_USE stc_status resume_check_model(const resumption *r, const settings *s, engine *e,
                                           uint64_t *model_digest);

// Once the engine is open.
STC_MUST_USE stc_status resume_check_tokenizer(const resumption *r, const settings *s,
                                               const engine *e);

// `now` counts on the leader alone.
STC_MUST_USE stc_status resume_check_data(const resumption *r, const settings *s, const engine *e,
                                          fingerprints now);

// Once the layout is known: warns if the count of replicas has changed unasked.
void resumption_warn(const resumption *r, const settings *s);

void resumption_close(resumption *r);

#endif
