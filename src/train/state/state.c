// Weights, gradients and optimizer state, between the caller and the ranks that hold them.
#include "train/state/shard_location.h"

#include <stagecoach/safetensors.h>

#include "base/integer.h"
#include "base/memory.h"
#include "model/model.h"

#include <inttypes.h>
#include <string.h>

enum { PIECE_ELEMENTS = 1 << 18 };

static stc_status run_errand(stc_executor *executor, void *context) {
    const stc_host_copy *errand = context;
    stc_device *device = executor->device;
    executor->fresh &= !errand->writing;
    if (executor->rank != errand->rank || !errand->place.bytes)
        return STC_OK;
    char *address = stc_executor_address(executor, &errand->place);
    device->backend->copy(device, errand->writing ? address : errand->host,
                          errand->writing ? errand->host : address, errand->place.bytes);
    return device->backend->synchronize(device);
}

static stc_status send_errand(stc_trainer *trainer, int rank, stc_buffer_slice place,
                              const void *host, bool writing) {
    STC_TRY(stc_workers_status(trainer->workers));
    trainer->errand = (stc_host_copy){rank, place, (void *)host, writing};
    return stc_workers_run(trainer->workers, run_errand, &trainer->errand);
}

// It leaves the parameter a bare number.
static stc_status check_range(const stc_trainer *trainer, stc_state state, stc_parameter *parameter,
                              stc_shard range) {
    STC_TRY(stc_model_resolve(trainer->model, parameter));
    const stc_parameter_info *info = stc_model_parameter(trainer->model, *parameter);
    STC_REQUIRE((unsigned)state <= STC_SECOND_MOMENT, "%d is no kind of state", (int)state);
    STC_REQUIRE(!info->options.transient, "buffer '%s' is transient, and no part of the state",
                info->name);
    STC_REQUIRE(range.first >= 0 && range.count >= 0 &&
                    range.count <= stc_type_elements(info->type) - range.first,
                "parameter '%s' is %s, and has no %" PRId64 " elements from %" PRId64 " on",
                info->name, stc_type_describe(info->type).text, range.count, range.first);
    return stc_workers_status(trainer->workers);
}

static stc_status check_local(const stc_trainer *trainer, stc_state state, int rank) {
    STC_REQUIRE(state != STC_GRADIENT && (unsigned)state <= STC_SECOND_MOMENT,
                "only weights and moments come in shards");
    STC_REQUIRE(stc_workers_executor(trainer->workers, rank),
                "rank %d is not one of this process's", rank);
    return STC_OK;
}

// ---- Full ----

typedef struct passage {
    stc_trainer *trainer;
    stc_state state;
    stc_parameter parameter;
    stc_shard range;
    stc_tensor own; // the caller's; a reading may have no data
    void *staging;
} passage;

// Gradients are added to what is there, as the update will add those of a tied parameter.
static stc_status collect(const passage *r, int rank, stc_shard_location h) {
    stc_shard shard = stc_narrow_location(r->trainer, r->state, r->parameter, r->range, &h);
    stc_dtype dtype = r->own.type.dtype;
    for (int64_t done = 0; done < shard.count; done += PIECE_ELEMENTS) {
        stc_tensor piece = {STC_TYPE(dtype, stc_min(PIECE_ELEMENTS, shard.count - done)),
                            r->staging};
        stc_buffer_slice place = stc_slice_elements(h.place, dtype, done, piece.type.shape[0]);
        if (stc_workers_executor(r->trainer->workers, rank))
            STC_TRY(send_errand(r->trainer, rank, place, r->staging, false));
        STC_TRY(stc_workers_broadcast(r->trainer->workers, "a reading of state", rank, r->staging,
                                      place.bytes));
        int64_t at = shard.first - r->range.first + done;
        if (r->own.data && r->state != STC_GRADIENT)
            memcpy((char *)r->own.data + at * stc_dtype_bytes(dtype), r->staging,
                   (size_t)place.bytes);
        for (int64_t i = 0; r->own.data && r->state == STC_GRADIENT && i < piece.type.shape[0]; i++)
            stc_tensor_set(&r->own, at + i,
                           stc_tensor_get(&r->own, at + i) +
                               stc_tensor_get(&piece, i) / r->trainer->loss_scale);
    }
    return STC_OK;
}

