// Filling a new trainer's weights, and a resumed one's moments. Each rank makes or reads its own
// shards alone, a piece at a time.
#include "train/state/shard_location.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/random.h"
#include "io/saved/checksum.h"
#include "io/saved/step.h"

// Each read of a saved step opens a file, which on a shared disk is a trip to its server.
enum { PIECE_ELEMENTS = 1 << 16, SAVED_PIECE_ELEMENTS = 1 << 20, VOTES_IN_A_TIMEOUT = 8 };

typedef struct filler {
    const stc_trainer *trainer;
    stc_executor *executor;
    int64_t piece_elements;
    char *staging;
    bool broadcasts;
    bool votes;
    double last_vote;
    uint64_t *digest; // of what other replicas read too; NULL if that is not compared

    // What is being filled.
    const stc_parameter_info *info;
    const stc_saved_parameter *saved; // NULL unless it is resumed
    stc_state state;
} filler;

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

static stc_status make_piece(const filler *f, int64_t first, int64_t count) {
    const stc_trainer_options *options = &f->trainer->options;
    const stc_parameter_info *info = f->info;
    if (options->weights.read) {
        atomic_store(&f->executor->in_callback, true);
        stc_status status = f->saved ? stc_saved_read(options->resume, f->saved, f->state,
                                                      (stc_shard){first, count}, f->staging)
                                     : options->weights.read(options->weights.context, info, first,
                                                             count, f->staging);
        atomic_store(&f->executor->in_callback, false);
        return status ? status : stc_executor_failure(f->executor);
    }
    draw_piece(stc_random_derive_name(options->seed, info->name), info, first,
               &(stc_tensor){STC_TYPE(info->type.dtype, count), f->staging});
    return STC_OK;
}

// Ranks that are done wait in votes, which those with a slow disk answer well within the timeout.
static stc_status vote(filler *f, bool done) {
    stc_group *world = f->executor->world;
    if (!f->votes ||
        (!done && stc_clock_seconds() - f->last_vote < world->timeout / VOTES_IN_A_TIMEOUT))
        return STC_OK;
    int64_t busy = 0;
    do {
        busy = !done;
        STC_TRY(stc_group_maximum(world, "the loading of weights", &busy));
    } while (busy && done);
    f->last_vote = stc_clock_seconds();
    return STC_OK;
}

static stc_status fill_shard(filler *f, stc_parameter parameter) {
    int unit = f->trainer->placement.storage.slot_of[parameter.id].unit;
    stc_shard_location held = stc_locate_shard(f->trainer, f->state, unit, f->executor->rank);
    if (!held.place.bytes)
        return STC_OK;
    stc_shard all = {0, stc_type_elements(f->info->type)};
    stc_shard own = stc_narrow_location(f->trainer, f->state, parameter, all, &held);
    stc_device *device = f->executor->device;
    stc_group *replicas = f->executor->mesh.replicas;
    int64_t size = stc_dtype_bytes(stc_state_dtype(stc_unit_at(f->trainer, unit), f->state));

    // In a broadcast every piece passes by, and each replica keeps what is its own.
    bool broadcast = f->broadcasts && !f->info->options.ignored;
    stc_shard passing = broadcast ? all : own;
    int64_t end = passing.first + passing.count;
    for (int64_t first = passing.first; first < end; first += f->piece_elements) {
        int64_t count = stc_min(f->piece_elements, end - first);
        STC_TRY(stc_executor_failure(f->executor));
        if (!broadcast || replicas->rank == 0)
            STC_TRY(make_piece(f, first, count));
        if (f->digest && !f->info->options.ignored && !f->info->options.buffer)
            *f->digest = stc_random_derive(*f->digest, stc_checksum(f->staging, count * size));
        if (broadcast)
            STC_TRY(stc_group_broadcast_bytes(replicas, "the first weights", 0, f->staging,
                                              count * size));
        int64_t from = stc_max(first, own.first);
        int64_t kept = stc_min(first + count, own.first + own.count) - from;
        if (kept > 0)
            device->backend->copy(
                device, stc_executor_address(f->executor, &held.place) + (from - own.first) * size,
                f->staging + (from - first) * size, kept * size);
        STC_TRY(device->backend->synchronize(device));
        atomic_fetch_add(&f->executor->progress, 1);
        STC_TRY(vote(f, false));
    }
    return STC_OK;
}

