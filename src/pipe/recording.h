// A recording is the whole model, compiled for one mode and one shape of micro-batch.
#ifndef STC_PIPE_RECORDING_H
#define STC_PIPE_RECORDING_H

#include <stagecoach/batch.h>

#include "pipe/wiring.h"

typedef struct stc_recording {
    stc_heap heap;
    int64_t rows;
    stc_batch shapes; // the micro-batch's tensors, without data
    stc_wiring wiring;
    stc_graph **graphs; // by layer
    stc_program *programs;
    STC_LIST(stc_type) results; // of the last layer, in STC_PREDICT
} stc_recording;

// Runs every layer's forward function, on `rows` rows of a batch that has been checked.
STC_MUST_USE stc_status stc_record(const stc_model *model, const stc_backend *backend,
                                   stc_mode mode, stc_batch batch, int64_t rows,
                                   stc_recording **out_recording);
void stc_recording_destroy(stc_recording *recording);

// Whether it is what stc_record would give for these arguments.
bool stc_recording_matches(const stc_recording *recording, stc_mode mode, stc_batch batch,
                           int64_t rows);

#endif
