// Which kernels run a trainer's attention.
#include "train/trainer.h"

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
static stc_status check_plans(const stc_trainer *trainer, stc_device *device) {
    bool attends = false;
    for (int f = 0; f < trainer->catalog.families.count; f++) {
        const stc_shape_bucket *family = trainer->catalog.families.items[f];
        for (int i = 0; i < family->members.count; i++)
            for (int layer = 0; layer < family->signature.layer_count; layer++)
                STC_TRY(check_executable(&trainer->hardware, device,
                                         &family->members.items[i]->executables[layer], &attends));
    }
    STC_REQUIRE(attends, "the model has no attention");
    return STC_OK;
}

static stc_status check_devices(const stc_trainer *trainer) {
    for (int rank = 0; rank < stc_all_ranks(trainer); rank++)
        if (stc_workers_executor(trainer->workers, rank))
            STC_TRY(check_plans(trainer, stc_workers_executor(trainer->workers, rank)->device));
    return STC_OK;
}

stc_status stc_check_attention(stc_trainer *trainer) {
    if (!trainer->hardware.backend->accelerator) {
        trainer->attention_reason = "cuDNN needs a GPU";
        return STC_OK;
    }
    stc_status obstacle = stc_share_status(trainer, trainer->workers ? check_devices(trainer)
                                                                     : check_plans(trainer, NULL));
    if (obstacle && stc_status_code(obstacle) != STC_INVALID)
        return obstacle;
    trainer->attention_reason =
        obstacle ? stc_heap_string(&trainer->heap, stc_status_message(obstacle)) : NULL;
    stc_status_free(obstacle);
    return stc_share_status(trainer, stc_heap_status(&trainer->heap));
}
