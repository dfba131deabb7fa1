#include "fsdp/reduce.h"

#include "fsdp/collectives.h"

static bool reduces_at_each_use(const stc_fsdp *fsdp, int unit) {
    return fsdp->storage->units.items[unit].shard_layout.reduces_at_each_use &&
           fsdp->accumulation == STC_SYNCHRONIZED;
}

// ---- Accumulating ----

// The argument through which the current layer can store a parameter's gradient without adding, or
// NULL.
static const stc_layer_argument *storing_argument(const stc_fsdp *fsdp, int parameter) {
    const stc_layer_signature *layer =
        &fsdp->signature->layers[stc_fsdp_layer_at(fsdp, fsdp->position)];
    for (int i = 0; i < layer->arguments.count; i++) {
        const stc_layer_argument *argument = &layer->arguments.items[i];
        if (argument->role == STC_ROLE_ACCUMULATOR && argument->index == parameter)
            return argument->use.can_store &&
                           argument->use.touched & stc_fsdp_visit_at(fsdp, fsdp->position)->phases
                       ? argument
                       : NULL;
    }
    return NULL;
}

static void clear_bytes(stc_fsdp *fsdp, stc_buffer_slice slice, int64_t from, int64_t to) {
    slice.offset += from;
    slice.bytes = to - from;
    if (slice.bytes > 0)
        stc_emit_clear(fsdp->emitter, fsdp->action.rank, fsdp->action.about, slice);
}

// Most gradients come from matmuls, which store theirs, so only the rest is cleared. An empty
// micro-batch adds zeros.
void stc_prepare_gradient(stc_fsdp *fsdp, int unit) {
    int rank = fsdp->action.rank;
    stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, rank, unit);
    if (!reduces_at_each_use(fsdp, unit) || state->gradient.bytes)
        return;
    state->first_accumulation = fsdp->position;
    state->gradient = stc_emit_unit_allocation(
        fsdp->emitter, rank, fsdp->storage->states[unit].accumulators.items[0].whole.bytes);
    stc_instruction if_empty = fsdp->action.about;
    if_empty.condition = if_empty.condition == STC_IF_ROUND ? STC_IF_EMPTY_ROUND : STC_IF_EMPTY;
    stc_emit_clear(fsdp->emitter, rank, if_empty, state->gradient);

    const stc_unit *flat = &fsdp->storage->units.items[unit];
    int64_t done = 0;
    for (int i = 0; i < flat->slots.count; i++) {
        const stc_layer_argument *stored = storing_argument(fsdp, flat->slots.items[i].parameter);
        int64_t start = flat->slots.items[i].first * stc_dtype_bytes(flat->summed);
        if (stored) {
            clear_bytes(fsdp, state->gradient, done, start);
            done = start + stored->use.bytes;
        }
    }
    clear_bytes(fsdp, state->gradient, done, state->gradient.bytes);
}

static const stc_accumulator *current_accumulator(const stc_fsdp *fsdp, int unit) {
    return stc_find_accumulator(fsdp->storage, unit, stc_fsdp_layer_at(fsdp, fsdp->position));
}

stc_buffer_slice stc_gradient_accumulator(const stc_fsdp *fsdp, int parameter) {
    int unit = fsdp->storage->slot_of[parameter].unit;
    const stc_slot *slot = stc_slot_of(fsdp->storage, parameter);
    const stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, fsdp->action.rank, unit);
    bool temporary = reduces_at_each_use(fsdp, unit);
    stc_buffer_slice sum =
        stc_slice_elements(temporary ? state->gradient : current_accumulator(fsdp, unit)->whole,
                           fsdp->storage->units.items[unit].summed, slot->first, slot->count);
    sum.uninitialized = temporary && state->first_accumulation == fsdp->position &&
                        storing_argument(fsdp, parameter);
    return sum;
}

// ---- Reducing ----

static void finish(stc_fsdp *fsdp, int rank, stc_reduction_in_flight *reduction) {
    if (!reduction->handle.instruction)
        return;
    stc_emit_wait(fsdp->emitter, &reduction->handle);
    if (!reduction->to_clear.allocation)
        stc_emit_clear(fsdp->emitter, rank, reduction->about, reduction->to_clear);
}

static stc_reduction_in_flight start(stc_fsdp *fsdp, int rank, stc_instruction about,
                                     stc_auxiliary_kind kind, int unit, stc_buffer_slice source,
                                     stc_buffer_slice target) {
    about.condition = STC_ALWAYS;
    return (stc_reduction_in_flight){
        stc_fsdp_start_collective(fsdp, rank, about, kind, unit, source, target), source, about};
}

