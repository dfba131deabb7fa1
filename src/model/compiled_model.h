// A compiled model is the whole model, compiled for one mode, variant and shape of micro-batch.
#ifndef STC_MODEL_COMPILED_MODEL_H
#define STC_MODEL_COMPILED_MODEL_H

#include <stagecoach/batch.h>
#include <stagecoach/sharding.h>

#include "model/batch/flatten.h"
#include "model/local_parameter.h"
#include "model/signature.h"

// What an op needs of the indices in a tensor of the batch: 0 to limit - 1.
typedef struct stc_index_range {
    int tensor;          // among the compiled model's shapes
    const uint8_t *read; // by element of the micro-batch's part: whether the op reads it
    int64_t limit;
    bool may_ignore; // STC_IGNORE is allowed too
    const char *layer;
    const char *op;
} stc_index_range;

typedef struct stc_model_flops {
    double matmuls;
    double attention; // as if each row were one document
} stc_model_flops;

typedef struct stc_compiled_model {
    stc_heap heap;
    int variant;
    int64_t rows;
    stc_batch shapes;  // the micro-batch's tensors, without data
    bool has_row_mask; // a layer has asked for it, which has made it the last of those
    stc_flattening flattening;
    stc_model_signature signature;
    stc_graph **graphs; // by layer
    stc_executable *executables;
    stc_model_flops flops;      // of one micro-batch
    STC_LIST(stc_type) results; // of the last layer, in STC_PREDICT
    STC_LIST(stc_index_range) index_ranges;
    int64_t bytes;                // of host memory that it takes itself
    uint64_t digest;              // of the layers' graphs
    bool unsplit_head;            // as in its key
    const char *batch_norm_layer; // NULL, or one that normalizes by the moments of all rows
    bool chunks_head;             // a head's weight gradient is added chunk by chunk, in I
} stc_compiled_model;

// What all of a run's compiled models have in common.
typedef struct stc_compiled_model_options {
    const stc_model *model;
    const stc_backend *backend;
    stc_precision precision;
    stc_partitioning partitioning;

    // Layers take a frozen f32 weight in their precision, as they do a trained one. Where it is
    // all-gathered, that halves the traffic and the gathered copy. Elsewhere it would add a copy.
    bool casts_frozen;

    // NULL, or it gets each layer's graph in training, once that has its backward.
    stc_status (*rewrite)(stc_graph *graph, const stc_value *wanted, int wanted_count);
} stc_compiled_model_options;

// What tells one from another: `rows` rows of a batch that has been checked.
typedef struct stc_compiled_model_key {
    stc_mode mode;
    int variant;
    stc_batch batch;
    int64_t rows;
    stc_flattening flattening; // its name must outlive the compiled model

    // A layer that trains a head has no W. Where one shape of a pass chunks its head, the others
    // need this, or a schedule that puts W off would add their gradients out of order.
    bool unsplit_head;
} stc_compiled_model_key;

// Runs every layer's forward function.
STC_MUST_USE stc_status stc_model_compile(const stc_compiled_model_options *options,
                                          const stc_compiled_model_key *key,
                                          stc_compiled_model **out_compiled);
void stc_compiled_model_destroy(stc_compiled_model *compiled);

// Whether it is what stc_model_compile would give for this key.
bool stc_compiled_model_matches(const stc_compiled_model *compiled,
                                const stc_compiled_model_key *key);

// Copies a micro-batch's part of one of the compiled model's tensors to host memory.
void stc_copy_batch_input(const stc_compiled_model *compiled, stc_batch batch, stc_batch_part part,
                          const char *name, char *to);

// How many of the entries that it would copy are STC_IGNORE.
int64_t stc_count_ignored(const stc_compiled_model *compiled, stc_batch batch, stc_batch_part part,
                          const char *name);

#endif
