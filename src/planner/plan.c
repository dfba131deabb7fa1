#include "planner/plan.h"

#include "base/integer.h"
#include "pipe/executor/executor.h"
#include "program/captures.h"

void stc_plan_clear(stc_plan *plan) {
    for (int i = 0; i < plan->buckets.count; i++)
        stc_shape_bucket_destroy(plan->buckets.items[i]);
    stc_program_clear(&plan->update);
    stc_program_clear(&plan->flush);
    stc_placement_clear(&plan->placement);
    stc_batch_splitter_clear(&plan->splitter);
    stc_heap_clear(&plan->heap);
    *plan = (stc_plan){0};
}

void stc_plan_keep_rank(stc_plan *plan, int rank) {
    for (int i = 0; i < plan->buckets.count; i++)
        for (int pass = 0; pass < plan->buckets.items[i]->pass_count; pass++)
            stc_program_keep_rank(&plan->buckets.items[i]->passes[pass].program, rank);
    stc_program_keep_rank(&plan->update, rank);
    stc_program_keep_rank(&plan->flush, rank);
}

// ---- Shape buckets ----

stc_pass *stc_plan_find_pass(const stc_plan *plan, const stc_batch_split *split, stc_pass_key key) {
    stc_pass *pass = NULL;
    for (int i = 0; !pass && i < plan->buckets.count; i++)
        pass = stc_shape_bucket_find_pass(plan->buckets.items[i], split, key);
    return pass;
}

static stc_shape_bucket **find_alike(const stc_plan *plan, const stc_model_signature *signature,
                                     bool long_rows) {
    for (int i = 0; i < plan->buckets.count; i++)
        if (plan->buckets.items[i]->long_rows == long_rows &&
            stc_signature_alike(&plan->buckets.items[i]->signature, signature))
            return &plan->buckets.items[i];
    return NULL;
}

stc_status stc_plan_lower_bucket(const stc_plan *plan, const stc_batch_split *split,
                                 stc_pass_key key, stc_shape_bucket **out_bucket) {
    stc_shape_bucket **old = find_alike(plan, &split->full->signature, key.long_rows);
    return stc_shape_bucket_create(&plan->placement, old ? *old : NULL, split, key, out_bucket);
}

static void cover_rank(const stc_plan *plan, const stc_shape_bucket *bucket, int rank,
                       stc_needs *needs) {
    for (int i = 0; i < bucket->pass_count; i++)
        stc_needs_cover(needs, &bucket->passes[i].program.ranks[rank].needs);
    if (stc_shape_bucket_needs_flush(bucket))
        stc_needs_cover(needs, &plan->flush.ranks[rank].needs);
}

void stc_plan_cover_bucket(stc_plan *plan, const stc_shape_bucket *bucket) {
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++)
        cover_rank(plan, bucket, rank, &plan->needs[rank]);
}

stc_status stc_plan_add_bucket(stc_plan *plan, stc_shape_bucket *bucket) {
    stc_shape_bucket **old = find_alike(plan, &bucket->signature, bucket->long_rows);
    if (old) {
        stc_shape_bucket_destroy(*old);
        *old = bucket;
    } else if (!STC_PUSH(&plan->heap, &plan->buckets, bucket)) {
        stc_shape_bucket_destroy(bucket);
        return stc_out_of_memory();
    }
    return STC_OK;
}

// ---- Memory ----

stc_captures stc_plan_captures(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    const stc_auxiliaries *auxiliaries = &plan->placement.auxiliaries;
    stc_captures captures = {0};
    bool flushes = false;
    for (int i = 0; i < plan->buckets.count + (extra != NULL); i++) {
        const stc_shape_bucket *bucket = i < plan->buckets.count ? plan->buckets.items[i] : extra;
        for (int pass = 0; pass < bucket->pass_count; pass++)
            stc_count_program_captures(&bucket->passes[pass].program.ranks[rank], auxiliaries,
                                       bucket->members.items, bucket->members.count, &captures);
        flushes |= stc_shape_bucket_needs_flush(bucket);
    }
    if (flushes)
        stc_count_program_captures(&plan->flush.ranks[rank], auxiliaries, NULL, 0, &captures);
    if (plan->update.ranks)
        stc_count_program_captures(&plan->update.ranks[rank], auxiliaries, NULL, 0, &captures);
    return captures;
}

