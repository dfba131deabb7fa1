#include "planner/plan.h"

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
        if (stc_shape_bucket_suits(plan->buckets.items[i], signature, long_rows))
            return &plan->buckets.items[i];
    return NULL;
}

stc_status stc_plan_lower_bucket(const stc_plan *plan, const stc_batch_split *split,
                                 stc_pass_key key, stc_memory_meter *meter,
                                 stc_shape_bucket **out_bucket) {
    stc_shape_bucket **old = find_alike(plan, &split->full->signature, key.long_rows);
    return stc_shape_bucket_create(&plan->placement, old ? *old : NULL, split, key, meter,
                                   out_bucket);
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

stc_needs stc_plan_needs(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    stc_needs needs = plan->needs[rank];
    if (extra)
        cover_rank(plan, extra, rank, &needs);
    return needs;
}

stc_demand stc_plan_demand(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    stc_needs needs = stc_plan_needs(plan, rank, extra);
    stc_demand demand = {.device = (double)stc_needs_bytes(&needs, false),
                         .activations = (double)needs.bytes[STC_SPACE_ACTIVATIONS],
                         .host = (double)stc_needs_bytes(&needs, true)};
    // A run that has begun is not stopped for the instructions of a batch that has fewer rows.
    bool is_like_example = extra && (extra->signature.mode == STC_TRAIN || !plan->update.ranks);
    if (!is_like_example || demand.device > (double)stc_needs_bytes(&plan->needs[rank], false))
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
        stc_find_shortfall(hardware, plan->demands, degrees.ranks, stc_ranks_of_a_stage(degrees)));
}
