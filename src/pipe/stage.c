#include "pipe/stage.h"

#include "checkpoint/offload.h"
#include "fsdp/reduce.h"
#include "fsdp/runtime.h"
#include "fsdp/unshard.h"
#include "program/scalars.h"

static stc_buffer_slice buffer_argument(stc_lowering_context *c, int layer, stc_phase phase,
                                        int index) {
    const stc_logical_buffer *buffer = &c->signature->buffers.items[index];
    stc_buffer_location *location = stc_action_buffer(c, index);
    if (buffer->from != layer)
        return location->read;
    if (buffer->phase == phase && buffer->kind != STC_BUFFER_BATCH) {
        location->written = buffer->kind == STC_BUFFER_SAVED && c->visit->shares_its_place
                                ? stc_emit_unit_allocation(&c->emitter, c->rank, buffer->bytes)
                                : stc_emit_allocation(&c->emitter, c->rank, buffer->bytes);
        if (buffer->to < c->visit->end)
            location->read = location->written;
    }
    return location->written;
}

// A layer may take some of the padding that follows a parameter.
static stc_buffer_slice with_padding(stc_buffer_slice parameter,
                                     const stc_layer_argument *argument) {
    parameter.bytes = argument->use.bytes;
    return parameter;
}

static stc_buffer_slice bind_argument(stc_lowering_context *c, int layer, stc_phase phase,
                                      const stc_layer_argument *argument) {
    stc_buffer_slice scalar = {.space = STC_SPACE_SCALARS, .bytes = argument->use.bytes};
    switch (argument->role) {
    case STC_ROLE_SCRATCH:
        return (stc_buffer_slice){.space = STC_SPACE_ACTIVATIONS, .bytes = argument->use.bytes};
    case STC_ROLE_BUFFER:
        return buffer_argument(c, layer, phase, argument->index);
    case STC_ROLE_WEIGHT:
        return with_padding(stc_unsharded_weight(&c->fsdp, argument->index), argument);
    case STC_ROLE_ACCUMULATOR:
        return with_padding(stc_gradient_accumulator(&c->fsdp, argument->index), argument);
    case STC_ROLE_SEED:
        scalar.offset = stc_seed_offset(c->signature, 0);
        scalar.stride = stc_micro_batch_stride(c->signature);
        break;
    case STC_ROLE_LOSS:
        scalar.offset = stc_loss_offset(c->signature, c->micro_batches, 0, argument->index);
        scalar.stride = STC_LOSS_STRIDE;
        break;
    case STC_ROLE_LOSS_SCALE:
        scalar.offset = c->in_step ? stc_own_scale_offset(c->signature, 0, argument->index)
                                   : stc_scale_offset(argument->index);
        scalar.stride = c->in_step ? stc_micro_batch_stride(c->signature) : 0;
        break;
    case STC_ROLE_NAMED_SCALAR:
        scalar.offset = stc_named_scalar_offset(c->signature, argument->index);
        break;
    case STC_ROLE_MOMENT:
        scalar.offset = stc_moment_offset(c->signature, 0, argument->index);
        scalar.stride = stc_micro_batch_stride(c->signature);
        break;
    }
    return scalar;
}

// Copies a layer's tensors of the batch in, or its results out.
static void copy_with_host(stc_lowering_context *c, const stc_layer_signature *layer,
                           stc_opcode opcode) {
    stc_buffer_kind kind = opcode == STC_DO_H2D ? STC_BUFFER_BATCH : STC_BUFFER_RESULT;
    for (int i = 0; i < layer->arguments.count; i++) {
        const stc_layer_argument *argument = &layer->arguments.items[i];
        const stc_logical_buffer *buffer = stc_buffer_of(c->signature, argument);
        if (!buffer || buffer->kind != kind || !argument->use.touched)
            continue;
        stc_buffer_location *location = stc_action_buffer(c, argument->index);
        if (opcode == STC_DO_H2D)
            location->written = stc_emit_allocation(&c->emitter, c->rank, argument->use.bytes);
        stc_emit_host_copy(&c->emitter, c->rank, stc_action_instruction(c, opcode, argument->index),
                           location->written);
    }
}

