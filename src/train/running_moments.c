// Running means and variances. The host folds each micro-batch's moments in the order of the data,
// and the buffers change once, at the step's end. So neither the layout nor recomputation shows in
// them, and every replica has the same.
#include "train/trainer.h"

static stc_tracker *find(const stc_trainer *trainer, stc_parameter mean) {
    for (int i = 0; i < trainer->trackers.count; i++)
        if (trainer->trackers.items[i].running.mean.id == mean.id)
            return &trainer->trackers.items[i];
    return NULL;
}

stc_status stc_make_room_for_moments(stc_trainer *trainer, const stc_model_signature *signature) {
    for (int i = 0; i < signature->moments.count; i++) {
        const stc_moment_slot *slot = &signature->moments.items[i];
        const stc_tracker *known = find(trainer, slot->running.mean);
        STC_REQUIRE(!known || (known->running.variance.id == slot->running.variance.id &&
                               known->running.momentum == slot->running.momentum &&
                               known->running.deferred == slot->running.deferred),
                    "buffer '%s' is tracked in two different ways",
                    stc_model_parameter(trainer->model, slot->running.mean)->name);
        if (known)
            continue;
        stc_tracker added = {.running = slot->running, .channels = slot->channels};
        added.means = STC_NEW(&trainer->heap, double, slot->channels);
        added.spreads = STC_NEW(&trainer->heap, double, slot->channels);
        if (!added.means || !added.spreads || !STC_PUSH(&trainer->heap, &trainer->trackers, added))
            return stc_out_of_memory();
    }
    return STC_OK;
}

// Deferred moments pool as in Chan, Golub and LeVeque. The others are an average already.
static void fold(stc_tracker *t, const stc_tensor *mean, const stc_tensor *variance, double count) {
    double before = t->weight, momentum = t->running.momentum;
    t->weight = t->running.deferred ? before + count : (1 - momentum) * before + momentum;
    for (int64_t c = 0; c < t->channels; c++) {
        double own_mean = stc_tensor_get(mean, c), squares = stc_tensor_get(variance, c) * count;
        double old_mean = before > 0 ? t->means[c] : 0, old_spread = before > 0 ? t->spreads[c] : 0;
        double gap = own_mean - old_mean;
        if (t->running.deferred) {
            t->means[c] = old_mean + gap * count / t->weight;
            t->spreads[c] = old_spread + squares + gap * gap * before * count / t->weight;
        } else {
            t->means[c] = (1 - momentum) * old_mean + momentum * own_mean;
            t->spreads[c] = (1 - momentum) * old_spread + momentum * squares / (count - 1);
        }
    }
}

void stc_fold_moments(stc_trainer *trainer, const stc_pass *pass, int64_t micro_batches) {
    int replicas = trainer->options.replicas;
    for (int j = 0; j < micro_batches; j++) {
        const stc_model_signature *own = &pass->parts[j].compiled->signature;
        for (int i = 0; i < own->moments.count; i++) {
            const stc_moment_slot *slot = &own->moments.items[i];
            int rank = stc_rank_of_layer(&trainer->placement.storage, slot->layer) * replicas +
                       j % replicas;
            char *scalars = trainer->inbox.data + rank * pass->scalar_bytes;
            stc_tensor moments[2];
            for (int second = 0; second < 2; second++)
                moments[second] =
                    (stc_tensor){STC_TYPE(slot->dtype, slot->channels),
                                 scalars + stc_moment_offset(own, j / replicas, 2 * i + second)};
            fold(find(trainer, slot->running.mean), &moments[0], &moments[1], (double)slot->count);
        }
    }
}

// The update has left the buffer's values in its echo, and the next one will not touch that before
// the copy from it has ended. So nothing here has to wait.
static void blend(stc_executor *executor, const stc_tracker *t, bool second) {
    const stc_parameter_storage *d = &executor->placement->storage;
    int id = (second ? t->running.variance : t->running.mean).id, unit = d->slot_of[id].unit;
    const stc_weight_replica *copy =
        stc_find_weight_replica(d, unit, executor->mesh.pipeline->rank);
    if (!copy)
        return;
    stc_dtype dtype = d->units.items[unit].stored;
    int64_t first = stc_slot_of(d, id)->first;
    stc_buffer_slice place = stc_slice_elements(copy->shard, dtype, first, t->channels);
    stc_buffer_slice host_mirror = stc_slice_elements(copy->host_mirror, dtype, first, t->channels);
    stc_tensor buffer = {STC_TYPE(dtype, t->channels),
                         stc_executor_address(executor, &host_mirror)};

    double share = t->running.deferred ? t->running.momentum : t->weight;
    double factor = !t->running.deferred ? 1 : second ? share / (t->weight - 1) : share;
    for (int64_t c = 0; c < t->channels; c++)
        stc_tensor_set(&buffer, c,
                       (1 - share) * stc_tensor_get(&buffer, c) +
                           factor * (second ? t->spreads : t->means)[c]);
    executor->device->backend->copy(executor->device, stc_executor_address(executor, &place),
                                    buffer.data, place.bytes);
}

static stc_status blend_all(stc_executor *executor, void *context) {
    const stc_trainer *trainer = context;
    for (int i = 0; i < 2 * trainer->trackers.count; i++)
        if (trainer->trackers.items[i / 2].weight > 0)
            blend(executor, &trainer->trackers.items[i / 2], i % 2);
    return STC_OK;
}

stc_status stc_apply_moments(stc_trainer *trainer) {
    return trainer->trackers.count ? stc_workers_run(trainer->workers, blend_all, trainer) : STC_OK;
}

void stc_forget_moments(stc_trainer *trainer) {
    for (int i = 0; i < trainer->trackers.count; i++)
        trainer->trackers.items[i].weight = 0;
}
