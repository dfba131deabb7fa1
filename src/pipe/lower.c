// The schedule's actions are lowered in the order in which the simulator ends them. When an action
// has made something for another rank, its SEND and that rank's RECEIVE are both appended at once.
// So every rank's transfers are in one global order, which is what rules out deadlock, and a
// RECEIVE lands just before the action that its rank is expected to be busy with:
//
//     rank 0   ──── F1 ────┤ SEND
//     rank 1      RECEIVE ├──── B0 ────┤ WAIT ├──── F1
#include "pipe/lower.h"

#include "checkpoint/policy.h"
#include "fsdp/runtime.h"
#include "pipe/schedule/simulate.h"

// A rank waits for a send only this many actions later, so a receiver that runs late seldom stalls
// it, and yet sent buffers do not pile up.
enum { SEND_SLACK = 3 };

// One buffer of one micro-batch.
typedef struct flow {
    stc_buffer_slice made;    // where its maker last wrote it
    stc_buffer_slice arrived; // where its reader finds it
    stc_work_handle receive;
} flow;

typedef struct open_send {
    stc_work_handle handle;
    int position; // of the action that made it
} open_send;

typedef struct rank_state {
    STC_LIST(open_send) sends;
    int sends_done;
} rank_state;

typedef struct lowering {
    stc_emitter emitter;
    stc_steward steward;
    const stc_placement *placement;
    const stc_model_signature *signature;
    stc_schedule *schedule;
    int micro_batches;
    flow *flows;        // by micro-batch and buffer
    bool *checkpointed; // by micro-batch and stage
    int *sums_left;     // by stage: the actions to come that add weight gradients
    rank_state *states;

    // The action at hand.
    int rank;
    stc_instruction about;
    bool offloading;
} lowering;

static flow *flow_of(const lowering *l, int buffer) {
    return &l->flows[(int64_t)l->about.micro_batch * l->signature->buffers.count + buffer];
}

static stc_instruction instruction(const lowering *l, stc_opcode opcode, int subject) {
    stc_instruction made = l->about;
    made.opcode = opcode;
    made.subject = subject;
    return made;
}

static stc_buffer_slice buffer_slice(lowering *l, int layer, stc_phase phase, int index) {
    const stc_logical_buffer *buffer = &l->signature->buffers.items[index];
    flow *f = flow_of(l, index);
    if (buffer->from != layer)
        return f->arrived;
    if (buffer->phase == phase && buffer->kind != STC_BUFFER_BATCH) {
        f->made = stc_emit_allocation(&l->emitter, l->rank, buffer->bytes);
        // What recomputation makes for another stage is dropped: that stage has had it.
        bool leaves = l->placement->stage_of_layer[buffer->to] != l->about.stage;
        if (!leaves || !l->about.recomputing)
            f->arrived = f->made;
    }
    return f->made;
}

// A layer may take some of the padding that follows a parameter.
static stc_buffer_slice with_padding(stc_buffer_slice parameter,
                                     const stc_layer_argument *argument) {
    parameter.bytes = argument->use.bytes;
    return parameter;
}

static stc_buffer_slice argument_slice(lowering *l, int layer, stc_phase phase,
                                       const stc_layer_argument *argument) {
    int part = l->emitter.program->data_order[l->about.micro_batch];
    stc_buffer_slice scalar = {.space = STC_SPACE_SCALARS, .bytes = argument->use.bytes};
    switch (argument->role) {
    case STC_ROLE_SCRATCH:
        return (stc_buffer_slice){.space = STC_SPACE_ACTIVATIONS, .bytes = argument->use.bytes};
    case STC_ROLE_BUFFER:
        return buffer_slice(l, layer, phase, argument->index);
    case STC_ROLE_WEIGHT:
        return with_padding(stc_steward_weight(&l->steward, argument->index), argument);
    case STC_ROLE_ACCUMULATOR:
        return with_padding(stc_steward_accumulator(&l->steward, argument->index, layer), argument);
    case STC_ROLE_SEED:
        scalar.offset = stc_seed_offset(l->signature, part);
        break;
    case STC_ROLE_LOSS:
        scalar.offset = stc_loss_offset(l->signature, l->micro_batches, part, argument->index);
        break;
    case STC_ROLE_LOSS_SCALE:
        scalar.offset = stc_scale_offset(argument->index);
        break;
    case STC_ROLE_NAMED_SCALAR:
        scalar.offset = stc_named_scalar_offset(l->signature, argument->index);
        break;
    case STC_ROLE_MOMENT:
        scalar.offset = stc_moment_offset(l->signature, part, argument->index);
        break;
    }
    return scalar;
}

