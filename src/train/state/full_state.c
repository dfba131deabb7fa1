#include "train/state/full_state.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"
#include "model/model.h"
#include "ops/storage/blocks.h"
#include "ops/storage/format.h"

#include <inttypes.h>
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

static const stc_unit *unit_of(const stc_state_range *r) {
    return stc_unit_of_parameter(r->storage, r->parameter);
}

// `stored` begins with the block that holds the range's first element.
static void decode_range(const stc_state_range *r, const void *stored, stc_shard range,
                         void *out_data) {
    stc_storage_format format = stc_state_format(unit_of(r), r->state);
    if (format)
        stc_storage_decode(format, stored,
                           range.first % stc_storage_traits_of(format)->block_elements, range.count,
                           out_data);
    else
        memcpy(out_data, stored,
               (size_t)(range.count * stc_dtype_bytes(stc_state_dtype(unit_of(r), r->state))));
}

// One rank's share of a range. `first` says that it belongs to the first of a tied parameter's
// accumulators.
typedef stc_status shard_function(const staged_copy *c, int rank, stc_shard_location location,
                                  bool first);

// Gradients are added to what is there, as the update will add those of a tied parameter.
static stc_status read_shard(const staged_copy *c, int rank, stc_shard_location location,
                             bool first) {
    (void)first;
    const stc_state_range *r = c->r;
    stc_shard_location part = location;
    stc_shard shard = stc_narrow_location(r->storage, r->state, r->parameter, r->range, &part);
    stc_dtype dtype = c->full.type.dtype;
    for (int64_t done = 0; done < shard.count; done += PIECE_ELEMENTS) {
        int64_t count = stc_min(PIECE_ELEMENTS, shard.count - done);
        stc_tensor piece = {STC_TYPE(dtype, count), c->staging};
        stc_shard range = {shard.first + done, count};
        part = location;
        stc_narrow_location(r->storage, r->state, r->parameter, range, &part);
        STC_TRY(stc_worker_threads_read(c->workers, rank, part.slice, piece.data));
        STC_TRY(stc_worker_threads_broadcast(c->workers, "a reading of state", rank, piece.data,
                                             part.slice.bytes));
        int64_t at = shard.first - r->range.first + done;
        if (c->full.data && r->state != STC_GRADIENT)
            decode_range(r, piece.data, range, (char *)c->full.data + at * stc_dtype_bytes(dtype));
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

static stc_status copy_through_staging(stc_worker_threads *workers, const stc_state_range *r,
                                       void *data, stc_status (*copy)(const staged_copy *)) {
    staged_copy c = {
        .workers = workers,
        .r = r,
        .unit = r->storage->slot_of[r->parameter].unit,
        .full = {STC_TYPE(stc_value_dtype(unit_of(r), r->state), r->range.count), data},
        .staging = stc_allocate(stc_min(r->range.count, PIECE_ELEMENTS) + STC_QUANTIZED_BLOCK,
                                sizeof(double)),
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

stc_status stc_read_own_state(stc_worker_threads *workers, const stc_state_range *range, int rank,
                              void *out_data) {
    stc_buffer_slice slice;
    stc_shard shard = stc_locate_range(range->storage, range->state, range->parameter, range->range,
                                       rank, &slice);
    if (!stc_state_format(unit_of(range), range->state) || !shard.count)
        return stc_worker_threads_read(workers, rank, slice, out_data);
    void *stored = stc_allocate(slice.bytes, 1);
    if (!stored)
        return stc_out_of_memory();
    stc_status status = stc_worker_threads_read(workers, rank, slice, stored);
    if (!status)
        decode_range(range, stored, shard, out_data);
    stc_free(stored);
    return status;
}

static stc_status write_stored(stc_worker_threads *workers, const stc_state_range *r,
                               const char *stored) {
    stc_dtype dtype = stc_state_dtype(unit_of(r), r->state);
    for (int rank = stc_worker_threads_first_rank(workers);
         stc_worker_threads_executor(workers, rank); rank++) {
        stc_buffer_slice slice;
        stc_shard shard =
            stc_locate_range(r->storage, r->state, r->parameter, r->range, rank, &slice);
        STC_TRY(stc_worker_threads_write(
            workers, rank, slice,
            shard.count ? stored + stc_unit_bytes(unit_of(r), dtype, shard.first - r->range.first)
                        : NULL));
    }
    return STC_OK;
}

// All of it is encoded first, so that a value which does not fit leaves the weights as they were.
static stc_status write_encoded(stc_worker_threads *workers, const stc_state_range *r,
                                const float *values) {
    const stc_parameter_info *info =
        &r->storage->options.compiled.model->parameters.items[r->parameter - 1];
    stc_storage_format format = info->options.storage;
    const stc_storage_traits *traits = stc_storage_traits_of(format);
    int64_t end = r->range.first + r->range.count;
    STC_REQUIRE(r->range.first % traits->block_elements == 0 &&
                    (end % traits->block_elements == 0 || end == stc_type_elements(info->type)),
                "parameter '%s' is stored as %s, so write it in whole blocks of %" PRId64,
                info->name, traits->name, traits->block_elements);
    char *stored = stc_allocate(stc_storage_bytes(format, r->range.count), 1);
    if (!stored)
        return stc_out_of_memory();
    stc_status status = stc_status_wrap(stc_storage_encode(format, values, r->range.count, stored),
                                        "parameter '%s'", info->name);
    if (!status)
        status = write_stored(workers, r, stored);
    stc_free(stored);
    return status;
}

stc_status stc_write_full_state(stc_worker_threads *workers, const stc_state_range *range,
                                const void *data) {
    if (range->state == STC_GRADIENT)
        return copy_through_staging(workers, range, (void *)data, write_gradient_shards);
    return stc_state_format(unit_of(range), range->state) && range->range.count
               ? write_encoded(workers, range, data)
               : write_stored(workers, range, data);
}
