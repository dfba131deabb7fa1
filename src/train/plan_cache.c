#include "train/plan_cache.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/machine/quota.h"
#include "pipe/executor/connect.h"
#include "train/rank_scalars.h"
#include "train/tracing/tracer.h"

// ---- Allocating ----

static int64_t gather_buffer_bytes(const stc_plan *plan) {
    int64_t bytes = 0, ranks = stc_world_size(plan->layout.degrees);
    for (const stc_needs *needs = plan->needs; needs < plan->needs + plan->layout.degrees.ranks;
         needs++)
        bytes = stc_max(
            bytes, stc_max(stc_rank_scalars_bytes(needs->bytes[STC_SPACE_SCALARS], ranks),
                           stc_min(needs->spans, STC_SPANS_AT_A_TIME) * (int64_t)sizeof(stc_span)));
    return bytes;
}

// So that no rank goes on alone, a process's first also allocates what the caller's thread needs.
static stc_status allocate_on_rank(stc_executor *executor, void *context) {
    stc_plan_cache *cache = context;
    if (executor->rank == stc_worker_threads_first_rank(cache->workers))
        STC_TRY(
            stc_reserve_on_host(NULL, &cache->gather_buffer, gather_buffer_bytes(&cache->plan)));
    STC_TRY(stc_executor_reserve(executor, &cache->plan.needs[executor->mesh.pipeline->rank]));
    cache->peak_bytes[executor->rank] = executor->device->peak_bytes;
    return STC_OK;
}

// Has every rank allocate what it lacks of the plan's needs.
static stc_status allocate(stc_plan_cache *cache) {
    STC_TRY(stc_worker_threads_run(cache->workers, allocate_on_rank, cache));
    return stc_worker_threads_gather(cache->workers, "the memory figures", cache->peak_bytes,
                                     sizeof(int64_t));
}

// ---- Connecting ----

static stc_status connect_bucket(stc_executor *executor, const stc_plan *plan,
                                 const stc_shape_bucket *bucket) {
    for (int pass = 0; pass < bucket->pass_count; pass++)
        STC_TRY(stc_connect_program(executor, &bucket->passes[pass].program));
    for (int i = 0; i < bucket->members.count; i++)
        STC_TRY(stc_connect_layers(executor, bucket->members.items[i]));
    return stc_shape_bucket_needs_flush(bucket) ? stc_connect_program(executor, &plan->flush)
                                                : STC_OK;
}

static stc_status connect_rank(stc_executor *executor, void *context) {
    const stc_plan *plan = context;
    for (int i = 0; i < plan->buckets.count; i++)
        STC_TRY(connect_bucket(executor, plan, plan->buckets.items[i]));
    return plan->update.ranks ? stc_connect_program(executor, &plan->update) : STC_OK;
}

// Has NCCL connect what it lacks for the plan's programs.
static stc_status connect_ranks(stc_plan_cache *cache) {
    return cache->world && cache->hardware->backend->accelerator
               ? stc_worker_threads_run(cache->workers, connect_rank, &cache->plan)
               : STC_OK;
}

// ---- Graph capture ----

static stc_status capture_bucket(stc_executor *executor, const stc_plan *plan,
                                 const stc_shape_bucket *bucket) {
    for (int pass = 0; pass < bucket->pass_count; pass++)
        for (int i = 0; i < bucket->members.count; i++)
            STC_TRY(stc_executor_capture_graphs(
                executor, &(stc_invocation){.program = &bucket->passes[pass].program},
                bucket->members.items[i]));
    return stc_shape_bucket_needs_flush(bucket)
               ? stc_executor_capture_graphs(executor, &(stc_invocation){.program = &plan->flush},
                                             NULL)
               : STC_OK;
}

static stc_status capture_on_rank(stc_executor *executor, void *context) {
    const stc_plan *plan = context;
    stc_replays_mark_stale(&executor->replays);
    for (int i = 0; i < plan->buckets.count; i++)
        STC_TRY(capture_bucket(executor, plan, plan->buckets.items[i]));
    if (plan->update.ranks)
        STC_TRY(stc_executor_capture_graphs(
            executor, &(stc_invocation){.program = &plan->update, .is_update = true}, NULL));
    stc_replays_discard_stale(&executor->replays, executor->device);
    return STC_OK;
}

