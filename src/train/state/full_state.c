#include "train/state/full_state.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"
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

// `stored` begins with the block that holds element `first` of a rank's part.
static void decode_range(const stc_state_range *r, const char *stored, int64_t first,
                         stc_shard range, void *out_data) {
    stc_storage_format format = stc_state_format(unit_of(r), r->state);
    int64_t skipped = first % stc_storage_traits_of(format)->block_elements + range.first - first;
    int64_t size = stc_dtype_bytes(stc_state_dtype(unit_of(r), r->state));
    if (format)
        stc_storage_decode(format, stored, skipped, range.count, out_data);
    else
        memcpy(out_data, stored + skipped * size, (size_t)(range.count * size));
}

// Narrows a location to what it has of the caller's range.
static stc_shard narrow(const stc_state_range *r, int rank, stc_shard_location *location) {
    return stc_narrow_location(r->storage, r->state, r->parameter,
                               stc_local_range(r->storage, r->parameter, rank, r->range), location);
}

// The next run of `rest`, counted from the start of the caller's range.
static stc_shard next_run(const stc_state_range *r, int rank, stc_shard rest) {
    stc_shard run = stc_first_run(r->storage, r->parameter, rank, rest);
    return (stc_shard){run.first - r->range.first, run.count};
}

// One rank's share of a range. `first` says that it belongs to the first of a tied parameter's
// accumulators.
typedef stc_status shard_function(const staged_copy *c, int rank, stc_shard_location location,
                                  bool first);

// Gradients are added to what is there, as the update will add those of a tied parameter.
static void scatter_piece(const staged_copy *c, int rank, stc_shard range) {
    const stc_state_range *r = c->r;
    stc_dtype dtype = c->full.type.dtype;
    stc_tensor piece = {STC_TYPE(dtype, range.count), c->staging};
    for (int64_t done = 0; done < range.count;) {
        stc_shard run = next_run(r, rank, stc_rest_of(range, done));
        if (r->state != STC_GRADIENT)
            decode_range(r, c->staging, range.first, (stc_shard){range.first + done, run.count},
                         (char *)c->full.data + run.first * stc_dtype_bytes(dtype));
        for (int64_t i = 0; r->state == STC_GRADIENT && i < run.count; i++)
            stc_tensor_set(&c->full, run.first + i,
                           stc_tensor_get(&c->full, run.first + i) +
                               stc_tensor_get(&piece, done + i) / r->loss_scale);
        done += run.count;
    }
}

static stc_status read_shard(const staged_copy *c, int rank, stc_shard_location location,
                             bool first) {
    (void)first;
    const stc_state_range *r = c->r;
    stc_shard_location part = location;
    stc_shard shard = narrow(r, rank, &part);
    for (int64_t done = 0; done < shard.count; done += PIECE_ELEMENTS) {
        stc_shard range = {shard.first + done, stc_min(PIECE_ELEMENTS, shard.count - done)};
        part = location;
        stc_narrow_location(r->storage, r->state, r->parameter, range, &part);
        STC_TRY(stc_worker_threads_read(c->workers, rank, part.slice, c->staging));
        STC_TRY(stc_worker_threads_broadcast(c->workers, "a reading of state", rank, c->staging,
                                             part.slice.bytes));
        if (c->full.data)
            scatter_piece(c, rank, range);
    }
    return STC_OK;
}

static void gather_gradients(const staged_copy *c, int rank, stc_shard range) {
    stc_tensor piece = {STC_TYPE(c->full.type.dtype, range.count), c->staging};
    for (int64_t done = 0; done < range.count;) {
        stc_shard run = next_run(c->r, rank, stc_rest_of(range, done));
        for (int64_t i = 0; i < run.count; i++)
            stc_tensor_set(&piece, done + i,
                           stc_tensor_get(&c->full, run.first + i) * c->r->loss_scale);
        done += run.count;
    }
}

// Of a tied parameter, the first accumulator takes the whole gradient.
static stc_status write_gradient_shard(const staged_copy *c, int rank, stc_shard_location location,
                                       bool first) {
    if (!stc_worker_threads_executor(c->workers, rank))
        return STC_OK;
    stc_shard shard = narrow(c->r, rank, &location);
    for (int64_t done = 0; done < shard.count; done += PIECE_ELEMENTS) {
        int64_t count = stc_min(PIECE_ELEMENTS, shard.count - done);
        stc_buffer_slice slice =
            stc_slice_elements(location.slice, c->full.type.dtype, done, count);
        if (first)
            gather_gradients(c, rank, (stc_shard){shard.first + done, count});
        else
            memset(c->staging, 0, (size_t)slice.bytes);
        STC_TRY(stc_worker_threads_write(c->workers, rank, slice, c->staging));
    }
    return STC_OK;
}