// Copies a layer's feeds in, or its results out.
static void copy_buffers(lowering *l, const stc_layer_signature *layer, stc_buffer_kind kind) {
    bool feeding = kind == STC_BUFFER_BATCH;
    for (int i = 0; i < layer->arguments.count; i++) {
        const stc_layer_argument *argument = &layer->arguments.items[i];
        if (argument->role != STC_ROLE_BUFFER || !argument->use.touched ||
            l->signature->buffers.items[argument->index].kind != kind)
            continue;
        flow *f = flow_of(l, argument->index);
        if (feeding)
            f->made = stc_emit_allocation(&l->emitter, l->rank, argument->use.bytes);
        stc_emit_host_copy(&l->emitter, l->rank,
                           instruction(l, feeding ? STC_DO_H2D : STC_DO_D2H, argument->index),
                           f->made);
    }
}

// Moves what a layer's backward needs of its forward to the host, or back for a phase that reads
// it.
static void move_saved(lowering *l, int index, stc_phase phase) {
    const stc_layer_signature *layer = &l->signature->layers[index];
    bool leaving = phase == STC_PHASE_FORWARD;
    unsigned readers = leaving ? ~1U : 1U << phase;
    for (const stc_layer_argument *argument = layer->arguments.items;
         argument < layer->arguments.items + layer->arguments.count; argument++) {
        const stc_logical_buffer *buffer = argument->role == STC_ROLE_BUFFER
                                               ? &l->signature->buffers.items[argument->index]
                                               : NULL;
        if (!buffer || buffer->to != index || buffer->phase != STC_PHASE_FORWARD ||
            !(argument->use.touched & readers))
            continue;
        flow *f = flow_of(l, argument->index);
        stc_buffer_slice *place = buffer->from == index ? &f->made : &f->arrived;
        if (place->bytes && stc_space_is_host(place->space) != leaving)
            *place = stc_emit_move(&l->emitter, l->rank, l->about, *place);
    }
}

static void run_layer(lowering *l, int index, stc_phase phase) {
    const stc_layer_signature *layer = &l->signature->layers[index];
    bool forward = phase == STC_PHASE_FORWARD;
    if (!layer->works[phase])
        return;
    if (forward)
        copy_buffers(l, layer, STC_BUFFER_BATCH);
    else
        move_saved(l, index, phase);
    if (layer->reads_prepacked[phase])
        stc_steward_renew_packs(&l->steward, l->rank, l->about);
    for (int i = 0; i < layer->arguments.count; i++) {
        const stc_layer_argument *argument = &layer->arguments.items[i];
        if (argument->use.touched >> phase & 1U) {
            stc_buffer_slice slice = argument_slice(l, index, phase, argument);
            slice.argument = i;
            stc_emit_argument(&l->emitter, l->rank, slice, argument->use.written >> phase & 1U);
        }
    }
    stc_instruction run = instruction(l, STC_DO_RUN, index);
    run.phase = phase;
    run.hooked = !run.recomputing && (phase != STC_PHASE_INPUT || !layer->works[STC_PHASE_WEIGHT]);
    stc_emit(&l->emitter, l->rank, run);
    stc_emit_needs(&l->emitter, l->rank, layer->arguments.count, layer->workspace);
    if (forward)
        copy_buffers(l, layer, STC_BUFFER_RESULT);
    if (forward && l->offloading)
        move_saved(l, index, phase);
}

