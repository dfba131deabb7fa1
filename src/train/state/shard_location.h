// Where a parameter's weights and moments lie in the ranks' memory.
#ifndef STC_TRAIN_STATE_SHARD_LOCATION_H
#define STC_TRAIN_STATE_SHARD_LOCATION_H

#include "train/trainer.h"

// What a rank holds of a unit: part `index` of `parts`. It has no bytes if it holds nothing.
typedef struct stc_shard_location {
    stc_buffer_slice place;
    int index;
    int parts;
} stc_shard_location;

static inline const stc_unit *stc_unit_at(const stc_trainer *trainer, int unit) {
    return &trainer->placement.storage.units.items[unit];
}

static inline stc_dtype stc_state_dtype(const stc_unit *unit, stc_state state) {
    return state == STC_WEIGHTS ? unit->stored : unit->summed;
}

// The first replica of the pipeline rank that updates a unit, or else of the first that uses it.
int stc_first_owner(const stc_trainer *trainer, int unit);

stc_shard_location stc_locate_shard(const stc_trainer *trainer, stc_state state, int unit,
                                    int rank);

// Narrows a holding to what it has of a range of a parameter, and says where in the parameter that
// is.
stc_shard stc_narrow_location(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                              stc_shard range, stc_shard_location *location);

#endif
