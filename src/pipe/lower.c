// A schedule's actions are lowered in the order in which a simulation ends them, which is one order
// for all ranks that no dependency defies.
#include "pipe/lower.h"

#include "fsdp/reduce.h"
#include "fsdp/runtime.h"
#include "fsdp/unshard.h"
#include "optim/found_inf.h"
#include "optim/update.h"
#include "pipe/p2p.h"
#include "pipe/schedule/simulate.h"
#include "pipe/stage.h"
#include "program/scalars.h"

static stc_status start_emitter(stc_emitter *emitter, const stc_placement *placement,
                                stc_memory_meter *meter, stc_program *out_program) {
    stc_emitter_options options = {
        .ranks = placement->options.ranks,
        .workers = placement->options.workers,
        .accelerated = placement->options.compiled.backend->accelerator != NULL,
        .auxiliaries = &placement->auxiliaries,
        .meter = meter,
    };
    return stc_emitter_start(emitter, &options, out_program);
}

static void lower_forward(stc_lowering_context *c, bool backward_is_next) {
    stc_checkpoint_forward(&c->checkpointing, &c->about, backward_is_next);
    stc_wait_for_receives(c, STC_BUFFER_ACTIVATION);
    stc_lower_stage(c, STC_SPAN_FORWARD);
    stc_send_outputs(c, STC_BUFFER_ACTIVATION);
}

// Recomputation comes before the wait for the gradient, so that it fills time that would be idle.
static void lower_backward(stc_lowering_context *c, stc_span_kind kind) {
    if (stc_recomputes_before_backward(&c->checkpointing, &c->about))
        stc_lower_stage(c, STC_SPAN_RECOMPUTE);
    stc_wait_for_receives(c, STC_BUFFER_GRADIENT);
    stc_lower_stage(c, kind);
    stc_send_outputs(c, STC_BUFFER_GRADIENT);
}

static void lower_action(stc_lowering_context *c, const stc_schedule *schedule, int rank,
                         int position) {
    stc_action action = schedule->actions[rank].items[position];
    c->rank = rank;
    c->position = position;
    c->about = (stc_instruction){.condition = c->in_step ? STC_IF_ROUND : STC_IF_ROWS,
                                 .stage = action.stage,
                                 .micro_batch = action.micro_batch,
                                 .span = -1};
    stc_wait_for_old_sends(c);
    if (action.kind == STC_FORWARD)
        lower_forward(c, stc_backward_is_next(schedule, rank, position));
    else if (action.kind == STC_WEIGHT_GRADIENT)
        stc_lower_stage(c, STC_SPAN_WEIGHT_GRADIENT);
    else
        lower_backward(c,
                       action.kind == STC_BACKWARD ? STC_SPAN_BACKWARD : STC_SPAN_INPUT_GRADIENT);
}

static int micro_batch_of(const stc_schedule *schedule, const stc_timed_action *action) {
    return schedule->actions[action->rank].items[action->position].micro_batch;
}

static stc_status lower_actions(stc_lowering_context *c, const stc_schedule *schedule) {
    const stc_model_signature *signature = c->signature;
    stc_heap *heap = &c->emitter.heap;
    stc_simulation simulation;
    STC_TRY(stc_simulation_prepare(schedule, heap, &simulation));
    stc_stage_cost *costs = STC_NEW(heap, stc_stage_cost, c->placement->stages);
    if (!costs)
        return stc_out_of_memory();
    for (int layer = 0; layer < signature->layer_count; layer++)
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            costs[c->placement->stage_of_layer[layer]].phases[phase] +=
                signature->layers[layer].cost[phase];
    // With no backward to hold it back, a cheap stage would run ahead and fill the next one's
    // memory.
    stc_simulate(&simulation, signature->mode == STC_TRAIN ? costs : NULL);
    const stc_timed_action *actions = stc_list_actions(&simulation, heap);
    int *actions_left = STC_NEW(heap, int, c->micro_batches);
    if (!actions || !actions_left)
        return stc_out_of_memory();
    const stc_timed_action *end = actions + simulation.order.count;
    for (const stc_timed_action *action = actions; action < end; action++)
        actions_left[micro_batch_of(schedule, action)]++;
    int64_t schedule_bytes = stc_heap_bytes(&schedule->heap), next_measure = 0;
    for (const stc_timed_action *action = actions; action < end; action++) {
        if (stc_meter_is_due(action - actions, &next_measure))
            STC_TRY(stc_emitter_measure(&c->emitter, schedule_bytes));
        int micro_batch = micro_batch_of(schedule, action);
        STC_TRY(stc_buffer_table_open(&c->buffers, micro_batch));
        lower_action(c, schedule, action->rank, action->position);
        stc_buffer_table_close(&c->buffers, micro_batch, --actions_left[micro_batch] == 0);
    }
    return stc_heap_status(heap);
}

static void end_rank(stc_lowering_context *c) {
    const stc_parameter_storage *storage = &c->placement->storage;
    stc_refresh_weights(&c->fsdp, c->rank, stc_outside_actions);
    if (c->signature->mode == STC_TRAIN) {
        stc_reduce_remaining_gradients(&c->fsdp, c->rank, stc_outside_actions);
        stc_lower_found_inf(&c->emitter, storage, c->signature, c->micro_batches, c->rank);
    }
    stc_wait_for_all_sends(c);

    int64_t *bytes = c->emitter.program->ranks[c->rank].needs.bytes;
    bytes[STC_SPACE_SCALARS] = stc_scalar_bytes(c->signature, c->micro_batches);
    if (c->fsdp.accumulation != STC_SYNCHRONIZED) // all of it at once, as growing would lose it
        bytes[STC_SPACE_UNREDUCED] = storage->needs[c->rank].bytes[STC_SPACE_UNREDUCED];
}