// B takes each layer through both of its phases in turn, while its gradients are still in cache.
static void run_stage(lowering *l, stc_span_kind kind) {
    static const unsigned phases[] = {
        [STC_SPAN_FORWARD] = 1U << STC_PHASE_FORWARD,
        [STC_SPAN_RECOMPUTE] = 1U << STC_PHASE_FORWARD,
        [STC_SPAN_INPUT_GRADIENT] = 1U << STC_PHASE_INPUT,
        [STC_SPAN_WEIGHT_GRADIENT] = 1U << STC_PHASE_WEIGHT,
        [STC_SPAN_BACKWARD] = 1U << STC_PHASE_INPUT | 1U << STC_PHASE_WEIGHT,
    };
    const int *layers = &l->placement->first_layer[l->about.stage];
    bool forward = phases[kind] >> STC_PHASE_FORWARD & 1U;
    stc_tour tour = {
        .rank = l->rank,
        .about = l->about,
        .first = forward ? layers[0] : layers[1] - 1,
        .count = layers[1] - layers[0],
        .direction = forward ? 1 : -1,
        .phases = phases[kind],
        .final = phases[kind] >> STC_PHASE_WEIGHT & 1U && --l->sums_left[l->about.stage] == 0,
    };
    stc_instruction mark = instruction(l, STC_DO_BEGIN, -1);
    mark.span = stc_emit_span(&l->emitter, l->rank, kind, &mark);
    stc_emit(&l->emitter, l->rank, mark);
    stc_steward_begin_tour(&l->steward, &tour);
    for (int visit = 0; visit < tour.count; visit++) {
        stc_steward_arrive(&l->steward, visit);
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
            if (tour.phases >> phase & 1U)
                run_layer(l, tour.first + visit * tour.direction, phase);
        stc_steward_depart(&l->steward, visit);
    }
    mark.opcode = STC_DO_END;
    stc_emit(&l->emitter, l->rank, mark);
}

static void send_buffer(lowering *l, int index, int position) {
    const stc_logical_buffer *buffer = &l->signature->buffers.items[index];
    bool forward = buffer->kind == STC_BUFFER_ACTIVATION;
    flow *f = flow_of(l, index);
    int peer = stc_rank_of_layer(l->placement, buffer->to);

    stc_instruction send = instruction(l, STC_DO_SEND, index);
    send.peer = peer;
    send.span = stc_emit_span(&l->emitter, l->rank,
                              forward ? STC_SPAN_SEND_FORWARD : STC_SPAN_SEND_BACKWARD, &send);
    open_send open = {stc_emit_transfer(&l->emitter, l->rank, send, f->made), position};
    STC_PUSH(&l->emitter.heap, &l->states[l->rank].sends, open);

    stc_instruction receive = instruction(l, STC_DO_RECEIVE, index);
    receive.stage = l->placement->stage_of_layer[buffer->to];
    receive.peer = l->rank;
    receive.span =
        stc_emit_span(&l->emitter, peer,
                      forward ? STC_SPAN_RECEIVE_FORWARD : STC_SPAN_RECEIVE_BACKWARD, &receive);
    f->arrived = stc_emit_allocation(&l->emitter, peer, buffer->bytes);
    f->receive = stc_emit_transfer(&l->emitter, peer, receive, f->arrived);
}

// Waits for the buffers of a kind that reach this stage from other ranks, or sends those that
// leave it for them.
static void cross_ranks(lowering *l, stc_buffer_kind kind, bool sending, int position) {
    const stc_placement *d = l->placement;
    for (int layer = d->first_layer[l->about.stage]; layer < d->first_layer[l->about.stage + 1];
         layer++) {
        for (int i = 0; i < l->signature->layers[layer].arguments.count; i++) {
            const stc_layer_argument *argument = &l->signature->layers[layer].arguments.items[i];
            const stc_logical_buffer *buffer = argument->role == STC_ROLE_BUFFER
                                                   ? &l->signature->buffers.items[argument->index]
                                                   : NULL;
            if (!buffer || buffer->kind != kind ||
                stc_rank_of_layer(d, sending ? buffer->to : buffer->from) == l->rank)
                continue;
            if (sending) {
                send_buffer(l, argument->index, position);
            } else {
                stc_steward_renew_packs(&l->steward, l->rank, l->about);
                stc_emit_wait(&l->emitter, &flow_of(l, argument->index)->receive);
            }
        }
    }
}

