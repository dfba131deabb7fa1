// A shape bucket holds compiled models whose signatures are alike. They share its programs, which
// are sized for the largest of them. Rare long rows have a bucket of their own.
#ifndef STC_PLANNER_SHAPE_BUCKET_H
#define STC_PLANNER_SHAPE_BUCKET_H

#include "pipe/lower.h"
#include "pipe/microbatch.h"

// What tells a bucket's passes apart.
typedef struct stc_pass_key {
    int rounds; // micro-batches for each replica
    stc_accumulation accumulation;
    bool long_rows; // it runs every length of a split, and not only the usual ones
} stc_pass_key;

// The pass that a split with a `usual_bucket` needs beside the one of this key.
static inline stc_pass_key stc_long_rows_key(stc_pass_key key) {
    return (stc_pass_key){1, key.accumulation, true};
}

// A program, with room for what changes from batch to batch.
typedef struct stc_pass {
    stc_pass_key key;
    const stc_model_signature *signature;
    stc_program program;
    stc_micro_batch *micro_batches;
    char *scalars; // for each replica
    int64_t scalar_bytes;
} stc_pass;

typedef struct stc_shape_bucket {
    stc_heap heap;
    stc_model_signature signature;
    STC_LIST(const stc_compiled_model *) members; // borrowed
    stc_pass *passes;
    int pass_count;
    bool long_rows;      // as in the keys of all its passes
    int64_t most_passes; // as in the splits that it runs
} stc_shape_bucket;

// Lowers a bucket that runs the split, and all that `old` runs, which may be NULL.
STC_MUST_USE stc_status stc_shape_bucket_create(const stc_placement *placement,
                                                const stc_shape_bucket *old,
                                                const stc_batch_split *split, stc_pass_key key,
                                                stc_memory_meter *meter,
                                                stc_shape_bucket **out_bucket);
void stc_shape_bucket_destroy(stc_shape_bucket *bucket);

bool stc_shape_bucket_has(const stc_shape_bucket *bucket, const stc_compiled_model *compiled);

// Whether compiled models of this signature belong in it. A plan has at most one such bucket.
bool stc_shape_bucket_suits(const stc_shape_bucket *bucket, const stc_model_signature *signature,
                            bool long_rows);

// NULL if the bucket has no pass that runs the split.
stc_pass *stc_shape_bucket_find_pass(const stc_shape_bucket *bucket, const stc_batch_split *split,
                                     stc_pass_key key);

// Whether one of its passes keeps whole gradients, which a flush may have to reduce.
bool stc_shape_bucket_needs_flush(const stc_shape_bucket *bucket);

#endif
