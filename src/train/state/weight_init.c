#include "train/state/weight_init.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/random.h"
#include "io/saved/checksum.h"
#include "io/saved/open_files.h"
#include "ops/storage/format.h"
#include "train/state/resume_checks.h"
#include "train/state/shard_location.h"

#include <string.h>

// Each read of a saved step opens a file, which on a shared disk is a trip to its server.
enum { PIECE_ELEMENTS = 1 << 16, SAVED_PIECE_ELEMENTS = 1 << 20, RUNS_AT_ONCE = 1 << 11 };
enum { VOTES_IN_A_TIMEOUT = 8 };

typedef struct rank_init {
    const stc_weight_init *init;
    stc_executor *executor;
    int64_t piece_elements;
    char *staging;
    bool votes;
    double last_vote;
    const stc_parameter_storage *storage;

    // What is being initialized.
    int id;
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

static int64_t value_bytes(const rank_init *r) {
    return stc_dtype_bytes(stc_value_dtype(stc_unit_of_parameter(r->storage, r->id), r->state));
}

// Only a step takes more than one run.
static stc_status read_runs(const rank_init *r, const stc_shard *runs, int count,
                            void *out_values) {
    const stc_weight_init *init = r->init;
    const stc_saved *step = stc_saved_of_source(&init->source);
    stc_status status = STC_OK;
    atomic_store(&r->executor->in_callback, true);
    if (r->saved)
        status = stc_saved_read_ranges(init->resume, r->saved, r->state, runs, count, out_values);
    else if (step)
        status = stc_saved_read_weights(step, r->info, runs, count, out_values);
    else
        status =
            init->source.read(init->source.context, r->info, runs->first, runs->count, out_values);
    atomic_store(&r->executor->in_callback, false);
    atomic_fetch_add(&r->executor->progress, 1);
    return status ? status : stc_executor_failure(r->executor);
}

// Runs are ranges of the whole.
static stc_status make_runs(const rank_init *r, const stc_shard *runs, int count,
                            char *out_values) {
    const stc_weight_source *source = &r->init->source;
    bool is_read = source->read && (!source->has || source->has(source->context, r->info));
    if (r->saved || (is_read && stc_saved_of_source(source)))
        return read_runs(r, runs, count, out_values);
    uint64_t key = stc_random_derive_name(r->init->seed, r->info->name);
    for (const stc_shard *run = runs; run < runs + count; run++) {
        if (is_read)
            STC_TRY(read_runs(r, run, 1, out_values));
        else
            draw_piece(key, r->info, run->first,
                       &(stc_tensor){STC_TYPE(r->info->type.dtype, run->count), out_values});
        out_values += run->count * value_bytes(r);
    }
    return STC_OK;
}

// A block of the checksum is the task of the run in which it begins. If the run ends first, the
// rest of the block is read for that alone.
static stc_status add_to_checksum(const rank_init *r, stc_shard run, const char *values) {
    int64_t size = value_bytes(r), end = run.first + run.count;
    int64_t first = stc_round_up(run.first, STC_CHECKSUM_BLOCK);
    if (first >= end)
        return STC_OK;
    int64_t block_end =
        stc_min(stc_round_up(end, STC_CHECKSUM_BLOCK), stc_type_elements(r->info->type));
    int64_t cut = block_end == end ? end : end - end % STC_CHECKSUM_BLOCK;
    stc_frozen_add_values(r->init->frozen, r->executor->rank, r->id,
                          (stc_shard){first, cut - first}, values + (first - run.first) * size);
    if (cut == end)
        return STC_OK;
    double block[STC_CHECKSUM_BLOCK];
    memcpy(block, values + (cut - run.first) * size, (size_t)((end - cut) * size));
    STC_TRY(
        make_runs(r, &(stc_shard){end, block_end - end}, 1, (char *)block + (end - cut) * size));
    stc_frozen_add_values(r->init->frozen, r->executor->rank, r->id,
                          (stc_shard){cut, block_end - cut}, block);
    return STC_OK;
}

static stc_status make_runs_of_piece(const rank_init *r, stc_shard piece) {
    bool sums = !r->saved && stc_frozen_needs_checksum(r->init->frozen, r->init->resume, r->id);
    stc_shard runs[RUNS_AT_ONCE];
    for (int64_t done = 0; done < piece.count;) {
        char *values = r->staging + done * value_bytes(r);
        int count = 0;
        for (; count < RUNS_AT_ONCE && done < piece.count; done += runs[count++].count)
            runs[count] =
                stc_first_run(r->storage, r->id, r->executor->rank, stc_rest_of(piece, done));
        STC_TRY(make_runs(r, runs, count, values));
        for (int i = 0; sums && i < count; values += runs[i++].count * value_bytes(r))
            STC_TRY(add_to_checksum(r, runs[i], values));
    }
    return STC_OK;
}

// A source that wraps a step, as an adapter's does, reads it once for each run.
static stc_status make_piece(const rank_init *r, stc_shard piece) {
    stc_kept_files files;
    stc_keep_files_open(&files);
    stc_status status = make_runs_of_piece(r, piece);
    stc_close_kept_files(&files);
    return status;
}

// The first of the ranks that have the same part makes the piece, and the others get it from there.
static stc_status share_piece(const rank_init *r, stc_shard piece) {
    static const char what[] = "the first weights";
    const stc_mesh *mesh = &r->executor->mesh;
    stc_group *replicas = r->info->options.ignored ? mesh->context : mesh->replicas;
    bool spreads = stc_tp_parts(r->storage, r->id) < mesh->tensor->size;
    int64_t bytes = piece.count * value_bytes(r);
    if (replicas->rank == 0 && (!spreads || mesh->tensor->rank == 0))
        STC_TRY(make_piece(r, piece));
    if (replicas->rank == 0 && spreads)
        STC_TRY(stc_group_broadcast_bytes(mesh->tensor, what, 0, r->staging, bytes));
    return stc_group_broadcast_bytes(replicas, what, 0, r->staging, bytes);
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
static stc_status store_piece(const rank_init *r, stc_shard range, const void *values) {
    stc_storage_format format =
        stc_state_format(stc_unit_of_parameter(r->storage, r->id), r->state);
    if (format) {
        void *encoded = (float *)r->staging + r->piece_elements; // the half that f32 leaves
        STC_TRY(stc_status_wrap(stc_storage_encode(format, values, range.count, encoded),
                                "parameter '%s'", r->info->name));
        values = encoded;
    }
    stc_buffer_slice slice;
    stc_locate_range(r->storage, r->state, r->id, range, r->executor->rank, &slice);
    stc_device *device = r->executor->device;
    device->backend->copy(device, stc_executor_address(r->executor, &slice), values, slice.bytes);
    return device->backend->synchronize(device);
}

static stc_status init_shard(rank_init *r) {
    int rank = r->executor->rank;
    stc_shard_location held =
        stc_locate_shard(r->storage, r->state, r->storage->slot_of[r->id].unit, rank);
    if (!held.slice.bytes)
        return STC_OK;
    stc_shard all = stc_local_range(r->storage, r->id, rank, STC_WHOLE_RANGE);
    stc_shard own = stc_narrow_location(r->storage, r->state, r->id, all, &held);

    // In a broadcast every piece passes by, and each replica keeps what is its own.
    bool broadcast = r->init->broadcasts && !r->saved;
    stc_shard passing = broadcast ? all : own;
    int64_t end = passing.first + passing.count, size = value_bytes(r);
    for (int64_t first = passing.first; first < end; first += r->piece_elements) {
        stc_shard piece = {first, stc_min(r->piece_elements, end - first)};
        STC_TRY(stc_executor_failure(r->executor));
        STC_TRY(broadcast ? share_piece(r, piece) : make_piece(r, piece));
        if (r->init->digests)
            stc_weight_digests_add(&r->init->digests[rank], r->info, r->staging,
                                   piece.count * size);
        int64_t from = stc_max(first, own.first);
        int64_t kept = stc_min(first + piece.count, own.first + own.count) - from;
        if (kept > 0)
            STC_TRY(store_piece(r, (stc_shard){from, kept}, r->staging + (from - first) * size));
        atomic_fetch_add(&r->executor->progress, 1);
        STC_TRY(vote(r, false));
    }
    return STC_OK;
}

// What is left out stays zero, as a device's memory starts.
static stc_status init_slot(rank_init *r, const stc_unit *unit, const stc_slot *slot) {
    r->id = slot->parameter;
    r->info = stc_info_of_parameter(r->storage, r->id);
    if (r->info->options.transient)
        return STC_OK;
    int replica = unit->shard_layout.replicas == 1 ? r->executor->mesh.data->rank : 0;
    r->saved = r->init->resume ? stc_saved_lookup(r->init->resume, r->info->name, replica) : NULL;
    if (r->saved && r->saved->omitted)
        r->saved = NULL;
    bool moments = r->saved && slot->trained && r->init->resumes_optimizer;
    for (r->state = STC_WEIGHTS; r->state <= STC_FOURTH_STATE; r->state++)
        if (r->state == STC_WEIGHTS || (moments && r->saved->slices[r->state].count))
            STC_TRY(init_shard(r));
    return STC_OK;
}

static stc_status init_units(rank_init *r) {
    const stc_units *units = &r->storage->units;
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
                   .storage = &executor->placement->storage};
    stc_status status = r.staging ? init_units(&r) : stc_out_of_memory();
    stc_free(r.staging);
    stc_saved_close(resumed);
    return status;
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
                    stc_has_copies(storage);
    if (compares) {
        init->digests = STC_NEW(heap, stc_weight_digests, stc_storage_world_size(storage));
        STC_TRY(stc_group_settle(stc_worker_threads_world(workers), stc_heap_status(heap)));
    }
    STC_TRY(stc_frozen_begin_checksums(init->frozen, init->resume, workers, storage, heap));
    STC_TRY(stc_worker_threads_run(workers, init_rank, init));
    STC_TRY(stc_frozen_end_checksums(init->frozen, init->resume, init->source.read,
                                     init->broadcasts, workers, storage));
    return compares ? stc_compare_weight_digests(workers, storage, init->digests) : STC_OK;
}