static void wait_for_sends(lowering *l, int made_up_to) {
    rank_state *state = &l->states[l->rank];
    for (; state->sends_done < state->sends.count &&
           state->sends.items[state->sends_done].position <= made_up_to;
         state->sends_done++)
        stc_emit_wait(&l->emitter, &state->sends.items[state->sends_done].handle);
}

// Decides what a forward keeps for its backward, and where.
static void choose_keeping(lowering *l, int position) {
    const stc_placement *d = l->placement;
    bool has_backward = false;
    for (int layer = d->first_layer[l->about.stage]; layer < d->first_layer[l->about.stage + 1];
         layer++)
        has_backward |= l->signature->layers[layer].works[STC_PHASE_INPUT] ||
                        l->signature->layers[layer].works[STC_PHASE_WEIGHT];
    bool backward_is_next = stc_backward_is_next(l->schedule, l->rank, position);
    l->about.checkpointing =
        has_backward && stc_recompute_applies(d->options.recompute, backward_is_next);
    l->offloading = d->options.offload & STC_OFFLOAD_ACTIVATIONS && !l->about.checkpointing &&
                    !backward_is_next;
}

static void lower_action(lowering *l, int rank, int position) {
    stc_action action = l->schedule->actions[rank].items[position];
    bool *checkpointed =
        &l->checkpointed[(int64_t)action.micro_batch * l->schedule->stages + action.stage];
    l->rank = rank;
    l->offloading = false;
    l->about = (stc_instruction){.condition = STC_IF_ROWS,
                                 .stage = action.stage,
                                 .micro_batch = action.micro_batch,
                                 .span = -1};
    wait_for_sends(l, position - SEND_SLACK);
    if (action.kind == STC_WEIGHT_GRADIENT) {
        run_stage(l, STC_SPAN_WEIGHT_GRADIENT);
        return;
    }
    if (action.kind == STC_FORWARD) {
        choose_keeping(l, position);
        *checkpointed = l->about.checkpointing;
    } else if (*checkpointed) {
        // Before the wait for the gradient, so that it fills time that would be idle.
        l->about.recomputing = true;
        run_stage(l, STC_SPAN_RECOMPUTE);
        l->about.recomputing = false;
    }
    stc_buffer_kind kind = action.kind == STC_FORWARD ? STC_BUFFER_ACTIVATION : STC_BUFFER_GRADIENT;
    cross_ranks(l, kind, false, position);
    run_stage(l, action.kind == STC_FORWARD          ? STC_SPAN_FORWARD
                 : action.kind == STC_INPUT_GRADIENT ? STC_SPAN_INPUT_GRADIENT
                                                     : STC_SPAN_BACKWARD);
    cross_ranks(l, kind, true, position);
}

static stc_buffer_slice cells(int64_t offset, int64_t count) {
    return (stc_buffer_slice){
        .space = STC_SPACE_SCALARS, .offset = offset, .bytes = count * (int64_t)sizeof(uint64_t)};
}

static void screen_losses(lowering *l, stc_instruction about, int slot) {
    about.opcode = STC_DO_CALL;
    about.subject = STC_SCREEN;
    for (int part = 0; part < l->micro_batches; part += STC_CHECKED_LOSSES) {
        stc_buffer_slice arguments[] = {
            cells(stc_inf_mask_offset(l->signature, l->signature->slots.items[slot].term), 1),
            cells(stc_loss_offset(l->signature, l->micro_batches, part, slot), STC_CHECKED_LOSSES),
            stc_sums_slice(l->placement, 0, 1),
        };
        stc_emit_auxiliary(&l->emitter, l->rank, about,
                           stc_auxiliary_find(l->steward.context->auxiliaries, STC_SCREEN),
                           arguments);
    }
}

