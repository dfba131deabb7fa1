#include "pipe/executor/executor.h"

#include "base/memory.h"
#include "fsdp/collectives.h"
#include "pipe/executor/instruction.h"

#include <stdio.h>
#include <string.h>

stc_status stc_executor_connect(stc_executor *executor, const stc_placement *placement) {
    executor->placement = placement;
    STC_TRY(stc_mesh_create(executor->world, stc_mesh_shape_of(&placement->storage.shard_layout),
                            &executor->mesh));
    STC_TRY(stc_warm_up_gathers(&placement->storage, &executor->mesh));
    return stc_compile_auxiliaries(placement, &executor->mesh, executor->mesh.pipeline->rank,
                                   &executor->auxiliaries);
}

// Gradients and moments are read before they are first written. Linux would map its shared page of
// zeros for the read, and fault again for the write, which before version 6.13 also gives up the
// huge page.
static void touch(stc_executor *executor, const stc_block *block) {
    enum { PAGE_BYTES = 4096 };
    for (int64_t at = 0; at < block->bytes; at += PAGE_BYTES) {
        ((char *)block->data)[at] = 0;
        atomic_fetch_add_explicit(&executor->progress, 1, memory_order_relaxed);
    }
}

stc_status stc_executor_reserve(stc_executor *executor, const stc_needs *needs) {
    stc_heap *heap = &executor->heap;
    stc_heap_clear(heap);
    executor->times = STC_NEW(heap, stc_interval, needs->spans);
    executor->p2p_ops = STC_NEW(heap, stc_p2p_op, needs->transfers);
    executor->async_copies = STC_NEW(heap, stc_event *, needs->async_copies);
    executor->arguments = STC_NEW(heap, void *, needs->arguments);
    executor->packs = STC_NEW(heap, void *, needs->arguments);
    executor->fresh_arguments = STC_NEW(heap, bool, needs->arguments);
    STC_TRY(stc_heap_status(heap));
    STC_TRY(
        stc_reserve_on_host(executor->device, &executor->scalars, needs->bytes[STC_SPACE_SCALARS]));
    STC_TRY(stc_reserve_on_host(executor->device, &executor->update_scalars,
                                needs->bytes[STC_SPACE_UPDATE_SCALARS]));
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++) {
        stc_block *block = &executor->spaces[space];
        if (needs->bytes[space] <= block->bytes)
            continue;
        stc_replays_clear(&executor->replays, executor->device); // the block moves
        STC_TRY(stc_space_is_host(space)
                    ? stc_reserve_on_host(executor->device, block, needs->bytes[space])
                    : stc_device_reserve(executor->device, block, needs->bytes[space]));
        if (!executor->device->backend->accelerator &&
            (space == STC_SPACE_GRADIENTS || space == STC_SPACE_OPTIMIZER_STATES))
            touch(executor, block);
    }
    return STC_OK;
}

void stc_executor_release(stc_executor *executor) {
    stc_replays_clear(&executor->replays, executor->device);
    stc_release_on_host(executor->device, &executor->scalars);
    stc_release_on_host(executor->device, &executor->update_scalars);
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++) {
        if (stc_space_is_host(space))
            stc_release_on_host(executor->device, &executor->spaces[space]);
        else
            stc_device_release(executor->device, &executor->spaces[space]);
    }
    stc_auxiliaries_clear(&executor->auxiliaries);
    stc_mesh_clear(&executor->mesh);
    stc_heap_clear(&executor->heap);
}

stc_status stc_executor_failure(const stc_executor *executor) {
    if (atomic_load(&executor->abandoned))
        return stc_fail(STC_TIMED_OUT, "the rank was abandoned");
    stc_transport *transport = executor->world->transport;
    return stc_status_copy(transport->failure(transport));
}

const stc_micro_batch *stc_invocation_micro_batch(const stc_invocation *invocation, int micro_batch,
                                                  int replica, int replicas) {
    return &invocation->parts[invocation->program->data_order[micro_batch] * replicas + replica];
}

stc_position stc_instruction_position(const stc_instruction *instruction,
                                      const stc_invocation *invocation) {
    stc_position out = {"the update"};
    if (instruction->stage < 0)
        return instruction->in_update ? out : (stc_position){"the end of a pass"};
    int used = snprintf(out.text, sizeof out.text, "stage %d, micro-batch %d", instruction->stage,
                        instruction->micro_batch);
    if (instruction->opcode == STC_DO_RUN)
        snprintf(out.text + used, sizeof out.text - (size_t)used, ", %s of layer '%s'",
                 instruction->phase != STC_PHASE_FORWARD ? "backward"
                 : instruction->recomputing              ? "recomputation"
                                                         : "forward",
                 stc_model_layer_name(invocation->model, instruction->subject));
    return out;
}

static stc_instruction_context first_turn(stc_executor *executor,
                                          const stc_invocation *invocation) {
    return (stc_instruction_context){
        .executor = executor,
        .invocation = invocation,
        .own = &invocation->program->ranks[executor->mesh.pipeline->rank]};
}

