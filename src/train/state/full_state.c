#include "train/state/full_state.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"

#include <string.h>

enum { PIECE_ELEMENTS = 1 << 18 };

// A range on its way, a piece at a time.
typedef struct staged_copy {
    stc_worker_threads *workers;
    const stc_state_range *r;
    int unit;
    stc_tensor full; // the caller's
    void *staging;
} staged_copy;

// One rank's share of a range. `first` says that it belongs to the first of a tied parameter's
// accumulators.
typedef stc_status shard_function(const staged_copy *c, int rank, stc_shard_location location,
                                  bool first);

// Gradients are added to what is there, as the update will add those of a tied parameter.
static stc_status read_shard(const staged_copy *c, int rank, stc_shard_location location,
                             bool first) {
    (void)first;
    const stc_state_range *r = c->r;
    stc_shard shard = stc_narrow_location(r->storage, r->state, r->parameter, r->range, &location);
    stc_dtype dtype = c->full.type.dtype;
    for (int64_t done = 0; done < shard.count; done += PIECE_ELEMENTS) {
        int64_t count = stc_min(PIECE_ELEMENTS, shard.count - done);
        stc_tensor piece = {STC_TYPE(dtype, count), c->staging};
        stc_buffer_slice slice = stc_slice_elements(location.slice, dtype, done, count);
        STC_TRY(stc_worker_threads_read(c->workers, rank, slice, piece.data));
        STC_TRY(stc_worker_threads_broadcast(c->workers, "a reading of state", rank, piece.data,
                                             slice.bytes));
        int64_t at = shard.first - r->range.first + done;
        if (c->full.data && r->state != STC_GRADIENT)
            memcpy((char *)c->full.data + at * stc_dtype_bytes(dtype), piece.data,
                   (size_t)slice.bytes);
        for (int64_t i = 0; c->full.data && r->state == STC_GRADIENT && i < count; i++)
            stc_tensor_set(&c->full, at + i,
                           stc_tensor_get(&c->full, at + i) +
                               stc_tensor_get(&piece, i) / r->loss_scale);
    }
    return STC_OK;
}

// Of a tied parameter, the first accumulator takes the whole gradient.
static stc_status write_gradient_shard(const staged_copy *c, int rank, stc_shard_location location,
                                       bool first) {
    const stc_state_range *r = c->r;
    if (!stc_worker_threads_executor(c->workers, rank))
        return STC_OK;
    stc_shard shard = stc_narrow_location(r->storage, r->state, r->parameter, r->range, &location);
    stc_dtype dtype = c->full.type.dtype;
    for (int64_t done = 0; done < shard.count; done += PIECE_ELEMENTS) {
        int64_t count = stc_min(PIECE_ELEMENTS, shard.count - done);
        stc_tensor piece = {STC_TYPE(dtype, count), c->staging};
        for (int64_t i = 0, at = shard.first - r->range.first + done; i < count; i++)
            stc_tensor_set(&piece, i, first ? stc_tensor_get(&c->full, at + i) * r->loss_scale : 0);
        STC_TRY(stc_worker_threads_write(
            c->workers, rank, stc_slice_elements(location.slice, dtype, done, count), piece.data));
    }
    return STC_OK;
}

// It covers the first `replicas` of each accumulator's pipeline rank.
static stc_status for_each_gradient_shard(const staged_copy *c, int replicas,
                                          shard_function *function) {
    const stc_parameter_storage *storage = c->r->storage;
    const stc_unit_state *state = &storage->states[c->unit];
    const stc_shard_layout *layout = &storage->units.items[c->unit].shard_layout;
    for (int i = 0; i < state->accumulators.count; i++) {
        const stc_accumulator *accumulator = &state->accumulators.items[i];
        for (int replica = 0; replica < replicas; replica++)
            STC_TRY(function(c, accumulator->rank * storage->options.replicas + replica,
                             (stc_shard_location){accumulator->total, stc_piece_of(layout, replica),
                                                  layout->replicas},
                             i == 0));
    }
    return STC_OK;
}

static stc_status read_shards(const staged_copy *c) {
    const stc_parameter_storage *storage = c->r->storage;
    const stc_shard_layout *layout = &storage->units.items[c->unit].shard_layout;
    if (c->full.data)
        memset(c->full.data, 0, (size_t)stc_type_bytes(c->full.type));
    if (c->r->state == STC_GRADIENT)
        return for_each_gradient_shard(c, layout->replicas, read_shard);
    int first = stc_first_owner(storage, c->unit);
    for (int rank = first; rank < first + layout->shards; rank++)
        STC_TRY(read_shard(c, rank, stc_locate_shard(storage, c->r->state, c->unit, rank), true));
    return STC_OK;
}

static stc_status write_gradient_shards(const staged_copy *c) {
    return for_each_gradient_shard(c, c->r->storage->options.replicas, write_gradient_shard);
}

static stc_dtype dtype_of(const stc_state_range *r) {
    return stc_state_dtype(stc_unit_of_parameter(r->storage, r->parameter), r->state);
}

static stc_status copy_through_staging(stc_worker_threads *workers, const stc_state_range *r,
                                       void *data, stc_status (*copy)(const staged_copy *)) {
    staged_copy c = {
        .workers = workers,
        .r = r,
        .unit = r->storage->slot_of[r->parameter].unit,
        .full = {STC_TYPE(dtype_of(r), r->range.count), data},
        .staging = stc_allocate(stc_min(r->range.count, PIECE_ELEMENTS), sizeof(double)),
    };
    stc_status status = stc_group_settle(stc_worker_threads_world(workers),
                                         c.staging ? STC_OK : stc_out_of_memory());
    if (c.staging && !status)
        status = copy(&c);
    stc_free(c.staging);
    return status;
}

stc_status stc_read_full_state(stc_worker_threads *workers, const stc_state_range *range,
                               void *out_data) {
    return copy_through_staging(workers, range, out_data, read_shards);
}

stc_status stc_write_full_state(stc_worker_threads *workers, const stc_state_range *range,
                                const void *data) {
    if (range->state == STC_GRADIENT)
        return copy_through_staging(workers, range, (void *)data, write_gradient_shards);
    int64_t size = stc_dtype_bytes(dtype_of(range));
    for (int rank = stc_worker_threads_first_rank(workers);
         stc_worker_threads_executor(workers, rank); rank++) {
        stc_buffer_slice slice;
        stc_shard shard = stc_locate_range(range->storage, range->state, range->parameter,
                                           range->range, rank, &slice);
        STC_TRY(stc_worker_threads_write(
            workers, rank, slice,
            shard.count ? (const char *)data + (shard.first - range->range.first) * size : NULL));
    }
    return STC_OK;
}
