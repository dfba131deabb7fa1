#include "train/state/weight_init.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/random.h"
#include "io/saved/checksum.h"
#include "io/saved/step.h"
#include "ops/storage/format.h"
#include "train/state/resume_checks.h"
#include "train/state/shard_location.h"

// Each read of a saved step opens a file, which on a shared disk is a trip to its server.
enum { PIECE_ELEMENTS = 1 << 16, SAVED_PIECE_ELEMENTS = 1 << 20, VOTES_IN_A_TIMEOUT = 8 };

typedef struct rank_init {
    const stc_weight_init *init;
    stc_executor *executor;
    int64_t piece_elements;
    char *staging;
    bool votes;
    double last_vote;
    uint64_t *digest; // of what other replicas read too; NULL if that is not compared

    // What is being initialized.
    const stc_parameter_info *info;
    const stc_saved_parameter *saved; // NULL unless it is resumed
    stc_state state;
} rank_init;

static void draw_piece(uint64_t key, const stc_parameter_info *info, int64_t first,
                       const stc_tensor *piece) {
    enum { RUN = 1024 };
    const double mean = info->options.mean, deviation = info->options.deviation;
    float normals[RUN] = {0};
    for (int64_t done = 0; done < piece->type.shape[0]; done += RUN) {
        int64_t count = stc_min(RUN, piece->type.shape[0] - done);
        if (deviation != 0)
            stc_random_normals(key, (uint64_t)(first + done), count, normals);
        if (piece->type.dtype == STC_F32) // the usual case, in a loop that vectorizes
            for (int64_t i = 0; i < count; i++)
                ((float *)piece->data)[done + i] = (float)(mean + deviation * normals[i]);
        else
            for (int64_t i = 0; i < count; i++)
                stc_tensor_set(piece, done + i, mean + deviation * normals[i]);
    }
}

static stc_status make_piece(const rank_init *r, int64_t first, int64_t count) {
    const stc_weight_init *init = r->init;
    const stc_parameter_info *info = r->info;
    bool is_lacking = init->source.has && !init->source.has(init->source.context, info);
    if (r->saved || (init->source.read && !is_lacking)) {
        atomic_store(&r->executor->in_callback, true);
        stc_status status =
            r->saved ? stc_saved_read(init->resume, r->saved, r->state, (stc_shard){first, count},
                                      r->staging)
                     : init->source.read(init->source.context, info, first, count, r->staging);
        atomic_store(&r->executor->in_callback, false);
        return status ? status : stc_executor_failure(r->executor);
    }
    draw_piece(stc_random_derive_name(init->seed, info->name), info, first,
               &(stc_tensor){STC_TYPE(info->type.dtype, count), r->staging});
    return STC_OK;
}

// Ranks that are done wait in votes, which those with a slow disk answer well within the timeout.
static stc_status vote(rank_init *r, bool done) {
    stc_group *world = r->executor->world;
    if (!r->votes ||
        (!done && stc_clock_seconds() - r->last_vote < world->timeout / VOTES_IN_A_TIMEOUT))
        return STC_OK;
    int64_t busy = 0;
    do {
        busy = !done;
        STC_TRY(stc_group_maximum(world, "the loading of weights", &busy));
    } while (busy && done);
    r->last_vote = stc_clock_seconds();
    return STC_OK;
}

// Puts elements of the parameter that is being initialized in their place on the device.
static stc_status store_piece(const rank_init *r, int id, stc_shard range, const void *values) {
    const stc_parameter_storage *storage = &r->executor->placement->storage;
    stc_storage_format format = stc_state_format(stc_unit_of_parameter(storage, id), r->state);
    if (format) {
        void *encoded = (float *)r->staging + r->piece_elements; // the half that f32 leaves
        STC_TRY(stc_status_wrap(stc_storage_encode(format, values, range.count, encoded),
                                "parameter '%s'", r->info->name));
        values = encoded;
    }
    stc_buffer_slice slice;
    stc_locate_range(storage, r->state, id, range, r->executor->rank, &slice);
    stc_device *device = r->executor->device;
    device->backend->copy(device, stc_executor_address(r->executor, &slice), values, slice.bytes);
    return device->backend->synchronize(device);
}

static stc_status init_shard(rank_init *r, stc_parameter parameter) {
    const stc_parameter_storage *storage = &r->executor->placement->storage;
    stc_shard_location held =
        stc_locate_shard(storage, r->state, storage->slot_of[parameter.id].unit, r->executor->rank);
    if (!held.slice.bytes)
        return STC_OK;
    stc_shard all = {0, stc_type_elements(r->info->type)};
    stc_shard own = stc_narrow_location(storage, r->state, parameter.id, all, &held);
    stc_group *replicas = r->executor->mesh.replicas;
    int64_t size =
        stc_dtype_bytes(stc_value_dtype(stc_unit_of_parameter(storage, parameter.id), r->state));

    // In a broadcast every piece passes by, and each replica keeps what is its own.
    bool broadcast = r->init->broadcasts && !r->saved && !r->info->options.ignored;
    stc_shard passing = broadcast ? all : own;
    int64_t end = passing.first + passing.count;
    for (int64_t first = passing.first; first < end; first += r->piece_elements) {
        int64_t count = stc_min(r->piece_elements, end - first);
        STC_TRY(stc_executor_failure(r->executor));
        if (!broadcast || replicas->rank == 0)
            STC_TRY(make_piece(r, first, count));
        if (r->digest && !r->info->options.ignored && !r->info->options.buffer)
            *r->digest = stc_random_derive(*r->digest, stc_checksum(r->staging, count * size));
        if (broadcast)
            STC_TRY(stc_group_broadcast_bytes(replicas, "the first weights", 0, r->staging,
                                              count * size));
        int64_t from = stc_max(first, own.first);
        int64_t kept = stc_min(first + count, own.first + own.count) - from;
        if (kept > 0 && !r->saved)
            stc_frozen_add_values(r->init->frozen, r->executor->rank, parameter.id,
                                  (stc_shard){from, kept}, r->staging + (from - first) * size);
        if (kept > 0)
            STC_TRY(store_piece(r, parameter.id, (stc_shard){from, kept},
                                r->staging + (from - first) * size));
        atomic_fetch_add(&r->executor->progress, 1);
        STC_TRY(vote(r, false));
    }
    return STC_OK;
}