// Ends what is in flight at each level. A sum within the node goes on to the second.
static void advance(stc_fsdp *fsdp, int rank, stc_instruction about) {
    stc_fsdp_rank *state = &fsdp->ranks[rank];
    finish(fsdp, rank, &state->reduction);
    if (!state->in_node.handle.instruction)
        return;
    finish(fsdp, rank, &state->in_node);
    stc_second_level next = state->second_level;
    state->reduction = start(fsdp, rank, about, next.kind, next.unit, next.source, next.target);
}

static void end_reductions(stc_fsdp *fsdp, int rank, stc_instruction about) {
    advance(fsdp, rank, about);
    finish(fsdp, rank, &fsdp->ranks[rank].reduction);
}

static void begin_reduction(stc_fsdp *fsdp, int rank, stc_instruction about,
                            stc_auxiliary_kind kind, int unit, stc_buffer_slice source,
                            stc_buffer_slice target) {
    stc_fsdp_rank *state = &fsdp->ranks[rank];
    const stc_unit *flat = &fsdp->storage->units.items[unit];
    if (stc_ranks_in_node(flat, kind) == 1) {
        end_reductions(fsdp, rank, about);
        state->reduction = start(fsdp, rank, about, kind, unit, source, target);
        return;
    }
    advance(fsdp, rank, about);
    stc_buffer_slice node_sum =
        stc_emit_unit_allocation(fsdp->emitter, rank, stc_node_sum_bytes(flat));
    state->in_node = start(fsdp, rank, about, STC_AUX_REDUCE_IN_NODE, unit, source, node_sum);
    state->second_level = (stc_second_level){kind, unit, node_sum, target};
}

// At most once in a pass.
static void reduce_whole(stc_fsdp *fsdp, stc_instruction about, int unit,
                         const stc_accumulator *accumulator) {
    stc_fsdp_rank *state = &fsdp->ranks[accumulator->rank];
    if (!fsdp->storage->units.items[unit].shard_layout.reduces || reduces_at_each_use(fsdp, unit) ||
        fsdp->accumulation == STC_UNSYNCHRONIZED)
        return;
    for (int i = 0; i < state->reduced.count; i++)
        if (state->reduced.items[i] == accumulator)
            return;
    STC_PUSH(&fsdp->emitter->heap, &state->reduced, accumulator);
    begin_reduction(fsdp, accumulator->rank, about, STC_AUX_REDUCE_SCATTER, unit,
                    accumulator->whole, accumulator->partial);
}

void stc_reduce_gradient_if_complete(stc_fsdp *fsdp, int unit) {
    const stc_fsdp_action *action = &fsdp->action;
    stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, action->rank, unit);
    if (state->last_accumulation != fsdp->position && !fsdp->storage->units.items[unit].tied)
        return;
    const stc_accumulator *accumulator = current_accumulator(fsdp, unit);
    if (state->gradient.bytes)
        begin_reduction(fsdp, action->rank, action->about, STC_AUX_REDUCE_SCATTER, unit,
                        state->gradient, accumulator->partial);
    else if (action->last_backward)
        reduce_whole(fsdp, action->about, unit, accumulator);
    state->gradient = (stc_buffer_slice){0};
}

static void reduce_across(stc_fsdp *fsdp, stc_instruction about, int unit,
                          const stc_accumulator *accumulator) {
    if (stc_unit_has_collective(&fsdp->storage->units.items[unit], STC_AUX_REDUCE_ACROSS))
        begin_reduction(fsdp, accumulator->rank, about, STC_AUX_REDUCE_ACROSS, unit,
                        accumulator->partial, accumulator->total);
}

// Last unit first, as backward meets them.
static void reduce_each(stc_fsdp *fsdp, int rank, stc_instruction about,
                        void (*reduce)(stc_fsdp *, stc_instruction, int, const stc_accumulator *)) {
    for (int unit = fsdp->storage->units.count - 1; unit >= 0; unit--) {
        const stc_unit_state *state = &fsdp->storage->states[unit];
        for (int i = 0; i < state->accumulators.count; i++)
            if (state->accumulators.items[i].rank == rank)
                reduce(fsdp, about, unit, &state->accumulators.items[i]);
    }
}

void stc_reduce_remaining_gradients(stc_fsdp *fsdp, int rank, stc_instruction about) {
    if (fsdp->accumulation != STC_UNSYNCHRONIZED) {
        reduce_each(fsdp, rank, about, reduce_whole);
        reduce_each(fsdp, rank, about, reduce_across);
    }
    end_reductions(fsdp, rank, about);
}