// Has an accelerator capture what it lacks of the plan's programs, and drop what they do not use.
static stc_status capture_graphs(stc_plan_cache *cache) {
    return cache->hardware->backend->accelerator
               ? stc_worker_threads_run(cache->workers, capture_on_rank, &cache->plan)
               : STC_OK;
}

// ---- Starting and growing ----

// Every process lowers the programs of all ranks, to verify them together.
static void keep_own_programs(stc_plan_cache *cache) {
    if (cache->world)
        stc_plan_keep_rank(
            &cache->plan,
            stc_coordinates_of(stc_mesh_sizes_of(cache->plan.layout.degrees), cache->world->rank)
                .pp);
    stc_release_freed_memory();
}

static stc_status place_rank(stc_executor *executor, void *placement) {
    return stc_executor_place(executor, placement);
}

static stc_status check_fit_beside_nccl(stc_plan *plan, stc_group *world, stc_hardware *hardware) {
    if (!hardware->backend->accelerator || !world || world->size == 1)
        return STC_OK;
    int64_t free_bytes = 0;
    STC_TRY(stc_group_settle(
        world, hardware->backend->accelerator->free_bytes(hardware->gpu, &free_bytes)));
    int64_t negated = -free_bytes;
    STC_TRY(stc_group_maximum(world, "the room on the GPUs", &negated));
    hardware->budget.gpu = -negated;
    return stc_status_wrap(stc_plan_check_fit(plan, hardware, NULL),
                           "NCCL took more memory than was set aside for it; make the memory "
                           "limit the room that is left");
}

stc_status stc_plan_cache_start(stc_plan_cache *cache, stc_worker_threads *workers) {
    stc_plan *plan = &cache->plan;
    stc_group *world = cache->world;
    cache->workers = workers;
    keep_own_programs(cache);
    cache->peak_bytes = STC_NEW(&plan->heap, int64_t, stc_world_size(plan->layout.degrees));
    STC_TRY(stc_group_settle(world, stc_heap_status(&plan->heap)));
    STC_TRY(stc_worker_threads_run(workers, place_rank, &plan->placement));
    STC_TRY(connect_ranks(cache));
    STC_TRY(check_fit_beside_nccl(plan, world, cache->hardware));
    STC_TRY(allocate(cache));
    return capture_graphs(cache);
}

static stc_status lower_and_check(stc_plan_cache *cache, const stc_batch_split *split,
                                  stc_pass_key key, stc_shape_bucket **out_bucket) {
    stc_memory_meter meter = {0};
    STC_TRY(stc_plan_lower_bucket(&cache->plan, split, key, &meter, out_bucket));
    stc_plan_cover_later_bucket(&cache->plan, &cache->splitter, *out_bucket, split, &meter);
    bool beside_training = cache->plan.update.ranks && split->full->signature.mode != STC_TRAIN;
    return stc_status_wrap(stc_plan_check_fit(&cache->plan, cache->hardware, *out_bucket),
                           "this batch is too large%s",
                           beside_training ? " to run beside training"
                                           : "; give the largest as the trainer's example");
}

stc_status stc_plan_cache_add_pass(stc_plan_cache *cache, const stc_batch_split *split,
                                   stc_pass_key key, stc_pass **out_pass) {
    stc_shape_bucket *bucket = NULL;
    stc_host_memory before = cache->plan.host;
    stc_status status = stc_group_settle(cache->world, lower_and_check(cache, split, key, &bucket));
    if (!status) {
        stc_plan_cover_bucket(&cache->plan, bucket);
        status = cache->workers ? allocate(cache) : STC_OK;
    }
    if (status) {
        cache->plan.host = before;
        stc_shape_bucket_destroy(bucket);
        return status;
    }
    *out_pass = stc_shape_bucket_find_pass(bucket, split, key);
    status = stc_plan_add_bucket(&cache->plan, bucket);
    keep_own_programs(cache);
    if (status && cache->world) // the other ranks have gone on
        stc_group_fail(cache->world, stc_status_copy(status));
    if (status || !cache->workers)
        return status;
    STC_TRY(connect_ranks(cache));
    return capture_graphs(cache);
}

void stc_plan_cache_clear(stc_plan_cache *cache) {
    stc_plan_clear(&cache->plan);
    stc_batch_splitter_clear(&cache->splitter);
    stc_release_on_host(NULL, &cache->gather_buffer);
    *cache = (stc_plan_cache){0};
}
