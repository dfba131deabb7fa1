// The step that --resume goes on from, and the checks that the run would still be the same one.
// Each refusal names the option, both its values, and the --allow-change that lifts it.
//
// Every rank makes each call, and gets the same outcome. With no step, each check passes.
#ifndef STC_CLI_RESUMPTION_H
#define STC_CLI_RESUMPTION_H

#include "job.h"
#include "notes.h"

// Zero is a run that starts afresh.
typedef struct resumption {
    stc_saved *saved;
    run_notes notes;
} resumption;

// Opens the newest whole step, and sets damaged ones aside. The run's folder must be locked.
STC_MUST_USE stc_status resumption_find(resumption *r, stc_group *world, const char *checkpoints);

// Checks the options and the model, and tells the job what to take from the step. `*model_digest`
// becomes that of the model which the run goes on with.
STC_MUST_USE stc_status resumption_prepare_job(const resumption *r, const settings *s, job *j,
                                               uint64_t *model_digest);

// Once the job is open.
STC_MUST_USE stc_status resumption_check_tokenizer(const resumption *r, const settings *s,
                                                   const job *j);

// `now` counts on the leader alone.
STC_MUST_USE stc_status resumption_check_data(const resumption *r, const settings *s, const job *j,
                                              fingerprints now);

// Once the layout is known: warns if the count of replicas has changed unasked.
void resumption_warn(const resumption *r, const settings *s);

void resumption_close(resumption *r);

#endif
