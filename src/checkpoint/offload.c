#include "checkpoint/offload.h"

// Moves the forward's buffers that a layer reads in any of `phases`, which has a bit for each, and
// that layers before `end` have made.
static void move_activations(stc_emitter *emitter, const stc_buffer_table *table, int rank,
                             stc_instruction about, int layer, unsigned phases, int end,
                             bool to_host) {
    const stc_layer_signature *signature = &table->signature->layers[layer];
    for (int i = 0; i < signature->arguments.count; i++) {
        const stc_layer_argument *argument = &signature->arguments.items[i];
        const stc_logical_buffer *buffer = stc_buffer_of(table->signature, argument);
        if (!buffer || buffer->to != layer || buffer->from >= end ||
            buffer->phase != STC_PHASE_FORWARD || !(argument->use.touched & phases))
            continue;
        stc_buffer_location *location =
            stc_locate_buffer(table, about.micro_batch, argument->index);
        stc_buffer_slice *slice = buffer->from == layer ? &location->written : &location->read;
        if (slice->bytes && stc_space_is_host(slice->space) != to_host)
            *slice = stc_emit_move(emitter, rank, about, *slice);
    }
}

void stc_offload_activations(stc_emitter *emitter, const stc_buffer_table *table, int rank,
                             stc_instruction about, const stc_visit *forward) {
    if (forward->checkpointing)
        move_activations(emitter, table, rank, about, forward->layer, ~0U, forward->first_again,
                         true);
    else
        move_activations(emitter, table, rank, about, forward->layer, ~(1U << STC_PHASE_FORWARD),
                         forward->layer + 1, true);
}

void stc_reload_activations(stc_emitter *emitter, const stc_buffer_table *table, int rank,
                            stc_instruction about, int layer, stc_phase phase) {
    move_activations(emitter, table, rank, about, layer, 1U << phase, layer + 1, false);
}
