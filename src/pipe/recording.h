// A recording is the whole model, compiled for one mode, variant and shape of micro-batch.
#ifndef STC_PIPE_RECORDING_H
#define STC_PIPE_RECORDING_H

#include <stagecoach/batch.h>
#include <stagecoach/sharding.h>

#include "pipe/wiring.h"

// What an op needs of the indices in a tensor of the batch: 0 to limit - 1.
typedef struct stc_index_range {
    int tensor;          // among the recording's shapes
    const uint8_t *read; // by element of the micro-batch's part: whether the op reads it
    int64_t limit;
    bool may_ignore; // STC_IGNORE is allowed too
    const char *layer;
    const char *op;
} stc_index_range;

typedef struct stc_recording {
    stc_heap heap;
    int variant;
    int64_t rows;
    stc_batch shapes; // the micro-batch's tensors, without data
    stc_wiring wiring;
    stc_graph **graphs; // by layer
    stc_program *programs;
    double flops;               // the model FLOPs of one micro-batch
    STC_LIST(stc_type) results; // of the last layer, in STC_PREDICT
    STC_LIST(stc_index_range) index_ranges;
    uint64_t digest; // of the layers' graphs
} stc_recording;

// What all of a run's recordings have in common.
typedef struct stc_recording_options {
    const stc_model *model;
    const stc_backend *backend;
    stc_precision precision;
} stc_recording_options;

// What tells one from another: `rows` rows of a batch that has been checked.
typedef struct stc_recording_key {
    stc_mode mode;
    int variant;
    stc_batch batch;
    int64_t rows;
} stc_recording_key;

// Runs every layer's forward function.
STC_MUST_USE stc_status stc_record(const stc_recording_options *options,
                                   const stc_recording_key *key, stc_recording **out_recording);
void stc_recording_destroy(stc_recording *recording);

// Whether it is what stc_record would give for this key.
bool stc_recording_matches(const stc_recording *recording, const stc_recording_key *key);

#endif
