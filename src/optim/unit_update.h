// A unit's operands while it is updated: as an auxiliary's inputs, and as a program's arguments.
// Both are in the order of a fused op's inputs.
#ifndef STC_OPTIM_UNIT_UPDATE_H
#define STC_OPTIM_UNIT_UPDATE_H

#include "optim/optimizer.h"
#include "optim/update_lowering.h"

// The end of that order, for a unit's optimizer.
static inline int stc_update_inputs_of(const stc_unit *unit) {
    return STC_UPDATE_STATE + unit->optimizer.states;
}

// Of the weight, the gradient or a state.
static inline stc_dtype stc_update_dtype(const stc_unit *unit, int input) {
    return input == STC_UPDATE_WEIGHT ? unit->stored : unit->summed;
}

// Declares all of them, with so many elements in each of the unit's tensors.
void stc_declare_update_inputs(stc_auxiliary_builder *builder, const stc_parameter_storage *storage,
                               const stc_unit *unit, int64_t elements, stc_value *out_inputs);

typedef struct stc_unit_update {
    int unit;
    stc_buffer_slice stored[STC_MOST_UPDATE_INPUTS];
    stc_buffer_slice on_device[STC_MOST_UPDATE_INPUTS];
} stc_unit_update;

// Brings the owner's shards to its device.
stc_unit_update stc_begin_unit_update(stc_update_lowering *update, int unit);

// Writes them back, leaves the gradient zero, and sends a tied unit's weights to the other ranks.
void stc_end_unit_update(stc_update_lowering *update, const stc_unit_update *unit);

#endif