// What is left out stays zero, as a device's memory starts.
static stc_status init_slot(rank_init *r, const stc_unit *unit, const stc_slot *slot) {
    stc_parameter parameter = {slot->parameter};
    r->info = stc_model_parameter(r->executor->placement->options.compiled.model, parameter);
    if (r->info->options.transient)
        return STC_OK;
    int replica = unit->shard_layout.replicas == 1 ? r->executor->mesh.replicas->rank : 0;
    r->saved = r->init->resume ? stc_saved_lookup(r->init->resume, r->info->name, replica) : NULL;
    if (r->saved && r->saved->omitted)
        r->saved = NULL;
    bool moments = r->saved && slot->trained && r->init->resumes_optimizer;
    for (r->state = STC_WEIGHTS; r->state <= STC_SECOND_MOMENT; r->state++)
        if (r->state == STC_WEIGHTS || (moments && r->saved->slices[r->state].count))
            STC_TRY(init_shard(r, parameter));
    return STC_OK;
}

static stc_status init_units(rank_init *r) {
    const stc_units *units = &r->executor->placement->storage.units;
    for (const stc_unit *unit = units->items; unit < units->items + units->count; unit++)
        for (int slot = 0; slot < unit->slots.count; slot++)
            STC_TRY(init_slot(r, unit, &unit->slots.items[slot]));
    return vote(r, true);
}

static stc_status init_rank(stc_executor *executor, void *context) {
    const stc_weight_init *init = context;
    stc_saved *resumed = stc_saved_retain(init->resume); // a rank may be abandoned
    int64_t piece_elements = resumed ? SAVED_PIECE_ELEMENTS : PIECE_ELEMENTS;
    rank_init r = {.init = init,
                   .executor = executor,
                   .piece_elements = piece_elements,
                   .staging = stc_allocate(piece_elements, sizeof(double)),
                   .votes = init->in_world && !init->broadcasts, // they would cross the broadcasts
                   .last_vote = stc_clock_seconds(),
                   .digest = init->digests ? &init->digests[executor->rank] : NULL};
    stc_status status = r.staging ? init_units(&r) : stc_out_of_memory();
    stc_free(r.staging);
    stc_saved_close(resumed);
    return status;
}

// Replicas that start apart stay apart, as they only ever add the same updates.
static stc_status compare_replicas(stc_worker_threads *workers,
                                   const stc_parameter_storage *storage, uint64_t *digests) {
    STC_TRY(stc_worker_threads_gather(workers, "the first weights' checksums", digests,
                                      sizeof *digests));
    for (int rank = 0; rank < stc_storage_world_size(storage); rank++) {
        int replica = rank % storage->options.replicas;
        int first = rank - replica + stc_shard_of(&storage->shard_layout, replica);
        STC_REQUIRE(
            digests[rank] == digests[first],
            "the weight source gave rank %d other weights than rank %d; give every rank the "
            "same, or set sharding.broadcast",
            rank, first);
    }
    return STC_OK;
}

static bool reads_source(const stc_saved *resume) {
    for (int index = 0; resume && index < resume->manifest.parameters.count; index++)
        if (resume->manifest.parameters.items[index].omitted)
            return true;
    return !resume;
}

stc_weight_init stc_weight_init_of(const stc_trainer_options *options, stc_frozen_weights *frozen) {
    return (stc_weight_init){.seed = options->seed,
                             .source = options->weights,
                             .resume = options->resume,
                             .frozen = frozen,
                             .resumes_optimizer = stc_resumes_optimizer(options),
                             .broadcasts =
                                 options->sharding.broadcast && reads_source(options->resume),
                             .in_world = options->world != NULL};
}

stc_status stc_initialize_weights(stc_weight_init *init, stc_worker_threads *workers,
                                  const stc_parameter_storage *storage, stc_heap *heap) {
    bool compares = init->in_world && init->source.read && !init->resume && !init->broadcasts &&
                    storage->shard_layout.shards < storage->options.replicas;
    if (compares) {
        init->digests = STC_NEW(heap, uint64_t, stc_storage_world_size(storage));
        STC_TRY(stc_group_settle(stc_worker_threads_world(workers), stc_heap_status(heap)));
    }
    STC_TRY(stc_frozen_begin_checksums(init->frozen, init->resume, workers, storage, heap));
    STC_TRY(stc_worker_threads_run(workers, init_rank, init));
    STC_TRY(
        stc_frozen_end_checksums(init->frozen, init->resume, init->source.read, workers, storage));
    return compares ? compare_replicas(workers, storage, init->digests) : STC_OK;
}