// What is left out stays zero, as a device's memory starts.
static stc_status fill_slot(filler *f, const stc_unit *unit, const stc_slot *slot) {
    const stc_trainer *trainer = f->trainer;
    stc_parameter parameter = {slot->parameter};
    f->info = stc_model_parameter(trainer->model, parameter);
    if (f->info->options.transient)
        return STC_OK;
    int replica = unit->shard_layout.replicas == 1 ? f->executor->mesh.replicas->rank : 0;
    if (trainer->options.resume)
        f->saved = stc_saved_lookup(trainer->options.resume, f->info->name, replica);
    bool moments = f->saved && slot->trained && stc_resumes_optimizer(trainer);
    for (f->state = STC_WEIGHTS; f->state <= STC_SECOND_MOMENT; f->state++)
        if (f->state == STC_WEIGHTS || (moments && f->saved->slices[f->state].count))
            STC_TRY(fill_shard(f, parameter));
    return STC_OK;
}

static stc_status fill_units(filler *f) {
    const stc_units *units = &f->trainer->placement.storage.units;
    for (const stc_unit *unit = units->items; unit < units->items + units->count; unit++)
        for (int slot = 0; slot < unit->slots.count; slot++)
            STC_TRY(fill_slot(f, unit, &unit->slots.items[slot]));
    return vote(f, true);
}

static stc_status fill_rank(stc_executor *executor, void *context) {
    const stc_trainer *trainer = context;
    stc_saved *resumed = stc_saved_retain(trainer->options.resume); // a rank may be abandoned
    bool broadcasts = trainer->options.sharding.broadcast && !resumed;
    int64_t piece_elements = resumed ? SAVED_PIECE_ELEMENTS : PIECE_ELEMENTS;
    filler f = {.trainer = trainer,
                .executor = executor,
                .piece_elements = piece_elements,
                .staging = stc_allocate(piece_elements, sizeof(double)),
                .broadcasts = broadcasts,
                .votes = trainer->options.world && !broadcasts, // they would cross the broadcasts
                .last_vote = stc_clock_seconds(),
                .digest =
                    trainer->weight_digests ? &trainer->weight_digests[executor->rank] : NULL};
    stc_status status = f.staging ? fill_units(&f) : stc_out_of_memory();
    stc_free(f.staging);
    stc_saved_close(resumed);
    return status;
}

// Replicas that start apart stay apart, as they only ever add the same updates.
static stc_status compare_replicas(const stc_trainer *trainer) {
    uint64_t *digests = trainer->weight_digests;
    STC_TRY(stc_workers_gather(trainer->workers, "the first weights' checksums", digests,
                               sizeof *digests));
    for (int rank = 0; rank < stc_all_ranks(trainer); rank++) {
        int replica = rank % trainer->options.replicas;
        int first =
            rank - replica + stc_shard_of(&trainer->placement.storage.shard_layout, replica);
        STC_REQUIRE(
            digests[rank] == digests[first],
            "the weight source gave rank %d other weights than rank %d; give every rank the "
            "same, or set sharding.broadcast",
            rank, first);
    }
    return STC_OK;
}

stc_status stc_initialize_weights(stc_trainer *trainer) {
    const stc_trainer_options *options = &trainer->options;
    bool compares = options->world && options->weights.read && !options->resume &&
                    !options->sharding.broadcast &&
                    trainer->placement.storage.shard_layout.shards < options->replicas;
    if (compares) {
        trainer->weight_digests = STC_NEW(&trainer->heap, uint64_t, stc_all_ranks(trainer));
        STC_TRY(stc_share_status(trainer, stc_heap_status(&trainer->heap)));
    }
    STC_TRY(stc_workers_run(trainer->workers, fill_rank, trainer));
    return compares ? compare_replicas(trainer) : STC_OK;
}
