// The public calls that read, write and save a trainer's state.
#include "train/trainer.h"

#include <stagecoach/safetensors.h>

#include "base/integer.h"
#include "model/model.h"
#include "train/state/full_state.h"
#include "train/state/save_plan.h"

#include <inttypes.h>
#include <string.h>

static const stc_parameter_storage *storage_of(const stc_trainer *trainer) {
    return &trainer->cache.plan.placement.storage;
}

static stc_status check_range(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                              stc_shard range, stc_state_range *out_range) {
    STC_TRY(stc_model_resolve(trainer->model, &parameter));
    const stc_parameter_info *info = stc_model_parameter(trainer->model, parameter);
    STC_REQUIRE((unsigned)state <= STC_FOURTH_STATE, "%d is no kind of state", (int)state);
    STC_REQUIRE(!info->options.transient, "buffer '%s' is transient, and no part of the state",
                info->name);
    STC_REQUIRE(range.first >= 0 && range.count >= 0 &&
                    range.count <= stc_type_elements(info->type) - range.first,
                "parameter '%s' is %s, and has no %" PRId64 " elements from %" PRId64 " on",
                info->name, stc_type_describe(info->type).text, range.count, range.first);
    *out_range = (stc_state_range){storage_of(trainer), state, parameter.id, range,
                                   trainer->state.loss_scaler.scale};
    return stc_worker_threads_status(trainer->workers);
}

static stc_status check_local(const stc_worker_threads *workers, stc_state state, int rank) {
    STC_REQUIRE(state != STC_GRADIENT && (unsigned)state <= STC_FOURTH_STATE,
                "only weights and moments come in shards");
    STC_REQUIRE(stc_worker_threads_executor(workers, rank), "rank %d is not one of this process's",
                rank);
    return STC_OK;
}

static void note_write(stc_trainer *trainer, stc_state state, int id) {
    trainer->state.frozen.written |=
        state == STC_WEIGHTS && stc_is_frozen_weight(&trainer->model->parameters.items[id - 1]);
}

stc_status stc_trainer_find_state(const stc_trainer *trainer, stc_parameter parameter,
                                  const char *name, stc_state *out_state) {
    STC_TRY(stc_model_resolve(trainer->model, &parameter));
    const stc_optimizer_rule *rule =
        stc_rule_of(stc_optimizer_of_parameter(&trainer->state.parameters, parameter));
    for (int i = 0; name && i < STC_MAX_OPTIMIZER_STATES; i++) {
        if (rule->states[i] && strcmp(rule->states[i], name) == 0) {
            *out_state = (stc_state)(STC_FIRST_MOMENT + i);
            return STC_OK;
        }
    }
    return stc_fail(STC_INVALID, "parameter '%s' is trained with %s, which has no state '%s'",
                    stc_model_parameter(trainer->model, parameter)->name, rule->name,
                    name ? name : "");
}

// ---- Full ----

stc_status stc_trainer_read(stc_trainer *trainer, stc_state state, stc_parameter parameter,
                            int64_t first, int64_t count, void *out_data) {
    stc_state_range range = {0};
    STC_TRY(check_range(trainer, state, parameter, (stc_shard){first, count}, &range));
    if (state == STC_GRADIENT)
        STC_TRY(stc_flush_gradients(trainer));
    return stc_read_full_state(trainer->workers, &range, out_data);
}

stc_status stc_trainer_read_weights(stc_trainer *trainer, stc_parameter parameter, int64_t first,
                                    int64_t count, void *out_data) {
    return stc_trainer_read(trainer, STC_WEIGHTS, parameter, first, count, out_data);
}

stc_status stc_trainer_write(stc_trainer *trainer, stc_state state, stc_parameter parameter,
                             int64_t first, int64_t count, const void *data) {
    stc_state_range range = {0};
    STC_TRY(check_range(trainer, state, parameter, (stc_shard){first, count}, &range));
    note_write(trainer, state, range.parameter);
    if (state != STC_GRADIENT)
        return stc_write_full_state(trainer->workers, &range, data);
    STC_REQUIRE(stc_slot_of(storage_of(trainer), range.parameter)->trained,
                "no layer trains parameter '%s', so it has no gradient",
                stc_model_parameter(trainer->model, parameter)->name);
    STC_TRY(stc_flush_gradients(trainer));
    STC_TRY(stc_write_full_state(trainer->workers, &range, data));
    trainer->state.parameters.progress[range.parameter].has_gradient = true;
    return STC_OK;
}