// An estimate of 64 KiB for each step, which has not been measured on a GPU.
int64_t stc_capture_bytes(stc_captures captures) {
    return captures.steps << 16;
}

static stc_needs needs_with(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    stc_needs needs = plan->needs[rank];
    if (extra)
        cover_rank(plan, extra, rank, &needs);
    return needs;
}

static int64_t bucket_bytes(const stc_shape_bucket *bucket, int rank, int replicas) {
    int64_t bytes = 0;
    for (const stc_pass *pass = bucket->passes; pass < bucket->passes + bucket->pass_count; pass++)
        bytes +=
            pass->program.ranks[rank].bytes + replicas * pass->scalar_bytes +
            pass->key.rounds * (int64_t)(sizeof(int) + (size_t)replicas * sizeof(stc_micro_batch));
    return bytes;
}

static int64_t pass_bytes(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    int replicas = plan->layout.degrees.replicas;
    stc_shape_bucket **replaced =
        extra ? find_alike(plan, &extra->signature, extra->long_rows) : NULL;
    int64_t bytes = extra ? bucket_bytes(extra, rank, replicas) : 0;
    for (int i = 0; i < plan->buckets.count; i++)
        if (&plan->buckets.items[i] != replaced)
            bytes += bucket_bytes(plan->buckets.items[i], rank, replicas);
    return bytes;
}

void stc_plan_leave_room_for_passes(stc_plan *plan) {
    enum { MOST_SPARE_BYTES = 2 << 20 }; // forwards alone are steady under any schedule
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++) {
        int64_t bytes = pass_bytes(plan, rank, NULL);
        plan->pass_room[rank] = bytes + stc_min(bytes, MOST_SPARE_BYTES);
    }
}

// Replicas that are threads share their instructions too, but each is counted with its own.
int64_t stc_plan_program_bytes(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    stc_needs needs = needs_with(plan, rank, extra);
    int64_t gathered_scalars =
        needs.bytes[STC_SPACE_SCALARS] * stc_world_size(plan->layout.degrees);
    int64_t bytes = stc_executor_host_bytes(&needs) + gathered_scalars + plan->auxiliary_bytes +
                    stc_share_of_process(plan->process);
    if (plan->update.ranks)
        bytes += plan->update.ranks[rank].bytes + plan->flush.ranks[rank].bytes;
    return bytes + stc_max(pass_bytes(plan, rank, extra), plan->pass_room[rank]);
}

stc_demand stc_plan_demand(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    stc_needs needs = needs_with(plan, rank, extra);
    stc_demand demand = {.device = (double)stc_needs_bytes(&needs, false),
                         .activations = (double)needs.bytes[STC_SPACE_ACTIVATIONS],
                         .host = (double)stc_needs_bytes(&needs, true)};
    // A run that has begun is not stopped for the instructions of a batch that has fewer rows.
    if (!extra || demand.device > (double)stc_needs_bytes(&plan->needs[rank], false))
        *(plan->placement.options.compiled.backend->accelerator ? &demand.host : &demand.device) +=
            (double)stc_plan_program_bytes(plan, rank, extra);
    return demand;
}

stc_status stc_plan_check_fit(stc_plan *plan, const stc_hardware *hardware,
                              const stc_shape_bucket *extra) {
    stc_degrees degrees = plan->layout.degrees;
    for (int rank = 0; rank < degrees.ranks; rank++) {
        plan->demands[rank] = stc_plan_demand(plan, rank, extra);
        plan->demands[rank].graphs =
            (double)stc_capture_bytes(stc_plan_captures(plan, rank, extra));
    }
    return stc_report_shortfall(
        stc_find_shortfall(hardware, plan->demands, degrees.ranks, degrees.replicas));
}
