#include "train/rank_scalars.h"

#include <string.h>

stc_status stc_gather_rank_scalars(stc_worker_threads *workers, const stc_rank_scalars *scalars) {
    int64_t bytes = scalars->pass->scalar_bytes;
    for (int rank = stc_worker_threads_first_rank(workers);
         stc_worker_threads_executor(workers, rank); rank++)
        memcpy(scalars->data + rank * bytes,
               stc_worker_threads_executor(workers, rank)->scalars.data, (size_t)bytes);
    return stc_worker_threads_gather(workers, "the losses", scalars->data, bytes);
}

char *stc_scalars_of_layer(const stc_rank_scalars *scalars, int layer, int j, int cp, int tp) {
    stc_mesh_sizes sizes = stc_storage_mesh(scalars->storage);
    stc_coordinates at = {stc_rank_of_layer(scalars->storage, layer), j % sizes.dp, cp, tp};
    return scalars->data + stc_rank_at(sizes, at) * scalars->pass->scalar_bytes;
}