// It covers the first `replicas` of the first `tp_ranks` of each accumulator's pipeline rank.
static stc_status for_each_gradient_shard(const staged_copy *c, int replicas, int tp_ranks,
                                          shard_function *function) {
    const stc_parameter_storage *storage = c->r->storage;
    const stc_unit_state *state = &storage->states[c->unit];
    const stc_shard_layout *layout = &storage->units.items[c->unit].shard_layout;
    for (int i = 0; i < state->accumulators.count; i++) {
        const stc_accumulator *accumulator = &state->accumulators.items[i];
        for (int index = 0; index < replicas * tp_ranks; index++) {
            stc_holder holder = {accumulator->rank, index / tp_ranks, index % tp_ranks};
            stc_shard_location location = {accumulator->total, stc_piece_of(layout, holder.replica),
                                           layout->replicas};
            STC_TRY(function(c, stc_rank_of_holder(storage, holder), location, i == 0));
        }
    }
    return STC_OK;
}

static stc_status read_shards(const staged_copy *c) {
    const stc_parameter_storage *storage = c->r->storage;
    const stc_shard_layout *layout = &storage->units.items[c->unit].shard_layout;
    int parts = stc_tp_parts(storage, c->r->parameter);
    if (c->full.data)
        memset(c->full.data, 0, (size_t)stc_type_bytes(c->full.type));
    if (c->r->state == STC_GRADIENT)
        return for_each_gradient_shard(c, layout->replicas, parts, read_shard);
    int owner = stc_first_owner(storage, c->unit);
    for (int index = 0; index < layout->shards * parts; index++) {
        int rank = stc_rank_of_holder(storage, (stc_holder){owner, index / parts, index % parts});
        STC_TRY(read_shard(c, rank, stc_locate_shard(storage, c->r->state, c->unit, rank), true));
    }
    return STC_OK;
}

static stc_status write_gradient_shards(const staged_copy *c) {
    const stc_parameter_storage *storage = c->r->storage;
    return for_each_gradient_shard(c, storage->shard_layout.replicas, stc_storage_mesh(storage).tp,
                                   write_gradient_shard);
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

static stc_shard locate(const stc_state_range *r, int rank, stc_buffer_slice *out_slice) {
    return stc_locate_range(r->storage, r->state, r->parameter,
                            stc_local_range(r->storage, r->parameter, rank, r->range), rank,
                            out_slice);
}

stc_status stc_read_own_state(stc_worker_threads *workers, const stc_state_range *range, int rank,
                              void *out_data) {
    stc_buffer_slice slice;
    stc_shard shard = locate(range, rank, &slice);
    if (!stc_state_format(unit_of(range), range->state) || !shard.count)
        return stc_worker_threads_read(workers, rank, slice, out_data);
    void *stored = stc_allocate(slice.bytes, 1);
    if (!stored)
        return stc_out_of_memory();
    stc_status status = stc_worker_threads_read(workers, rank, slice, stored);
    if (!status)
        decode_range(range, stored, shard.first, shard, out_data);
    stc_free(stored);
    return status;
}

// Runs are put together on the host, so that one copy takes them all.
static stc_status write_own(stc_worker_threads *workers, const stc_state_range *r, int rank,
                            const char *stored) {
    const stc_unit *unit = unit_of(r);
    stc_dtype dtype = stc_state_dtype(unit, r->state);
    stc_buffer_slice slice;
    stc_shard shard = locate(r, rank, &slice);
    if (!shard.count)
        return stc_worker_threads_write(workers, rank, slice, NULL);
    stc_shard run = next_run(r, rank, shard);
    if (run.count == shard.count)
        return stc_worker_threads_write(workers, rank, slice,
                                        stored + stc_unit_bytes(unit, dtype, run.first));
    char *gathered = stc_allocate(slice.bytes, 1);
    if (!gathered)
        return stc_out_of_memory();
    for (int64_t done = 0; done < shard.count; done += run.count) {
        run = next_run(r, rank, stc_rest_of(shard, done));
        memcpy(gathered + stc_unit_bytes(unit, dtype, done),
               stored + stc_unit_bytes(unit, dtype, run.first),
               (size_t)stc_unit_bytes(unit, dtype, run.count));
    }
    stc_status status = stc_worker_threads_write(workers, rank, slice, gathered);
    stc_free(gathered);
    return status;
}

static stc_status write_stored(stc_worker_threads *workers, const stc_state_range *r,
                               const char *stored) {
    for (int rank = stc_worker_threads_first_rank(workers);
         stc_worker_threads_executor(workers, rank); rank++)
        STC_TRY(write_own(workers, r, rank, stored));
    return STC_OK;
}

// All of it is encoded first, so that a value which does not fit leaves the weights as they were.
static stc_status write_encoded(stc_worker_threads *workers, const stc_state_range *r,
                                const float *values) {
    const stc_parameter_info *info = stc_info_of_parameter(r->storage, r->parameter);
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