static stc_status collect_all(const passage *r, int unit) {
    const stc_unit_state *state = &r->trainer->placement.storage.states[unit];
    const stc_shard_layout *a = &stc_unit_at(r->trainer, unit)->shard_layout;
    int replicas = r->trainer->options.replicas;
    if (r->own.data)
        memset(r->own.data, 0, (size_t)stc_type_bytes(r->own.type));
    if (r->state != STC_GRADIENT) {
        int first = stc_first_owner(r->trainer, unit);
        for (int rank = first; rank < first + a->shards; rank++)
            STC_TRY(collect(r, rank, stc_locate_shard(r->trainer, r->state, unit, rank)));
        return STC_OK;
    }
    STC_TRY(stc_flush_gradients(r->trainer));
    for (int i = 0; i < state->accumulators.count; i++)
        for (int replica = 0; replica < a->replicas; replica++)
            STC_TRY(collect(r, state->accumulators.items[i].rank * replicas + replica,
                            (stc_shard_location){state->accumulators.items[i].total,
                                                 stc_piece_of(a, replica), a->replicas}));
    return STC_OK;
}

static stc_status move_full(passage r, stc_status (*move)(const passage *, int unit)) {
    int unit = r.trainer->placement.storage.slot_of[r.parameter.id].unit;
    r.own.type = STC_TYPE(stc_state_dtype(stc_unit_at(r.trainer, unit), r.state), r.range.count);
    r.staging = stc_allocate(stc_min(r.range.count, PIECE_ELEMENTS), sizeof(double));
    stc_status status = stc_share_status(r.trainer, r.staging ? STC_OK : stc_out_of_memory());
    if (r.staging && !status)
        status = move(&r, unit);
    stc_free(r.staging);
    return status;
}

stc_status stc_trainer_read(stc_trainer *trainer, stc_state state, stc_parameter parameter,
                            int64_t first, int64_t count, void *out_data) {
    STC_TRY(check_range(trainer, state, &parameter, (stc_shard){first, count}));
    return move_full((passage){trainer, state, parameter, {first, count}, .own.data = out_data},
                     collect_all);
}

stc_status stc_trainer_read_weights(stc_trainer *trainer, stc_parameter parameter, int64_t first,
                                    int64_t count, void *out_data) {
    return stc_trainer_read(trainer, STC_WEIGHTS, parameter, first, count, out_data);
}

// A total holds the gradient times the loss scale. Of a tied parameter, the first takes it all.
static stc_status put_gradient(const passage *r, int rank, stc_shard_location h, bool first) {
    stc_shard shard = stc_narrow_location(r->trainer, STC_GRADIENT, r->parameter, r->range, &h);
    stc_dtype dtype = r->own.type.dtype;
    for (int64_t done = 0; done < shard.count; done += PIECE_ELEMENTS) {
        stc_tensor piece = {STC_TYPE(dtype, stc_min(PIECE_ELEMENTS, shard.count - done)),
                            r->staging};
        for (int64_t i = 0, at = shard.first - r->range.first + done; i < piece.type.shape[0]; i++)
            stc_tensor_set(&piece, i,
                           first ? stc_tensor_get(&r->own, at + i) * r->trainer->loss_scale : 0);
        STC_TRY(send_errand(r->trainer, rank,
                            stc_slice_elements(h.place, dtype, done, piece.type.shape[0]),
                            r->staging, true));
    }
    return STC_OK;
}

static stc_status put_gradients(const passage *r, int unit) {
    stc_trainer *trainer = r->trainer;
    const stc_unit_state *state = &trainer->placement.storage.states[unit];
    const stc_shard_layout *a = &stc_unit_at(trainer, unit)->shard_layout;
    int replicas = trainer->options.replicas;
    STC_REQUIRE(stc_slot_of(&trainer->placement.storage, r->parameter.id)->trained,
                "no layer trains parameter '%s', so it has no gradient",
                stc_model_parameter(trainer->model, r->parameter)->name);
    STC_TRY(stc_flush_gradients(trainer));
    trainer->parameters[r->parameter.id].reached = true;
    for (int i = 0; i < state->accumulators.count * replicas; i++) {
        const stc_accumulator *accumulator = &state->accumulators.items[i / replicas];
        int rank = accumulator->rank * replicas + i % replicas;
        if (stc_workers_executor(trainer->workers, rank))
            STC_TRY(put_gradient(r, rank,
                                 (stc_shard_location){accumulator->total,
                                                      stc_piece_of(a, i % replicas), a->replicas},
                                 i < replicas));
    }
    return STC_OK;
}

