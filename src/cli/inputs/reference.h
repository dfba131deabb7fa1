// The reference model's scores of --data and --val-data, for a task that needs them. For any other
// task these calls do nothing. Every rank makes each call that takes an engine, and gets the same
// outcome.
#ifndef STC_CLI_INPUTS_REFERENCE_H
#define STC_CLI_INPUTS_REFERENCE_H

#include "cli/inputs/engine.h"

// Zero has none. Close it before the data sets.
typedef struct references {
    stc_dataset *datasets[2]; // the second is held out, or NULL
    stc_reference *scores[2];
    int64_t batches; // that the run takes of the first; all

    // May be NULL. Scoring calls it about once a minute, at the deadline, and when a data set is
    // done. Its error ends the scoring.
    stc_status (*on_pause)(void *context);
    void *context;
    double deadline; // on stc_clock_seconds
} references;

bool references_are_needed(const engine *e);

STC_MUST_USE stc_status references_open(references *r, const engine *e, stc_dataset *data,
                                        stc_dataset *held_out);
void references_close(references *r);

// Plans the scoring on an engine that is started or planned. `held_out` may be NULL.
STC_MUST_USE stc_status references_prepare(const engine *e, const settings *s,
                                           stc_dataset *held_out);

bool references_are_missing(const references *r, const settings *s);

// Scores what is missing, with an engine that has taken no step.
STC_MUST_USE stc_status references_score(const references *r, const engine *e, const settings *s);

// The same with an engine that is only open. It is started as `purpose` would start it, and so
// gives the bits that it would then.
STC_MUST_USE stc_status references_start_and_score(const references *r, engine *e, settings *s,
                                                   stc_mode purpose);

// To and from files of a folder, whose names begin with `prefix`. Writing communicates nothing.
STC_MUST_USE stc_status references_write(const references *r, const char *folder,
                                         const char *prefix);
STC_MUST_USE stc_status references_read(const references *r, const engine *e, const char *folder,
                                        const char *prefix);

// What the memory plan is to count for them.
int64_t references_bytes(const engine *e);

#endif
