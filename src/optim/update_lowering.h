// What the parts of the update share while it is lowered.
#ifndef STC_OPTIM_UPDATE_LOWERING_H
#define STC_OPTIM_UPDATE_LOWERING_H

#include "optim/update_scalars.h"
#include "program/emitter.h"

// What every instruction of the update starts from.
extern const stc_instruction stc_in_update;

// The caller fills in the first two fields, and leaves the rest zero.
typedef struct stc_update_lowering {
    stc_emitter *emitter;
    const stc_parameter_storage *storage;
    STC_LIST(struct stc_pending_transfer) pending;
} stc_update_lowering;

// Posts both sides of a transfer. Its target may be offloaded.
void stc_update_transfer(stc_update_lowering *update, int from, stc_buffer_slice source, int to,
                         stc_buffer_slice target);
void stc_update_wait_for_transfers(stc_update_lowering *update);

// Copies what is on the device to where it is stored, if that is in host memory.
void stc_update_write_back(stc_update_lowering *update, int rank, stc_buffer_slice on_device,
                           stc_buffer_slice stored);

// Lowers something for each trained unit that is tied, or else for each that is not.
void stc_for_trained_units(stc_update_lowering *update, bool tied,
                           void (*lower)(stc_update_lowering *update, int unit));

// Whether a pipeline rank has a trained unit. With -1, whether any has.
bool stc_rank_trains_unit(const stc_parameter_storage *storage, int rank, int unit);

// What a slot has in part `index` of `parts` of its unit. Every trained slot has a segment, if only
// an empty one, so that all replicas' auxiliaries take the same arguments.
stc_segment stc_segment_of(const stc_unit *unit, const stc_slot *slot, int index, int parts);

#endif
