// Where a parameter's weights, gradients and moments lie in the ranks' memory. A tp rank has a part
// of the parameter, and sharding divides that part among the replicas and their cp ranks. Ranges
// here count the elements of the part, unless they are said to be of the whole.
#ifndef STC_TRAIN_STATE_SHARD_LOCATION_H
#define STC_TRAIN_STATE_SHARD_LOCATION_H

#include <stagecoach/state.h>

#include "base/integer.h"
#include "fsdp/storage.h"
#include "model/model.h"

// What a rank holds of a unit: part `index` of `parts`. It has no bytes if it holds nothing.
typedef struct stc_shard_location {
    stc_buffer_slice slice;
    int index;
    int parts;
} stc_shard_location;

static inline const stc_unit *stc_unit_of_parameter(const stc_parameter_storage *storage, int id) {
    return &storage->units.items[storage->slot_of[id].unit];
}

static inline const stc_parameter_info *stc_info_of_parameter(const stc_parameter_storage *storage,
                                                              int id) {
    return &storage->options.compiled.model->parameters.items[id - 1];
}

static inline int stc_storage_world_size(const stc_parameter_storage *storage) {
    return stc_mesh_rank_count(stc_storage_mesh(storage));
}

// A rank's coordinates as sharding sees them: each cp rank counts as a replica.
typedef struct stc_holder {
    int pp, replica, tp;
} stc_holder;

stc_holder stc_holder_of(const stc_parameter_storage *storage, int rank);
int stc_rank_of_holder(const stc_parameter_storage *storage, stc_holder holder);

// How many different parts of a parameter the tp ranks have: one each, or all the same.
int stc_tp_parts(const stc_parameter_storage *storage, int id);

#define STC_WHOLE_RANGE ((stc_shard){0, STC_TOO_MANY})

// What a rank's part has of a range of the whole. That is never padding.
stc_shard stc_local_range(const stc_parameter_storage *storage, int id, int rank, stc_shard whole);

// Where the start of a range lies in the whole, for as far as it lies together there.
stc_shard stc_first_run(const stc_parameter_storage *storage, int id, int rank, stc_shard range);

static inline stc_shard stc_rest_of(stc_shard range, int64_t done) {
    return (stc_shard){range.first + done, range.count - done};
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

// The pipeline rank that updates a unit, or else the first that uses it.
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