stc_status stc_trainer_write(stc_trainer *trainer, stc_state state, stc_parameter parameter,
                             int64_t first, int64_t count, const void *data) {
    STC_TRY(check_range(trainer, state, &parameter, (stc_shard){first, count}));
    if (state == STC_GRADIENT)
        return move_full(
            (passage){trainer, state, parameter, {first, count}, .own.data = (void *)data},
            put_gradients);
    int unit = trainer->placement.storage.slot_of[parameter.id].unit;
    int64_t size = stc_dtype_bytes(stc_state_dtype(stc_unit_at(trainer, unit), state));
    for (int rank = 0; rank < stc_all_ranks(trainer); rank++) {
        stc_shard_location h = stc_locate_shard(trainer, state, unit, rank);
        stc_shard shard =
            stc_narrow_location(trainer, state, parameter, (stc_shard){first, count}, &h);
        if (stc_workers_executor(trainer->workers, rank))
            STC_TRY(send_errand(
                trainer, rank, h.place,
                shard.count ? (const char *)data + (shard.first - first) * size : NULL, true));
    }
    return STC_OK;
}

static stc_status read_by_name(void *trainer, const stc_parameter_info *info, int64_t first,
                               int64_t count, void *out_data) {
    stc_parameter parameter = stc_model_find_parameter(stc_trainer_model(trainer), info->name);
    return stc_trainer_read_weights(trainer, parameter, first, count, out_data);
}

static stc_status settle_reading(void *trainer, stc_status status) {
    return stc_share_status(trainer, status);
}

stc_weight_source stc_trainer_weights(stc_trainer *trainer) {
    return (stc_weight_source){.read = read_by_name, .context = trainer, .settle = settle_reading};
}

stc_status stc_trainer_save_weights(stc_trainer *trainer, const char *path) {
    STC_TRY(stc_workers_status(trainer->workers));
    return stc_safetensors_write(stc_leads(trainer) ? path : NULL, trainer->model,
                                 stc_trainer_weights(trainer), NULL);
}

int64_t stc_trainer_updates(const stc_trainer *trainer, stc_parameter parameter) {
    return stc_model_parameter(trainer->model, parameter)
               ? trainer->parameters[stc_parameter_number(parameter)].updates
               : 0;
}

stc_status stc_trainer_set_updates(stc_trainer *trainer, stc_parameter parameter, int64_t updates) {
    STC_TRY(check_range(trainer, STC_WEIGHTS, &parameter, (stc_shard){0}));
    STC_REQUIRE(updates >= 0 && updates < STC_TOO_MANY, "%" PRId64 " is no count of updates",
                updates);
    trainer->parameters[parameter.id].updates = updates;
    return STC_OK;
}

// ---- Sharded ----

static stc_shard find_shard(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                            int rank, stc_shard_location *out_location) {
    *out_location = stc_locate_shard(trainer, state,
                                     trainer->placement.storage.slot_of[parameter.id].unit, rank);
    return stc_narrow_location(trainer, state, parameter, (stc_shard){0, STC_TOO_MANY},
                               out_location);
}

stc_shard stc_trainer_shard(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                            int rank) {
    stc_shard_location h;
    return stc_model_parameter(trainer->model, parameter)
               ? find_shard(trainer, state, (stc_parameter){stc_parameter_number(parameter)}, rank,
                            &h)
               : (stc_shard){0};
}

stc_status stc_trainer_read_shard(stc_trainer *trainer, stc_state state, stc_parameter parameter,
                                  int rank, void *out_data) {
    STC_TRY(check_range(trainer, state, &parameter, (stc_shard){0}));
    STC_TRY(check_local(trainer, state, rank));
    stc_shard_location h;
    find_shard(trainer, state, parameter, rank, &h);
    return send_errand(trainer, rank, h.place, out_data, false);
}

// ---- Local ----

int stc_trainer_unit_count(const stc_trainer *trainer) {
    return trainer->placement.storage.units.count;
}

const char *stc_trainer_unit_name(const stc_trainer *trainer, int unit) {
    return unit >= 0 && unit < stc_trainer_unit_count(trainer) ? stc_unit_at(trainer, unit)->name
                                                               : NULL;
}

int64_t stc_trainer_local_bytes(const stc_trainer *trainer, stc_state state, int unit, int rank) {
    return stc_locate_shard(trainer, state, unit, rank).place.bytes;
}

static stc_status move_local(stc_trainer *trainer, stc_state state, int unit, int rank,
                             const void *host, bool writing) {
    STC_REQUIRE(stc_trainer_unit_name(trainer, unit), "the trainer has no unit %d", unit);
    STC_TRY(check_local(trainer, state, rank));
    return send_errand(trainer, rank, stc_locate_shard(trainer, state, unit, rank).place, host,
                       writing);
}

stc_status stc_trainer_read_local(stc_trainer *trainer, stc_state state, int unit, int rank,
                                  void *out_data) {
    return move_local(trainer, state, unit, rank, out_data, false);
}

stc_status stc_trainer_write_local(stc_trainer *trainer, stc_state state, int unit, int rank,
                                   const void *data) {
    return move_local(trainer, state, unit, rank, data, true);
}
