// What a trainer's ranks compute on, and whether a plan fits in it.
#include "train/trainer.h"

#include "base/integer.h"

#include <inttypes.h>

static stc_status choose_gpu(stc_trainer *trainer, stc_gpu *out_gpu) {
    const stc_trainer_options *options = &trainer->options;
    int visible = 0;
    STC_TRY(stc_gpu_count(&visible));
    for (int i = 0; i < options->gpu_count; i++)
        STC_REQUIRE(options->gpus[i] >= 0 && options->gpus[i] < visible,
                    "there is no GPU %d; this process sees GPUs 0 to %d", options->gpus[i],
                    visible - 1);
    int turn = options->world ? options->world->local_rank : 0;
    trainer->gpu = options->gpu_count ? options->gpus[turn % options->gpu_count] : turn % visible;
    STC_TRY(stc_gpu_describe(trainer->gpu, out_gpu));
    return trainer->backend->accelerator->room(trainer->gpu, &trainer->gpu_room);
}

stc_status stc_choose_hardware(stc_trainer *trainer) {
    STC_TRY(stc_find_backend(trainer->options.device, &trainer->backend));
    stc_gpu gpu = {0};
    if (trainer->backend->accelerator)
        STC_TRY(choose_gpu(trainer, &gpu));
    trainer->options.gpus = NULL; // the caller's
    STC_TRY(stc_topology_load_near(*gpu.bus_id ? gpu.bus_id : NULL, &trainer->topology));
    trainer->machine = stc_topology_machine(trainer->topology);
    return STC_OK;
}

static double mebibytes(int64_t bytes) {
    return (double)bytes / (1 << 20);
}

static stc_status check_limit(const stc_trainer_options *options, const stc_needs *needs) {
    for (int rank = 0; options->memory_limit && rank < options->ranks; rank++) {
        int64_t bytes = stc_needs_bytes(&needs[rank], false);
        STC_REQUIRE(bytes <= options->memory_limit,
                    "rank %d needs %.4g MiB, of which %.4g MiB are activations, but its memory "
                    "limit is %.4g MiB; raise the limit, or use more ranks, recomputation, or "
                    "smaller micro-batches",
                    rank * options->replicas, mebibytes(bytes),
                    mebibytes(needs[rank].bytes[STC_SPACE_ACTIVATIONS]),
                    mebibytes(options->memory_limit));
    }
    return STC_OK;
}

// Threads all share the GPU. A rank of a world has it alone, and knows nothing of the others'.
static stc_status check_gpu(const stc_trainer *trainer, const stc_needs *needs) {
    const stc_group *world = trainer->options.world;
    int first = world ? world->rank : 0, end = world ? first + 1 : stc_all_ranks(trainer);
    int64_t bytes = 0, activations = 0;
    for (int rank = first; rank < end; rank++) {
        const stc_needs *own = &needs[rank / trainer->options.replicas];
        bytes = stc_size_add(bytes, stc_needs_bytes(own, false));
        activations = stc_size_add(activations, own->bytes[STC_SPACE_ACTIVATIONS]);
    }
    STC_REQUIRE(bytes <= trainer->gpu_room,
                "the plan needs %.0f MiB on GPU %d, of which %.0f MiB are activations, but %.0f "
                "MiB are free there; use more GPUs, smaller micro-batches, or offload",
                mebibytes(bytes), trainer->gpu, mebibytes(activations),
                mebibytes(trainer->gpu_room));
    return STC_OK;
}

static stc_status check_host(const stc_trainer *trainer, const stc_needs *needs) {
    const stc_trainer_options *options = &trainer->options;
    int64_t total = 0, largest = 0;
    for (int rank = 0; rank < options->ranks; rank++) {
        int64_t bytes = stc_needs_bytes(&needs[rank], true);
        if (!trainer->backend->accelerator)
            bytes = stc_size_add(bytes, stc_needs_bytes(&needs[rank], false));
        largest = stc_max(largest, bytes);
        total = stc_size_add(total, stc_size_multiply(bytes, options->replicas));
    }
    if (options->world) // as if the largest were every rank that is known to be on this machine
        total = stc_min(total, stc_size_multiply(largest, stc_max(options->world->neighbours, 1)));
    STC_REQUIRE(total <= trainer->machine.memory_bytes,
                "the run needs %.0f MiB, but this machine has %.0f MiB of memory; use a smaller "
                "model, recomputation, or smaller micro-batches",
                mebibytes(total), mebibytes(trainer->machine.memory_bytes));
    return STC_OK;
}

stc_status stc_check_fit(const stc_trainer *trainer, const stc_needs *needs) {
    STC_TRY(check_limit(&trainer->options, needs));
    if (trainer->backend->accelerator)
        STC_TRY(check_gpu(trainer, needs));
    else if (trainer->options.memory_limit)
        return STC_OK;
    return check_host(trainer, needs);
}
