#include "train/setup/attention.h"

#include <stagecoach/consensus.h>

#include "ops/ops.h"

static stc_status check_executable(const stc_hardware *hardware, stc_device *device,
                                   const stc_executable *executable, bool *attends) {
    for (int s = 0; s < executable->start[STC_PHASE_COUNT]; s++) {
        if (!stc_op_is_attention(executable->steps[s].node->op))
            continue;
        stc_launch launch;
        stc_step_launch(executable->graph, &executable->steps[s], &launch);
        STC_TRY(hardware->backend->accelerator->check_cudnn(device, hardware->capability, &launch));
        *attends = true;
    }
    return STC_OK;
}

// `device` may be NULL.
static stc_status check_plan(const stc_hardware *hardware, const stc_plan *plan,
                             stc_device *device) {
    bool attends = false;
    for (int b = 0; b < plan->buckets.count; b++) {
        const stc_shape_bucket *bucket = plan->buckets.items[b];
        for (int i = 0; i < bucket->members.count; i++)
            for (int layer = 0; layer < bucket->signature.layer_count; layer++)
                STC_TRY(check_executable(hardware, device,
                                         &bucket->members.items[i]->executables[layer], &attends));
    }
    STC_REQUIRE(attends, "the model has no attention");
    return STC_OK;
}

static stc_status check_devices(const stc_hardware *hardware, const stc_plan *plan,
                                const stc_worker_threads *workers) {
    for (int rank = stc_worker_threads_first_rank(workers);
         stc_worker_threads_executor(workers, rank); rank++)
        STC_TRY(check_plan(hardware, plan, stc_worker_threads_executor(workers, rank)->device));
    return STC_OK;
}

stc_status stc_check_attention(stc_group *world, const stc_hardware *hardware, const stc_plan *plan,
                               const stc_worker_threads *workers, stc_heap *heap,
                               const char **out_reason) {
    if (!hardware->backend->accelerator) {
        *out_reason = "cuDNN needs a GPU";
        return STC_OK;
    }
    stc_status obstacle = stc_group_settle(world, workers ? check_devices(hardware, plan, workers)
                                                          : check_plan(hardware, plan, NULL));
    if (obstacle && stc_status_code(obstacle) != STC_INVALID)
        return obstacle;
    *out_reason = obstacle ? stc_heap_string(heap, stc_status_message(obstacle)) : NULL;
    stc_status_free(obstacle);
    return stc_group_settle(world, stc_heap_status(heap));
}