// A micro-batch that is all padding may give a loss that is not finite, which must stop no step.
static void clear_losses_if_empty(stc_lowering_context *c, int index, stc_phase phase) {
    const stc_layer_signature *layer = &c->signature->layers[index];
    stc_instruction if_empty = c->about;
    if_empty.condition = STC_IF_EMPTY;
    for (int i = 0; i < layer->arguments.count; i++) {
        const stc_layer_argument *argument = &layer->arguments.items[i];
        if (argument->role == STC_ROLE_LOSS && argument->use.written >> phase & 1U)
            stc_emit_clear(&c->emitter, c->rank, if_empty,
                           bind_argument(c, index, phase, argument));
    }
}

static void emit_run(stc_lowering_context *c, int index, stc_phase phase) {
    const stc_layer_signature *layer = &c->signature->layers[index];
    if (layer->reads_prepacked[phase])
        stc_prepack_weights(&c->fsdp, c->rank, c->about);
    for (int i = 0; i < layer->arguments.count; i++) {
        const stc_layer_argument *argument = &layer->arguments.items[i];
        if (argument->use.touched >> phase & 1U) {
            stc_buffer_slice slice = bind_argument(c, index, phase, argument);
            slice.argument = i;
            stc_emit_argument(&c->emitter, c->rank, slice, argument->use.written >> phase & 1U);
        }
    }
    stc_instruction run = stc_action_instruction(c, STC_DO_RUN, index);
    run.phase = phase;
    run.hooked = !run.recomputing && (phase != STC_PHASE_INPUT || !layer->works[STC_PHASE_WEIGHT]);
    stc_emit_collectives(&c->emitter, c->rank, stc_collectives_in(layer, phase), &run);
    stc_emit(&c->emitter, c->rank, run);
    stc_emit_needs(&c->emitter, c->rank, layer->arguments.count, layer->workspace);
    if (c->in_step)
        clear_losses_if_empty(c, index, phase);
}

static void lower_phase(stc_lowering_context *c, int layer, stc_phase phase) {
    if (phase != STC_PHASE_FORWARD || c->visit->recomputing)
        stc_reload_activations(&c->emitter, &c->buffers, c->rank, c->about, layer, phase);
    if (phase != STC_PHASE_FORWARD) {
        emit_run(c, layer, phase);
        return;
    }
    copy_with_host(c, &c->signature->layers[layer], STC_DO_H2D);
    emit_run(c, layer, phase);
    copy_with_host(c, &c->signature->layers[layer], STC_DO_D2H);
    if (c->visit->offloads)
        stc_offload_activations(&c->emitter, &c->buffers, c->rank, c->about, c->visit);
}

static void lower_visit(stc_lowering_context *c, const stc_visit *visit) {
    c->visit = visit;
    c->about.checkpointing = visit->checkpointing;
    if (visit->recomputing) // the layers after the last have had its results
        c->about.recomputing = visit->layer + 1 < visit->end ? STC_RERUN : STC_RERUN_FOR_BACKWARD;
    stc_fsdp_before_layer(&c->fsdp);
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
        if (visit->phases >> phase & 1U && c->signature->layers[visit->layer].works[phase])
            lower_phase(c, visit->layer, phase);
    stc_fsdp_after_layer(&c->fsdp);
    c->about.checkpointing = false;
    c->about.recomputing = STC_FIRST_RUN;
}

void stc_lower_stage(stc_lowering_context *context, stc_span_kind kind) {
    bool forward = kind == STC_SPAN_FORWARD || kind == STC_SPAN_RECOMPUTE;
    bool weight = kind == STC_SPAN_WEIGHT_GRADIENT || kind == STC_SPAN_BACKWARD;
    stc_fsdp_action action = {
        .rank = context->rank,
        .about = context->about,
        .kind = kind,
        .visits = context->checkpointing.visits,
        .visit_count = stc_list_visits(&context->checkpointing, &context->about, kind),
        .direction = forward ? 1 : -1,
        .last_backward = weight && --context->backwards_left[context->about.stage] == 0,
    };
    action.about.recomputing = kind == STC_SPAN_RECOMPUTE ? STC_RERUN : STC_FIRST_RUN;
    stc_instruction mark = stc_action_instruction(context, STC_DO_BEGIN, -1);
    stc_emit_span(&context->emitter, context->rank, kind, &mark);
    stc_emit(&context->emitter, context->rank, mark);
    stc_fsdp_begin_action(&context->fsdp, &action);
    for (int i = 0; i < action.visit_count; i++)
        lower_visit(context, &action.visits[i]);
    mark.opcode = STC_DO_END;
    stc_emit(&context->emitter, context->rank, mark);
}