static void end_rank(lowering *l) {
    stc_instruction about = {.stage = -1, .micro_batch = -1, .span = -1};
    stc_steward_refresh(&l->steward, l->rank, about);
    if (l->signature->mode == STC_TRAIN)
        stc_steward_settle(&l->steward, l->rank, about);
    for (int slot = 0; l->signature->mode == STC_TRAIN && slot < l->signature->slots.count; slot++)
        if (stc_rank_of_layer(l->placement, l->signature->slots.items[slot].layer) == l->rank)
            screen_losses(l, about, slot);
    wait_for_sends(l, INT32_MAX);

    int64_t *bytes = l->emitter.program->ranks[l->rank].needs.bytes;
    bytes[STC_SPACE_SCALARS] = stc_scalar_bytes(l->signature, l->micro_batches);
    if (l->steward.accumulation != STC_SYNCHRONIZED) // all of it at once, as growing would lose it
        bytes[STC_SPACE_HELD] = l->placement->needs[l->rank].bytes[STC_SPACE_HELD];
}

static stc_status lower_in_order(lowering *l) {
    const stc_model_signature *signature = l->signature;
    stc_heap *heap = &l->emitter.heap;
    stc_simulation simulation;
    STC_TRY(stc_simulation_prepare(l->schedule, heap, &simulation));
    stc_stage_cost *costs = STC_NEW(heap, stc_stage_cost, l->placement->stages);
    if (!costs)
        return stc_out_of_memory();
    for (int layer = 0; layer < signature->layer_count; layer++)
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            costs[l->placement->stage_of_layer[layer]].phases[phase] +=
                signature->layers[layer].cost[phase];
    // With no backward to hold it back, a cheap stage would run ahead and fill the next one's
    // memory.
    stc_simulate(&simulation, signature->mode == STC_TRAIN ? costs : NULL, STC_RECOMPUTE_NEVER);
    const stc_timed_action *actions = stc_list_actions(&simulation, heap);
    for (int i = 0; actions && i < simulation.order.count; i++)
        lower_action(l, actions[i].rank, actions[i].position);
    return stc_heap_status(heap);
}

static stc_status lower(lowering *l, stc_program *program) {
    const stc_placement *d = l->placement;
    const stc_model_signature *signature = l->signature;
    stc_heap *heap = &l->emitter.heap;
    int ranks = d->options.ranks, micro_batches = l->micro_batches;
    STC_TRY(stc_emitter_start(&l->emitter, &d->options, program));
    STC_TRY(stc_steward_start(&l->steward));
    STC_TRY(stc_placement_serves(d, signature));
    STC_TRY((signature->mode == STC_TRAIN ? stc_schedule_create : stc_schedule_forwards)(
        d->options.scheduler, ranks, micro_batches, &l->schedule));
    l->flows = STC_NEW(heap, flow, (int64_t)micro_batches * signature->buffers.count);
    l->checkpointed = STC_NEW(heap, bool, (int64_t)micro_batches * d->stages);
    l->sums_left = STC_NEW(heap, int, d->stages);
    l->states = STC_NEW(heap, rank_state, ranks);
    program->data_order = STC_NEW(&program->heap, int, micro_batches);
    if (!l->flows || !l->checkpointed || !l->sums_left || !l->states || !program->data_order)
        return stc_out_of_memory();
    program->same_bits = stc_schedule_bind_data(l->schedule, program->data_order);

    for (int stage = 0; stage < d->stages; stage++)
        l->sums_left[stage] = micro_batches;
    STC_TRY(lower_in_order(l));
    for (l->rank = 0; l->rank < ranks; l->rank++)
        end_rank(l);
    return STC_OK;
}

stc_status stc_lower_pass(const stc_lowering_context *context, const stc_model_signature *signature,
                          int micro_batches, stc_accumulation accumulation,
                          stc_program *out_program) {
    lowering l = {
        .placement = context->placement, .signature = signature, .micro_batches = micro_batches};
    l.steward = (stc_steward){.emitter = &l.emitter,
                              .context = context,
                              .signature = signature,
                              .accumulation = accumulation};
    stc_status status = lower(&l, out_program);
    stc_schedule_destroy(l.schedule);
    return stc_emitter_end(&l.emitter, status);
}
