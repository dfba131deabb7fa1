// The catalog keeps what has been compiled and planned, so that a batch whose shapes have been seen
// costs only a search.
#ifndef STC_TRAIN_SHAPE_BUCKET_H
#define STC_TRAIN_SHAPE_BUCKET_H

#include "pipe/executor/executor.h"
#include "pipe/length_buckets.h"
#include "pipe/lower.h"

// How a batch is cut into micro-batches.
typedef struct stc_batch_split {
    int64_t rows;
    int64_t count;
    stc_length_buckets buckets;

    // Two for each of the trim's lengths: that of all micro-batches but the last, and the last's.
    const stc_compiled_model *compiled_models[2 * STC_MAX_LENGTH_BUCKETS];
    const stc_compiled_model *full; // the first, which is the largest
} stc_batch_split;

// How many micro-batches each replica takes.
STC_MUST_USE stc_status stc_count_rounds(const stc_batch_split *cut, int replicas, int *out_rounds);

// Micro-batch j of a batch that has data. Those from the cut's count on are empty.
stc_micro_batch stc_micro_batch_at(const stc_batch_split *cut, int64_t j);

// What tells a family's plans apart.
typedef struct stc_pass_key {
    int rounds; // micro-batches for each replica
    stc_accumulation accumulation;
} stc_pass_key;

// A plan, with room for what changes from run to run.
typedef struct stc_pass {
    stc_pass_key key;
    const stc_model_signature *signature;
    stc_program program;
    stc_micro_batch *parts;
    char *scalars; // for each replica
    int64_t scalar_bytes;
} stc_pass;

// Compiled models that are wired alike share their plans, which are sized for the largest of them.
typedef struct stc_shape_bucket {
    stc_heap heap;
    stc_model_signature signature;
    STC_LIST(const stc_compiled_model *) members;
    stc_pass *passes;
    int pass_count;
} stc_shape_bucket;

// The caller fills in the first three fields, and leaves the rest zero.
typedef struct stc_catalog {
    stc_compiled_model_options options;
    int64_t micro_batch_rows;
    const char *row_lengths; // as in the trainer's options

    stc_heap heap;
    STC_LIST(stc_batch_tensor) trimmed;
    STC_LIST(stc_compiled_model *) compiled_models;
    STC_LIST(stc_shape_bucket *) families;
} stc_catalog;

void stc_catalog_forget_plans(stc_catalog *catalog);
void stc_catalog_clear(stc_catalog *catalog);

// Checks and cuts the key's batch, and records the model for any shape that is new.
STC_MUST_USE stc_status stc_catalog_cut(stc_catalog *catalog, stc_compiled_model_key key,
                                        bool needs_data, stc_batch_split *out_cut);

// The pass that runs a cut, or NULL.
stc_pass *stc_catalog_find(const stc_catalog *catalog, const stc_batch_split *cut,
                           stc_pass_key key);

// Plans a family that runs the cut, and all that the family which it would replace runs. The
// catalog stays as it is, so the caller can still turn down a family that needs too much memory.
STC_MUST_USE stc_status stc_catalog_propose(const stc_catalog *catalog,
                                            const stc_placement *placement,
                                            const stc_batch_split *cut, stc_pass_key key,
                                            stc_shape_bucket **out_family);

// Takes the family, even if it fails.
STC_MUST_USE stc_status stc_catalog_adopt(stc_catalog *catalog, stc_shape_bucket *family);
void stc_shape_bucket_destroy(stc_shape_bucket *family);

#endif
