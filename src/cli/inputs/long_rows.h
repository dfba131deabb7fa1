// Long rows that are rare always go through the stages alone. More of them would make that slow, so
// they do only in a run that fits in no other way.
#ifndef STC_CLI_INPUTS_LONG_ROWS_H
#define STC_CLI_INPUTS_LONG_ROWS_H

#include "cli/inputs/engine.h"

typedef struct trainer_request {
    stc_batch example;
    stc_trainer_options options;
    const stc_cluster *cluster;
    bool is_plan;
} trainer_request;

// Gives the engine its trainer. If that is too large for the memory, it takes the longest
// `usual_row_length` that fits, and warns. Every rank calls it.
STC_MUST_USE stc_status long_rows_make_trainer(engine *e, const settings *s, trainer_request asked);

// Whether that would fit.
STC_MUST_USE stc_status long_rows_fit(const engine *e, const settings *s, trainer_request asked,
                                      bool *out_fits);

#endif
