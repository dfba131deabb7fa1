// Where a parameter's weights, gradients and moments lie in the ranks' memory.
#ifndef STC_TRAIN_STATE_SHARD_LOCATION_H
#define STC_TRAIN_STATE_SHARD_LOCATION_H

#include <stagecoach/state.h>

#include "fsdp/storage.h"

// What a rank holds of a unit: part `index` of `parts`. It has no bytes if it holds nothing.
typedef struct stc_shard_location {
    stc_buffer_slice slice;
    int index;
    int parts;
} stc_shard_location;

static inline const stc_unit *stc_unit_of_parameter(const stc_parameter_storage *storage, int id) {
    return &storage->units.items[storage->slot_of[id].unit];
}

static inline int stc_storage_world_size(const stc_parameter_storage *storage) {
    return storage->options.ranks * storage->options.replicas;
}

// As it lies in memory, which for weights with a storage format is not as they are read and
// written.
static inline stc_dtype stc_state_dtype(const stc_unit *unit, stc_state state) {
    return state == STC_WEIGHTS ? unit->stored : unit->summed;
}

static inline stc_storage_format stc_state_format(const stc_unit *unit, stc_state state) {
    return state == STC_WEIGHTS ? unit->format : STC_STORAGE_DECLARED;
}

// As it is read and written.
static inline stc_dtype stc_value_dtype(const stc_unit *unit, stc_state state) {
    return stc_state_format(unit, state) ? STC_F32 : stc_state_dtype(unit, state);
}

// The first replica of the pipeline rank that updates a unit, or else of the first that uses it.
int stc_first_owner(const stc_parameter_storage *storage, int unit);

// Of weights and moments. Any unit and rank may be asked for.
stc_shard_location stc_locate_shard(const stc_parameter_storage *storage, stc_state state, int unit,
                                    int rank);

// Narrows a location to what it has of a range of a parameter, and says where in the parameter that
// is. Of quantized weights the slice has the whole blocks that hold those elements.
stc_shard stc_narrow_location(const stc_parameter_storage *storage, stc_state state, int id,
                              stc_shard range, stc_shard_location *location);

// Both: what a rank holds of a range of a parameter, and where.
stc_shard stc_locate_range(const stc_parameter_storage *storage, stc_state state, int id,
                           stc_shard range, int rank, stc_buffer_slice *out_slice);

#endif