static stc_status read_by_name(void *trainer, const stc_parameter_info *info, int64_t first,
                               int64_t count, void *out_data) {
    stc_parameter parameter = stc_model_find_parameter(stc_trainer_model(trainer), info->name);
    return stc_trainer_read_weights(trainer, parameter, first, count, out_data);
}

static stc_status share_status(void *trainer, stc_status status) {
    return stc_group_settle(((stc_trainer *)trainer)->options.world, status);
}

stc_weight_source stc_trainer_weights(stc_trainer *trainer) {
    return (stc_weight_source){.read = read_by_name, .context = trainer, .settle = share_status};
}

stc_status stc_trainer_save_weights(stc_trainer *trainer, const char *path) {
    STC_TRY(stc_worker_threads_status(trainer->workers));
    return stc_safetensors_write(stc_group_rank(trainer->options.world) == 0 ? path : NULL,
                                 trainer->model, stc_trainer_weights(trainer), NULL);
}

int64_t stc_trainer_updates(const stc_trainer *trainer, stc_parameter parameter) {
    return stc_model_parameter(trainer->model, parameter)
               ? trainer->state.parameters.progress[stc_parameter_number(parameter)].updates
               : 0;
}

stc_status stc_trainer_set_updates(stc_trainer *trainer, stc_parameter parameter, int64_t updates) {
    stc_state_range range = {0};
    STC_TRY(check_range(trainer, STC_WEIGHTS, parameter, (stc_shard){0}, &range));
    STC_REQUIRE(updates >= 0 && updates < STC_TOO_MANY, "%" PRId64 " is no count of updates",
                updates);
    trainer->state.parameters.progress[range.parameter].updates = updates;
    return STC_OK;
}

stc_optimizer_group stc_trainer_group_of(const stc_trainer *trainer, stc_parameter parameter) {
    return stc_group_of_parameter(&trainer->state.parameters, parameter);
}

// ---- Sharded ----

// What a rank holds from element `from` of the whole on, counted within its part.
static stc_shard held_from(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                           int rank, int64_t from) {
    if (!stc_model_parameter(trainer->model, parameter) || rank < 0)
        return (stc_shard){0};
    int id = stc_parameter_number(parameter);
    stc_shard rest = stc_rest_of(STC_WHOLE_RANGE, stc_min(stc_max(from, 0), STC_TOO_MANY));
    stc_buffer_slice slice = {0};
    return stc_locate_range(storage_of(trainer), state, id,
                            stc_local_range(storage_of(trainer), id, rank, rest), rank, &slice);
}

stc_shard stc_trainer_next_range(const stc_trainer *trainer, stc_state state,
                                 stc_parameter parameter, int rank, int64_t from) {
    stc_shard held = held_from(trainer, state, parameter, rank, from);
    return held.count
               ? stc_first_run(storage_of(trainer), stc_parameter_number(parameter), rank, held)
               : held;
}

stc_shard stc_trainer_shard(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                            int rank) {
    stc_shard held = held_from(trainer, state, parameter, rank, 0);
    if (!held.count)
        return held;
    int id = stc_parameter_number(parameter);
    stc_shard first = stc_first_run(storage_of(trainer), id, rank, held);
    stc_shard last =
        stc_first_run(storage_of(trainer), id, rank, stc_rest_of(held, held.count - 1));
    return (stc_shard){first.first, last.first + 1 - first.first};
}

stc_status stc_trainer_read_ranges(stc_trainer *trainer, stc_state state, stc_parameter parameter,
                                   int rank, void *out_data) {
    stc_state_range range = {0};
    STC_TRY(check_range(trainer, state, parameter, (stc_shard){0}, &range));
    STC_TRY(check_local(trainer->workers, state, rank));
    range.range = STC_WHOLE_RANGE;
    return stc_read_own_state(trainer->workers, &range, rank, out_data);
}

