#include "optim/update_lowering.h"

const stc_instruction stc_in_update = {
    .stage = -1, .micro_batch = -1, .subject = -1, .span = -1, .in_update = true};

// One side of a transfer. A send has only the handle.
typedef struct stc_pending_transfer {
    stc_work_handle handle;
    stc_buffer_slice received;
    stc_buffer_slice target;
} stc_pending_transfer;

void stc_update_transfer(stc_update_lowering *update, int from, stc_buffer_slice source, int to,
                         stc_buffer_slice target) {
    stc_emitter *emitter = update->emitter;
    stc_instruction send = stc_in_update, receive = stc_in_update;
    send.opcode = STC_DO_SEND;
    send.peer = to;
    receive.opcode = STC_DO_RECEIVE;
    receive.peer = from;
    stc_pending_transfer sending = {.handle = stc_emit_transfer(emitter, from, send, source)};
    stc_buffer_slice received = stc_space_is_host(target.space)
                                    ? stc_emit_unit_allocation(emitter, to, target.bytes)
                                    : target;
    stc_pending_transfer receiving = {stc_emit_transfer(emitter, to, receive, received), received,
                                      target};
    STC_PUSH(&emitter->heap, &update->pending, sending);
    STC_PUSH(&emitter->heap, &update->pending, receiving);
}

void stc_update_wait_for_transfers(stc_update_lowering *update) {
    for (int i = 0; i < update->pending.count; i++) {
        stc_pending_transfer *transfer = &update->pending.items[i];
        stc_emit_wait(update->emitter, &transfer->handle);
        stc_update_write_back(update, transfer->handle.rank, transfer->received, transfer->target);
    }
    update->pending.count = 0;
}

void stc_update_write_back(stc_update_lowering *update, int rank, stc_buffer_slice on_device,
                           stc_buffer_slice stored) {
    if (stc_space_is_host(stored.space))
        stc_emit_copy(update->emitter, rank, stc_in_update, on_device, stored);
}

void stc_for_trained_units(stc_update_lowering *update, bool tied,
                           void (*lower)(stc_update_lowering *update, int unit)) {
    const stc_parameter_storage *storage = update->storage;
    for (int unit = 0; unit < storage->units.count; unit++)
        if (stc_rank_trains_unit(storage, -1, unit) && storage->units.items[unit].tied == tied)
            lower(update, unit);
}

bool stc_rank_trains_unit(const stc_parameter_storage *storage, int rank, int unit) {
    return storage->states[unit].accumulators.count &&
           (rank < 0 || stc_find_weight_replica(storage, unit, rank));
}

stc_segment stc_segment_of(const stc_unit *unit, const stc_slot *slot, int index, int parts) {
    stc_overlap overlap = stc_slot_overlap(unit, slot, index, parts);
    return (stc_segment){slot->parameter, overlap.in_part, overlap.count};
}
