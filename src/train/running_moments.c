#include "train/running_moments.h"

#include "program/scalars.h"

// If the moments are deferred, `weight` counts the samples and `spreads` sums their squared
// deviations. Otherwise the vectors are what the buffers will gain, and `weight` is the share of
// themselves that they will lose.
typedef struct stc_pending_moments {
    stc_running_moments running;
    int64_t channels;
    double weight; // at 0 the vectors hold nothing
    double *means;
    double *spreads;
} pending_moments;

static pending_moments *find(const stc_moment_accumulator *moments, stc_parameter mean) {
    for (int i = 0; i < moments->pending.count; i++)
        if (moments->pending.items[i].running.mean.id == mean.id)
            return &moments->pending.items[i];
    return NULL;
}

stc_status stc_moments_reserve(stc_moment_accumulator *moments, const stc_model *model,
                               const stc_model_signature *signature) {
    for (int i = 0; i < signature->moments.count; i++) {
        const stc_moment_slot *slot = &signature->moments.items[i];
        const pending_moments *known = find(moments, slot->running.mean);
        STC_REQUIRE(!known || (known->running.variance.id == slot->running.variance.id &&
                               known->running.momentum == slot->running.momentum &&
                               known->running.deferred == slot->running.deferred),
                    "buffer '%s' is tracked in two different ways",
                    stc_model_parameter(model, slot->running.mean)->name);
        if (known)
            continue;
        pending_moments added = {.running = slot->running, .channels = slot->channels};
        added.means = STC_NEW(&moments->heap, double, slot->channels);
        added.spreads = STC_NEW(&moments->heap, double, slot->channels);
        if (!added.means || !added.spreads || !STC_PUSH(&moments->heap, &moments->pending, added))
            return stc_out_of_memory();
    }
    return STC_OK;
}

void stc_moments_clear(stc_moment_accumulator *moments) {
    stc_heap_clear(&moments->heap);
    *moments = (stc_moment_accumulator){0};
}

// Deferred moments pool as in Chan, Golub and LeVeque. The others are an average already.
static void fold(pending_moments *p, const stc_tensor *mean, const stc_tensor *variance,
                 double count) {
    double before = p->weight, momentum = p->running.momentum;
    p->weight = p->running.deferred ? before + count : (1 - momentum) * before + momentum;
    for (int64_t c = 0; c < p->channels; c++) {
        double own_mean = stc_tensor_get(mean, c), squares = stc_tensor_get(variance, c) * count;
        double old_mean = before > 0 ? p->means[c] : 0, old_spread = before > 0 ? p->spreads[c] : 0;
        double gap = own_mean - old_mean;
        if (p->running.deferred) {
            p->means[c] = old_mean + gap * count / p->weight;
            p->spreads[c] = old_spread + squares + gap * gap * before * count / p->weight;
        } else {
            p->means[c] = (1 - momentum) * old_mean + momentum * own_mean;
            p->spreads[c] = (1 - momentum) * old_spread + momentum * squares / (count - 1);
        }
    }
}

void stc_moments_add(stc_moment_accumulator *moments, const stc_rank_scalars *scalars,
                     int64_t micro_batches) {
    int replicas = scalars->storage->options.replicas;
    for (int j = 0; j < micro_batches; j++) {
        const stc_model_signature *own = &scalars->pass->micro_batches[j].compiled->signature;
        double share = stc_real_share(scalars->pass->micro_batches[j]);
        for (int i = 0; i < own->moments.count; i++) {
            const stc_moment_slot *slot = &own->moments.items[i];
            char *data = stc_scalars_of_layer(scalars, slot->layer, j, 0, 0);
            stc_type type = STC_TYPE(slot->dtype, slot->channels);
            stc_tensor mean = {type, data + stc_moment_offset(own, j / replicas, 2 * i)};
            stc_tensor variance = {type, data + stc_moment_offset(own, j / replicas, 2 * i + 1)};
            fold(find(moments, slot->running.mean), &mean, &variance, (double)slot->count * share);
        }
    }
}

// The update has left the buffer's values in its host mirror, and the next one will not touch that
// before the copy from it has ended. So nothing here has to wait.
static void blend(stc_executor *executor, const pending_moments *p, bool is_variance) {
    const stc_parameter_storage *storage = &executor->placement->storage;
    int id = (is_variance ? p->running.variance : p->running.mean).id;
    int unit = storage->slot_of[id].unit;
    const stc_weight_replica *weights =
        stc_find_weight_replica(storage, unit, executor->mesh.pipeline->rank);
    if (!weights)
        return;
    stc_dtype dtype = storage->units.items[unit].stored;
    int64_t first = stc_slot_of(storage, id)->first;
    stc_buffer_slice shard = stc_slice_elements(weights->shard, dtype, first, p->channels);
    stc_buffer_slice mirror = stc_slice_elements(weights->host_mirror, dtype, first, p->channels);
    stc_tensor buffer = {STC_TYPE(dtype, p->channels), stc_executor_address(executor, &mirror)};

    double share = p->running.deferred ? p->running.momentum : p->weight;
    double factor = !p->running.deferred ? 1 : is_variance ? share / (p->weight - 1) : share;
    for (int64_t c = 0; c < p->channels; c++)
        stc_tensor_set(&buffer, c,
                       (1 - share) * stc_tensor_get(&buffer, c) +
                           factor * (is_variance ? p->spreads : p->means)[c]);
    executor->device->backend->copy(executor->device, stc_executor_address(executor, &shard),
                                    buffer.data, shard.bytes);
}

static stc_status blend_all(stc_executor *executor, void *context) {
    const stc_moment_accumulator *moments = context;
    for (int i = 0; i < 2 * moments->pending.count; i++)
        if (moments->pending.items[i / 2].weight > 0)
            blend(executor, &moments->pending.items[i / 2], i % 2);
    return STC_OK;
}

stc_status stc_moments_apply(stc_moment_accumulator *moments, stc_worker_threads *workers) {
    return moments->pending.count ? stc_worker_threads_run(workers, blend_all, moments) : STC_OK;
}

void stc_moments_reset(stc_moment_accumulator *moments) {
    for (int i = 0; i < moments->pending.count; i++)
        moments->pending.items[i].weight = 0;
}
