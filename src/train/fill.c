// Filling a new trainer's weights. Each rank makes or reads its own shards alone, a piece at a
// time.
#include "train/trainer.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "base/memory.h"

enum { PIECE_ELEMENTS = 1 << 16 };

typedef struct filler {
    const stc_trainer *trainer;
    stc_executor *executor;
    char *staging;
} filler;

static stc_status make_piece(const filler *f, const stc_parameter_info *info, int64_t first,
                             int64_t count) {
    const stc_weight_source *source = &f->trainer->options.weights;
    if (source->read) {
        atomic_store(&f->executor->in_callback, true);
        stc_status status = source->read(source->context, info, first, count, f->staging);
        atomic_store(&f->executor->in_callback, false);
        return status ? status : stc_executor_failure(f->executor);
    }
    stc_tensor piece = {STC_TYPE(info->type.dtype, count), f->staging};
    uint64_t key = stc_random_derive_name(f->trainer->options.seed, info->name);
    double deviation = info->options.deviation;
    for (int64_t i = 0; i < count; i++) {
        double noise =
            deviation != 0 ? deviation * stc_random_normal(key, (uint64_t)(first + i)) : 0;
        stc_tensor_set(&piece, i, info->options.mean + noise);
    }
    return STC_OK;
}

static stc_status fill_seat(const filler *f, const stc_unit *unit, const stc_seat *seat,
                            stc_operand shard) {
    const stc_parameter_info *info =
        stc_model_parameter(f->trainer->model, (stc_parameter){seat->parameter});
    if (info->options.transient)
        return STC_OK; // a device's memory starts as zeros
    const stc_arrangement *a = &unit->arrangement;
    stc_device *device = f->executor->device;
    stc_group *replicas = f->executor->mesh.replicas;
    int64_t size = stc_dtype_bytes(unit->stored);
    stc_overlap own = stc_seat_overlap(unit, seat, stc_shard_of(a, replicas->rank), a->shards);

    // In a broadcast every piece passes by, and each replica keeps what is its own.
    bool broadcast = f->trainer->options.sharding.broadcast && !info->options.ignored;
    int64_t end = broadcast ? seat->count : own.in_parameter + own.count;
    for (int64_t first = broadcast ? 0 : own.in_parameter; first < end; first += PIECE_ELEMENTS) {
        int64_t count = stc_min(PIECE_ELEMENTS, end - first);
        STC_TRY(stc_executor_failure(f->executor));
        if (!broadcast || replicas->rank == 0)
            STC_TRY(make_piece(f, info, first, count));
        if (broadcast)
            STC_TRY(stc_group_broadcast_bytes(replicas, "the first weights", 0, f->staging,
                                              count * size));
        int64_t from = stc_max(first, own.in_parameter);
        int64_t kept = stc_min(first + count, own.in_parameter + own.count) - from;
        if (kept > 0)
            device->backend->copy(device,
                                  stc_executor_address(f->executor, &shard) +
                                      (own.in_part + from - own.in_parameter) * size,
                                  f->staging + (from - first) * size, kept * size);
        STC_TRY(device->backend->synchronize(device));
        atomic_fetch_add(&f->executor->progress, 1);
    }
    return STC_OK;
}

static stc_status fill_rank(stc_executor *executor, void *context) {
    filler f = {context, executor, stc_allocate(PIECE_ELEMENTS, sizeof(double))};
    const stc_deployment *d = &f.trainer->deployment;
    stc_status status = f.staging ? STC_OK : stc_out_of_memory();
    for (int index = 0; index < d->units.count; index++) {
        const stc_unit *unit = &d->units.items[index];
        const stc_copy *copy = stc_find_copy(d, index, executor->mesh.pipeline->rank);
        for (int seat = 0; !status && copy && seat < unit->seats.count; seat++)
            status = fill_seat(&f, unit, &unit->seats.items[seat], copy->shard);
    }
    stc_free(f.staging);
    return status;
}

stc_status stc_fill_weights(stc_trainer *trainer) {
    return stc_crew_work(trainer->crew, fill_rank, trainer);
}