// Moves a turn on to an instruction, and gives whether that is to run.
static bool take_up(stc_instruction_context *t, int index) {
    const stc_group *replicas = t->executor->mesh.replicas;
    const stc_instruction *instruction = t->instruction = &t->own->instructions.items[index];
    t->part = instruction->stage < 0
                  ? (stc_micro_batch){0}
                  : *stc_invocation_micro_batch(t->invocation, instruction->micro_batch,
                                                replicas->rank, replicas->size);
    if (instruction->condition == STC_IF_ROWS || instruction->condition == STC_IF_EMPTY)
        return (t->part.compiled != NULL) == (instruction->condition == STC_IF_ROWS);
    return instruction->condition == STC_ALWAYS || !t->executor->fresh ||
           (instruction->condition == STC_IF_STALE && t->executor->updated);
}

static stc_status perform(const stc_instruction_context *t,
                          stc_status (*act)(const stc_instruction_context *)) {
    STC_TRY(stc_executor_failure(t->executor));
    // Only this thread writes it, and a locked addition would wait for every store before it.
    _Atomic uint64_t *progress = &t->executor->progress;
    atomic_store_explicit(progress, atomic_load(progress) + 1, memory_order_release);
    stc_status status = act(t);
    if (!status && atomic_load(&t->executor->abandoned))
        return stc_executor_failure(t->executor);
    return status ? stc_status_wrap(status, "%s",
                                    stc_instruction_position(t->instruction, t->invocation).text)
                  : STC_OK;
}

stc_status stc_executor_capture_graphs(stc_executor *executor, const stc_invocation *invocation,
                                       const stc_compiled_model *compiled) {
    stc_instruction_context t = first_turn(executor, invocation);
    t.part.compiled = compiled;
    for (int i = 0; i < t.own->instructions.count; i++) {
        t.instruction = &t.own->instructions.items[i];
        STC_TRY(perform(&t, stc_instruction_capture));
    }
    return STC_OK;
}

// An accelerator reports a kernel's failure only now, and not which kernel it was.
static stc_status finish_work(stc_executor *executor, const stc_invocation *invocation) {
    stc_status status = executor->device->backend->synchronize(executor->device);
    if (!status)
        return STC_OK;
    const stc_placement *d = executor->placement;
    char stages[64] = "";
    for (int stage = 0; stage < d->stages; stage++) {
        size_t used = strlen(stages);
        if (d->rank_of_stage[stage] == executor->mesh.pipeline->rank)
            snprintf(stages + used, sizeof stages - used, "%s%d", used ? " or " : "", stage);
    }
    return stc_status_wrap(status, "stage %s, in %s", stages,
                           invocation->next              ? "a step"
                           : invocation->changes_weights ? "the update"
                                                         : "a pass");
}

// An invocation's scalars, and the host memory that they travel through.
typedef struct scalars {
    char *on_device;
    char *on_host;
    int64_t bytes;
} scalars;

static scalars scalars_of(const stc_executor *executor, const stc_invocation *invocation) {
    stc_space space = invocation->changes_weights ? STC_SPACE_UPDATE_SCALARS : STC_SPACE_SCALARS;
    return (scalars){executor->spaces[space].data,
                     invocation->changes_weights ? executor->update_scalars.data
                                                 : executor->scalars.data,
                     invocation->program->ranks[executor->mesh.pipeline->rank].needs.bytes[space]};
}

static void send_scalars(stc_executor *executor, const stc_invocation *invocation) {
    scalars s = scalars_of(executor, invocation);
    if (s.bytes)
        memcpy(s.on_host,
               invocation->scalars + executor->mesh.replicas->rank * invocation->scalars_stride,
               (size_t)s.bytes);
    executor->device->backend->copy(executor->device, s.on_device, s.on_host, s.bytes);
}

static stc_status queue_invocation(stc_executor *executor, const stc_invocation *invocation) {
    stc_instruction_context t = first_turn(executor, invocation);
    for (int i = 0; i < t.own->instructions.count; i++) {
        if (!take_up(&t, i)) {
            stc_instruction_skip(&t);
            continue;
        }
        atomic_store_explicit(&executor->current, t.instruction, memory_order_release);
        STC_TRY(perform(&t, stc_instruction_execute));
    }
    atomic_store(&executor->current, NULL);
    executor->fresh |= invocation->parts != NULL;
    executor->updated = !invocation->parts && (executor->updated || invocation->changes_weights);
    scalars s = scalars_of(executor, invocation);
    executor->device->backend->copy(executor->device, s.on_host, s.on_device, s.bytes);
    return STC_OK;
}

static void deliver_results(stc_executor *executor, const stc_invocation *invocation) {
    stc_instruction_context t = first_turn(executor, invocation);
    for (int i = 0; i < t.own->instructions.count; i++)
        if (take_up(&t, i) && t.instruction->opcode == STC_DO_D2H)
            stc_instruction_copy_result(&t);
}

stc_status stc_executor_run(stc_executor *executor, const stc_invocation *invocation) {
    // All scalars go first, since a pass adds to the update's.
    for (const stc_invocation *each = invocation; each; each = each->next)
        send_scalars(executor, each);
    for (const stc_invocation *each = invocation; each; each = each->next)
        STC_TRY(queue_invocation(executor, each));
    STC_TRY(finish_work(executor, invocation));
    if (invocation->results && executor->device->backend->accelerator)
        deliver_results(executor, invocation);
    return STC_OK;
}
