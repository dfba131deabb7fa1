// A rank sends only the losses and moments of its own layers. They travel end to end, and are then
// spread out to where they lay.
#include "train/rank_scalars.h"

#include "program/scalars.h"

#include <string.h>

int64_t stc_rank_scalars_bytes(int64_t scalar_bytes, int64_t ranks) {
    return scalar_bytes * ranks + (ranks + 1) * (int64_t)sizeof(int64_t);
}

// The axes whose ranks each have a share of some loss.
static unsigned summed_axes(const stc_rank_scalars *scalars, int64_t micro_batches) {
    unsigned axes = 0;
    for (int64_t j = 0; j < micro_batches; j++) {
        const stc_model_signature *signature = &scalars->pass->micro_batches[j].compiled->signature;
        for (int i = 0; i < signature->slots.count; i++)
            axes |= signature->slots.items[i].summed_along;
    }
    return axes;
}

// ---- A rank's results: each round's moments, and then each slot's losses ----

typedef struct byte_range {
    int64_t first, count;
} byte_range;

static int64_t result_count(const stc_pass *pass) {
    return (int64_t)pass->key.rounds * pass->signature->moments.count +
           pass->signature->slots.count;
}

// It is empty unless the rank has that result.
static byte_range result_at(const stc_rank_scalars *scalars, unsigned axes, stc_coordinates at,
                            int64_t index) {
    const stc_model_signature *signature = scalars->pass->signature;
    int rounds = scalars->pass->key.rounds, moments = signature->moments.count;
    int64_t slot = index - (int64_t)rounds * moments;
    if (slot >= 0) {
        if ((at.cp && !(axes & STC_ALONG_CP)) || (at.tp && !(axes & STC_ALONG_TP)) ||
            stc_rank_of_layer(scalars->storage, signature->slots.items[slot].layer) != at.pp)
            return (byte_range){0};
        return (byte_range){stc_loss_offset(signature, rounds, 0, (int)slot),
                            (int64_t)rounds * STC_LOSS_STRIDE};
    }
    int round = (int)(index / moments), moment = (int)(index % moments);
    if (at.cp || at.tp ||
        stc_rank_of_layer(scalars->storage, signature->moments.items[moment].layer) != at.pp)
        return (byte_range){0};
    int64_t first = stc_moment_offset(signature, round, 2 * moment);
    return (byte_range){first, stc_moment_offset(signature, round, 2 * moment + 2) - first};
}

// Finds where each rank's results go, and puts this rank's there.
static void pack(const stc_rank_scalars *scalars, unsigned axes, const stc_executor *own,
                 int64_t *out_offsets) {
    stc_mesh_sizes sizes = stc_storage_mesh(scalars->storage);
    int64_t end = out_offsets[0] = 0;
    for (int rank = 0; rank < stc_mesh_rank_count(sizes); rank++) {
        stc_coordinates at = stc_coordinates_of(sizes, rank);
        for (int64_t i = 0; i < result_count(scalars->pass); i++) {
            byte_range result = result_at(scalars, axes, at, i);
            if (rank == own->rank)
                memcpy(scalars->data + end, (const char *)own->scalars.data + result.first,
                       (size_t)result.count);
            end += result.count;
        }
        out_offsets[rank + 1] = end;
    }
}

// Every result moves up, so the last goes first.
static void unpack(const stc_rank_scalars *scalars, unsigned axes, const int64_t *offsets) {
    stc_mesh_sizes sizes = stc_storage_mesh(scalars->storage);
    for (int rank = stc_mesh_rank_count(sizes) - 1; rank >= 0; rank--) {
        stc_coordinates at = stc_coordinates_of(sizes, rank);
        int64_t end = offsets[rank + 1];
        for (int64_t i = result_count(scalars->pass) - 1; end > offsets[rank]; i--) {
            byte_range result = result_at(scalars, axes, at, i);
            end -= result.count;
            memmove(scalars->data + rank * scalars->pass->scalar_bytes + result.first,
                    scalars->data + end, (size_t)result.count);
        }
    }
}

stc_status stc_gather_rank_scalars(stc_worker_threads *workers, const stc_rank_scalars *scalars,
                                   int64_t micro_batches, bool *any) {
    int64_t bytes = scalars->pass->scalar_bytes;
    const stc_group *world = stc_worker_threads_world(workers);
    if (!world) {
        for (int rank = 0; stc_worker_threads_executor(workers, rank); rank++)
            memcpy(scalars->data + rank * bytes,
                   stc_worker_threads_executor(workers, rank)->scalars.data, (size_t)bytes);
        return STC_OK;
    }
    int64_t *offsets = (int64_t *)(scalars->data + stc_group_size(world) * bytes);
    unsigned axes = summed_axes(scalars, micro_batches);
    pack(scalars, axes, stc_worker_threads_executor(workers, stc_group_rank(world)), offsets);
    STC_TRY(stc_worker_threads_gather_pieces(workers, "the losses", scalars->data, offsets, any));
    unpack(scalars, axes, offsets);
    return STC_OK;
}

char *stc_scalars_of_layer(const stc_rank_scalars *scalars, int layer, int j, int cp, int tp) {
    stc_mesh_sizes sizes = stc_storage_mesh(scalars->storage);
    stc_coordinates at = {stc_rank_of_layer(scalars->storage, layer), j % sizes.dp, cp, tp};
    return scalars->data + stc_rank_at(sizes, at) * scalars->pass->scalar_bytes;
}
