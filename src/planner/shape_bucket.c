#include "planner/shape_bucket.h"

#include "base/integer.h"
#include "base/memory.h"
#include "program/scalars.h"

#include <inttypes.h>

bool stc_shape_bucket_has(const stc_shape_bucket *bucket, const stc_compiled_model *compiled) {
    for (int i = 0; i < bucket->members.count; i++)
        if (bucket->members.items[i] == compiled)
            return true;
    return false;
}

// Of the split's compiled models, a pass runs those from this one on.
static int first_member(const stc_batch_split *split, stc_pass_key key) {
    return key.long_rows ? 0 : 2 * split->usual_bucket;
}

static stc_pass *pass_of(const stc_shape_bucket *bucket, stc_pass_key key) {
    for (stc_pass *pass = bucket->passes; pass < bucket->passes + bucket->pass_count; pass++)
        if (pass->key.rounds == key.rounds && pass->key.accumulation == key.accumulation)
            return pass;
    return NULL;
}

stc_pass *stc_shape_bucket_find_pass(const stc_shape_bucket *bucket, const stc_batch_split *split,
                                     stc_pass_key key) {
    for (int i = first_member(split, key); i < split->compiled_count; i++)
        if (!stc_shape_bucket_has(bucket, split->compiled_models[i]))
            return NULL;
    return bucket->long_rows == key.long_rows ? pass_of(bucket, key) : NULL;
}

bool stc_shape_bucket_suits(const stc_shape_bucket *bucket, const stc_model_signature *signature,
                            bool long_rows) {
    return bucket->long_rows == long_rows && stc_signature_alike(&bucket->signature, signature);
}

bool stc_shape_bucket_needs_flush(const stc_shape_bucket *bucket) {
    for (int i = 0; i < bucket->pass_count; i++)
        if (bucket->passes[i].key.accumulation == STC_UNSYNCHRONIZED)
            return true;
    return false;
}

static void add_member(stc_shape_bucket *bucket, const stc_compiled_model *compiled) {
    if (!stc_shape_bucket_has(bucket, compiled) &&
        STC_PUSH(&bucket->heap, &bucket->members, compiled))
        stc_signature_widen(&bucket->signature, &compiled->signature);
}

static stc_status add_pass(stc_shape_bucket *bucket, const stc_placement *placement,
                           stc_pass_key key, stc_memory_meter *meter) {
    if (pass_of(bucket, key))
        return STC_OK;
    int replicas = placement->options.replicas;
    stc_pass *pass = &bucket->passes[bucket->pass_count++];
    pass->key = key;
    pass->signature = &bucket->signature;
    pass->scalar_bytes = stc_scalar_bytes(pass->signature, key.rounds);
    pass->micro_batches = STC_NEW(&bucket->heap, stc_micro_batch, (int64_t)key.rounds * replicas);
    pass->scalars = stc_heap_allocate(&bucket->heap, pass->scalar_bytes * replicas, 1);
    STC_TRY(stc_heap_status(&bucket->heap));
    meter->held += replicas * (key.rounds * (int64_t)sizeof(stc_micro_batch) + pass->scalar_bytes);
    return stc_lower_pass(placement, pass->signature, key.rounds, key.accumulation, meter,
                          &pass->program);
}

static stc_status lower_bucket(stc_shape_bucket *bucket, const stc_placement *placement,
                               const stc_shape_bucket *old, const stc_batch_split *split,
                               stc_pass_key key, stc_memory_meter *meter) {
    int first = first_member(split, key);
    bucket->long_rows = key.long_rows;
    bucket->most_passes = stc_max(old->most_passes, split->most_passes);
    STC_TRY(stc_signature_copy(&split->compiled_models[first]->signature, &bucket->heap,
                               &bucket->signature));
    for (int i = 0; i < old->members.count; i++)
        add_member(bucket, old->members.items[i]);
    for (int i = first; i < split->compiled_count; i++)
        add_member(bucket, split->compiled_models[i]);
    bucket->passes = STC_NEW(&bucket->heap, stc_pass, old->pass_count + 1);
    if (!bucket->passes)
        return stc_out_of_memory();
    for (int i = 0; i < old->pass_count; i++)
        STC_TRY(add_pass(bucket, placement, old->passes[i].key, meter));
    return add_pass(bucket, placement, key, meter);
}

stc_status stc_shape_bucket_create(const stc_placement *placement, const stc_shape_bucket *old,
                                   const stc_batch_split *split, stc_pass_key key,
                                   stc_memory_meter *meter, stc_shape_bucket **out_bucket) {
    for (int i = 1; i < split->compiled_count; i++)
        STC_REQUIRE(
            stc_signature_alike(&split->full->signature, &split->compiled_models[i]->signature),
            "the layers use or pass on different things for micro-batches of %" PRId64
            " and of %" PRId64 " rows%s, so one step cannot have both",
            split->full->rows, split->compiled_models[i]->rows, i > 1 ? " that are shortened" : "");
    stc_shape_bucket *bucket = stc_allocate(1, sizeof *bucket);
    if (!bucket)
        return stc_out_of_memory();
    stc_status status =
        lower_bucket(bucket, placement, old ? old : &(stc_shape_bucket){0}, split, key, meter);
    if (status)
        stc_shape_bucket_destroy(bucket);
    else
        *out_bucket = bucket;
    return status;
}

void stc_shape_bucket_destroy(stc_shape_bucket *bucket) {
    if (!bucket)
        return;
    for (int i = 0; i < bucket->pass_count; i++)
        stc_program_clear(&bucket->passes[i].program);
    stc_heap_clear(&bucket->heap);
    stc_free(bucket);
}