stc_status stc_trainer_read_shard(stc_trainer *trainer, stc_state state, stc_parameter parameter,
                                  int rank, void *out_data) {
    STC_REQUIRE(stc_trainer_shard(trainer, state, parameter, rank).count ==
                    held_from(trainer, state, parameter, rank, 0).count,
                "under tensor parallelism rank %d holds several ranges of '%s'; use "
                "stc_trainer_next_range and stc_trainer_read_ranges",
                rank, stc_model_parameter(trainer->model, parameter)->name);
    return stc_trainer_read_ranges(trainer, state, parameter, rank, out_data);
}

// ---- Local ----

int stc_trainer_unit_count(const stc_trainer *trainer) {
    return storage_of(trainer)->units.count;
}

const char *stc_trainer_unit_name(const stc_trainer *trainer, int unit) {
    const stc_units *units = &storage_of(trainer)->units;
    return unit >= 0 && unit < units->count ? units->items[unit].name : NULL;
}

int64_t stc_trainer_local_bytes(const stc_trainer *trainer, stc_state state, int unit, int rank) {
    return stc_locate_shard(storage_of(trainer), state, unit, rank).slice.bytes;
}

static stc_status locate_local(const stc_trainer *trainer, stc_state state, int unit, int rank,
                               stc_buffer_slice *out_slice) {
    STC_REQUIRE(stc_trainer_unit_name(trainer, unit), "the trainer has no unit %d", unit);
    *out_slice = stc_locate_shard(storage_of(trainer), state, unit, rank).slice;
    return check_local(trainer->workers, state, rank);
}

stc_status stc_trainer_read_local(stc_trainer *trainer, stc_state state, int unit, int rank,
                                  void *out_data) {
    stc_buffer_slice slice = {0};
    STC_TRY(locate_local(trainer, state, unit, rank, &slice));
    return stc_worker_threads_read(trainer->workers, rank, slice, out_data);
}

stc_status stc_trainer_write_local(stc_trainer *trainer, stc_state state, int unit, int rank,
                                   const void *data) {
    stc_buffer_slice slice = {0};
    STC_TRY(locate_local(trainer, state, unit, rank, &slice));
    const stc_unit *written = &storage_of(trainer)->units.items[unit];
    for (int slot = 0; slot < written->slots.count; slot++)
        note_write(trainer, state, written->slots.items[slot].parameter);
    return stc_worker_threads_write(trainer->workers, rank, slice, data);
}

// ---- Saved steps ----

stc_status stc_trainer_save(stc_trainer *trainer, const char *folder,
                            const stc_save_options *options) {
    STC_TRY(stc_saver_finish(trainer->saver));
    STC_TRY(stc_worker_threads_status(trainer->workers));
    STC_REQUIRE(!trainer->step.announced,
                "step %" PRId64 " has begun; call stc_trainer_update before saving",
                trainer->state.step);
    stc_saver_destroy(trainer->saver);
    trainer->saver = NULL;
    stc_save_source source = {trainer->workers, &trainer->state, &trainer->cache.plan,
                              &trainer->local.hardware};
    return stc_saver_start(&source, folder, options ? options : &(stc_save_options){0},
                           &trainer->saver);
}

bool stc_trainer_is_saving(const stc_trainer *trainer) {
    return stc_saver_is_busy(trainer->saver);
}

stc_status stc_trainer_finish_save(stc_trainer *trainer) {
    return stc_saver_finish(trainer->saver);
}

int64_t stc_trainer_saved_bytes(const stc_trainer *trainer) {
    stc_saved_bytes bytes = stc_count_saved_bytes(storage_of(trainer), &trainer->state.frozen);
    return stc_size_add(bytes.own, bytes.shared);
}

int64_t stc_trainer_shared_bytes(const stc_trainer *trainer) {
    return stc_count_saved_bytes(storage_of(trainer), &trainer->state.frozen).shared;
}
