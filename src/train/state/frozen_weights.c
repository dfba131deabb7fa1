#include "train/state/frozen_weights.h"

#include <stagecoach/consensus.h>

#include "io/saved/checksum.h"
#include "model/model.h"
#include "ops/update/grad_norm.h"
#include "train/state/shard_location.h"

#include <string.h>

_Static_assert(STC_NORM_BLOCK % STC_CHECKSUM_BLOCK == 0, "a shard should begin a checksum's block");

static const stc_parameter_info *info_of(const stc_frozen_weights *frozen, int id) {
    return &frozen->model->parameters.items[id - 1];
}

static int64_t id_count(const stc_frozen_weights *frozen) {
    return frozen->model->parameters.count + 1;
}

static bool is_omitted_by(const stc_saved *resume, const stc_parameter_info *info) {
    return resume && stc_saved_omits(resume, info->name);
}

stc_status stc_frozen_weights_init(const stc_model *model, const stc_trainer_options *options,
                                   stc_heap *heap, stc_frozen_weights *out_frozen) {
    const stc_saved *resume = options->resume;
    *out_frozen = (stc_frozen_weights){.model = model};
    out_frozen->omitted = STC_NEW(heap, bool, id_count(out_frozen));
    out_frozen->checksums = STC_NEW(heap, uint64_t, id_count(out_frozen));
    if (resume)
        out_frozen->last = stc_step_identity_of(&resume->manifest);
    for (int id = 1; out_frozen->omitted && id < id_count(out_frozen); id++) {
        const stc_parameter_info *info = info_of(out_frozen, id);
        out_frozen->omitted[id] = options->omit_frozen && stc_is_frozen_weight(info) &&
                                  (!resume || is_omitted_by(resume, info));
    }
    return stc_heap_status(heap);
}

// ---- Checksums ----

bool stc_frozen_needs_checksum(const stc_frozen_weights *frozen, const stc_saved *resume, int id) {
    return frozen->omitted[id] || is_omitted_by(resume, info_of(frozen, id));
}

stc_status stc_frozen_begin_checksums(stc_frozen_weights *frozen, const stc_saved *resume,
                                      stc_worker_threads *workers,
                                      const stc_parameter_storage *storage, stc_heap *heap) {
    for (int id = 1; id < id_count(frozen); id++) {
        if (!stc_frozen_needs_checksum(frozen, resume, id))
            continue;
        frozen->parts = STC_NEW(heap, uint64_t, stc_storage_world_size(storage) * id_count(frozen));
        return stc_group_settle(stc_worker_threads_world(workers), stc_heap_status(heap));
    }
    return STC_OK;
}

void stc_frozen_add_values(const stc_frozen_weights *frozen, int rank, int id, stc_shard range,
                           const void *values) {
    frozen->parts[rank * id_count(frozen) + id] +=
        stc_checksum_weights(info_of(frozen, id)->type.dtype, range.first, range.count, values);
}

// Over the ranks that hold a parameter once, from `first` on.
static uint64_t sum_copy(const stc_frozen_weights *frozen, const stc_parameter_storage *storage,
                         int id, stc_holder first) {
    int shards = stc_unit_of_parameter(storage, id)->shard_layout.shards;
    int parts = stc_tp_parts(storage, id);
    uint64_t sum = 0;
    for (int index = 0; index < shards * parts; index++) {
        stc_holder holder = {first.pp, first.replica + index / parts, first.tp + index % parts};
        sum += frozen->parts[stc_rank_of_holder(storage, holder) * id_count(frozen) + id];
    }
    return sum;
}

// Every copy that was read is checked, since ranks on other machines read other files.
static stc_status end_checksum(stc_frozen_weights *frozen, const stc_saved *resume,
                               const char *origin, bool broadcast,
                               const stc_parameter_storage *storage, int id) {
    const stc_unit_state *unit = &storage->states[storage->slot_of[id].unit];
    int shards = stc_unit_of_parameter(storage, id)->shard_layout.shards;
    int tp_copies = stc_storage_mesh(storage).tp / stc_tp_parts(storage, id);
    int copies = broadcast ? 1 : storage->shard_layout.replicas / shards * tp_copies;
    for (int index = 0; index < unit->weight_replicas.count * copies; index++) {
        int copy = index % copies;
        stc_holder first = {unit->weight_replicas.items[index / copies].rank,
                            copy / tp_copies * shards, copy % tp_copies};
        frozen->checksums[id] = sum_copy(frozen, storage, id, first);
        if (resume)
            STC_TRY(stc_saved_compare_omitted(
                resume, stc_saved_lookup(resume, info_of(frozen, id)->name, 0),
                frozen->checksums[id], origin));
    }
    return STC_OK;
}

stc_status stc_frozen_end_checksums(stc_frozen_weights *frozen, const stc_saved *resume,
                                    bool has_source, bool broadcast, stc_worker_threads *workers,
                                    const stc_parameter_storage *storage) {
    if (!frozen->parts)
        return STC_OK;
    STC_TRY(stc_worker_threads_gather(workers, "the frozen weights' checksums", frozen->parts,
                                      id_count(frozen) * (int64_t)sizeof *frozen->parts));
    const char *origin = has_source ? "the weight source" : "its initializer";
    for (int id = 1; id < id_count(frozen); id++)
        if (stc_frozen_needs_checksum(frozen, resume, id))
            STC_TRY(end_checksum(frozen, resume, origin, broadcast, storage, id));
    return STC_OK;
}

// ---- Saving ----

stc_status stc_frozen_share_writes(stc_frozen_weights *frozen, stc_group *world) {
    STC_TRY(stc_group_any(world, "a look for changed frozen weights", &frozen->written));
    if (frozen->written) {
        frozen->last = (stc_step_identity){0};
        memset(frozen->omitted, 0, (size_t)id_count(frozen) * sizeof *frozen->omitted);
    }
    frozen->written = false;
    return STC_OK;
}

bool stc_frozen_is_shared(const stc_frozen_weights *frozen, int id) {
    const stc_parameter_info *info = info_of(frozen, id);
    return stc_is_frozen_weight(info) && !frozen->omitted[id] && stc_type_elements(info->type);
}

// A resumed run may freeze other parameters than before, or store them otherwise.
static bool has_same_frozen_weights(const stc_frozen_weights *frozen, const stc_saved *earlier) {
    for (int id = 1; id < id_count(frozen); id++) {
        const stc_parameter_info *info = info_of(frozen, id);
        const stc_saved_parameter *old = stc_saved_lookup(earlier, info->name, 0);
        bool was_shared = old && stc_is_in_frozen_files(earlier, old);
        if (was_shared != stc_frozen_is_shared(frozen, id) ||
            (was_shared && old->storage != info->options.storage))
            return false;
    }
    return true;
}

stc_saved *stc_frozen_link(const stc_frozen_weights *frozen, const stc_partial_step *partial) {
    bool shares = false;
    for (int id = 1; id < id_count(frozen); id++)
        shares |= stc_frozen_is_shared(frozen, id);
    stc_saved *earlier = shares ? stc_open_earlier_step(partial->folder.text, frozen->last) : NULL;
    if (earlier && has_same_frozen_weights(frozen, earlier) &&
        stc_link_frozen_files(earlier, partial))
        return earlier;
    stc_saved_close(earlier);
    return NULL;
}
