#include "train/state/weight_digests.h"

#include "base/random.h"
#include "io/saved/checksum.h"
#include "train/state/shard_location.h"

bool stc_has_copies(const stc_parameter_storage *storage) {
    stc_mesh_sizes mesh = stc_storage_mesh(storage);
    return storage->shard_layout.shards < storage->shard_layout.replicas || mesh.cp * mesh.tp > 1;
}

void stc_weight_digests_add(stc_weight_digests *digests, const stc_parameter_info *info,
                            const void *values, int64_t bytes) {
    uint64_t *digest = &digests->values[info->options.ignored || info->options.buffer]
                                       [info->options.placement.mesh_axis != STC_AXIS_NONE];
    *digest = stc_random_derive(*digest, stc_checksum(values, bytes));
}

// The first rank that holds the same as `rank` does, of parameters of one kind.
static int first_copy(const stc_parameter_storage *storage, int rank, bool local, bool placed) {
    stc_holder holder = stc_holder_of(storage, rank);
    holder.replica = local ? holder.replica - holder.replica % stc_storage_mesh(storage).cp
                           : stc_shard_of(&storage->shard_layout, holder.replica);
    holder.tp = placed ? holder.tp : 0;
    return stc_rank_of_holder(storage, holder);
}

stc_status stc_compare_weight_digests(stc_worker_threads *workers,
                                      const stc_parameter_storage *storage,
                                      stc_weight_digests *all) {
    STC_TRY(stc_worker_threads_gather(workers, "the first weights' checksums", all, sizeof *all));
    for (int rank = 0; rank < stc_storage_world_size(storage); rank++) {
        for (int kind = 0; kind < 4; kind++) {
            bool local = kind / 2, placed = kind % 2;
            int first = first_copy(storage, rank, local, placed);
            STC_REQUIRE(all[rank].values[local][placed] == all[first].values[local][placed],
                        "the weight source gave rank %d other weights than rank %d; give every "
                        "rank the same, or set sharding.broadcast",
                        rank, first);
        }
    }
    return STC_OK;
}