// Weight gradients are added in W, but for those of a layer whose head works in chunks.
static bool input_phases_add_in_order(const stc_lowering_context *c, const stc_schedule *schedule) {
    for (int index = 0; index < c->signature->layer_count; index++) {
        const stc_layer_signature *layer = &c->signature->layers[index];
        bool adds = false;
        for (int i = 0; i < layer->arguments.count; i++)
            adds |= layer->arguments.items[i].role == STC_ROLE_ACCUMULATOR &&
                    layer->arguments.items[i].use.touched >> STC_PHASE_INPUT & 1U;
        if (adds && !stc_schedule_input_follows_data(schedule, c->placement->stage_of_layer[index],
                                                     c->emitter.program->data_order))
            return false;
    }
    return true;
}

static stc_status lower_schedule(stc_lowering_context *c, const stc_schedule *schedule) {
    stc_heap *heap = &c->emitter.heap;
    stc_program *program = c->emitter.program;
    STC_TRY(stc_fsdp_start(&c->fsdp));
    STC_TRY(stc_checkpointing_start(&c->checkpointing, c->micro_batches, heap));
    STC_TRY(stc_buffer_table_start(&c->buffers, c->micro_batches, heap));
    c->backwards_left = STC_NEW(heap, int, schedule->stages);
    c->send_queues = STC_NEW(heap, stc_send_queue, schedule->ranks);
    program->micro_batches = c->micro_batches;
    program->data_order = STC_NEW(&program->heap, int, c->micro_batches);
    if (!c->backwards_left || !c->send_queues || !program->data_order)
        return stc_out_of_memory();
    bool one_order = stc_schedule_bind_data(schedule, program->data_order);
    program->same_bits = one_order && input_phases_add_in_order(c, schedule);
    for (int stage = 0; stage < schedule->stages; stage++) {
        c->backwards_left[stage] = c->micro_batches;
        c->checkpointing.defers_weights[stage] =
            c->checkpointing.recomputation[stage].in_backward &&
            !(one_order && stc_schedule_input_follows_data(schedule, stage, program->data_order));
    }

    STC_TRY(lower_actions(c, schedule));
    for (c->rank = 0; c->rank < schedule->ranks; c->rank++)
        end_rank(c);
    return stc_emitter_measure(&c->emitter, stc_heap_bytes(&schedule->heap));
}

static stc_status lower_pass(stc_lowering_context *c) {
    const stc_placement_options *options = &c->placement->options;
    stc_schedule *schedule = NULL;
    STC_TRY(stc_check_storage(&c->placement->storage, c->signature));
    STC_TRY((c->signature->mode == STC_TRAIN ? stc_schedule_create : stc_schedule_forwards)(
        options->scheduler, options->ranks, c->micro_batches, &schedule));
    stc_status status = lower_schedule(c, schedule);
    stc_schedule_destroy(schedule);
    return status;
}

stc_status stc_lower_pass(const stc_placement *placement, const stc_model_signature *signature,
                          int micro_batches, stc_accumulation accumulation, stc_memory_meter *meter,
                          stc_program *out_program) {
    stc_lowering_context c = {
        .placement = placement,
        .signature = signature,
        .micro_batches = micro_batches,
        .in_step = stc_replicas_run_in_step(signature),
        .fsdp = {.emitter = &c.emitter,
                 .storage = &placement->storage,
                 .signature = signature,
                 .accumulation = accumulation},
        .checkpointing = {.signature = signature,
                          .recompute = placement->options.recompute,
                          .recomputation = placement->options.recomputation,
                          .offload = placement->options.offload,
                          .stages = placement->stages,
                          .first_layer = placement->first_layer},
        .buffers = {.signature = signature},
    };
    stc_status status = start_emitter(&c.emitter, placement, meter, out_program);
    return stc_emitter_end(&c.emitter, status ? status : lower_pass(&c));
}

stc_status stc_lower_flush(const stc_placement *placement, stc_program *out_program) {
    stc_emitter emitter;
    stc_memory_meter meter = {0};
    stc_fsdp fsdp = {
        .emitter = &emitter, .storage = &placement->storage, .accumulation = STC_RESYNCHRONIZED};
    stc_status status = start_emitter(&emitter, placement, &meter, out_program);
    if (!status)
        status = stc_fsdp_start(&fsdp);
    for (int rank = 0; !status && rank < placement->options.ranks; rank++)
        stc_reduce_remaining_gradients(&fsdp, rank, stc_outside_actions);
    return stc_emitter_end(&emitter, status);
}

stc_status stc_lower_update(const stc_placement *placement, stc_program *out_program) {
    stc_emitter emitter;
    stc_memory_meter meter = {0};
    stc_status status = start_emitter(&emitter, placement, &meter, out_program);
    if (!status)
        stc_emit_update(&emitter, &placement->storage);
    return stc_emitter_end(&emitter, status);
}
