// Moving weights and gradients between the host and the ranks, a piece at a time, so that the host
// never holds a whole tensor of its own.
#include "train/trainer.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

enum { PIECE_ELEMENTS = 1 << 16 };

static stc_tensor piece_of(stc_dtype dtype, int64_t count, void *data) {
    return (stc_tensor){STC_TYPE(dtype, stc_min(count, PIECE_ELEMENTS)), data};
}

static stc_status make_piece(const stc_trainer *trainer, const stc_parameter_info *info,
                             int64_t first, const stc_tensor *piece) {
    const stc_weight_source *source = &trainer->options.weights;
    if (source->read)
        return source->read(source->context, info, first, piece->type.shape[0], piece->data);
    uint64_t key = stc_random_derive_name(trainer->options.seed, info->name);
    double deviation = info->options.deviation;
    for (int64_t i = 0; i < piece->type.shape[0]; i++) {
        double noise =
            deviation != 0 ? deviation * stc_random_normal(key, (uint64_t)(first + i)) : 0;
        stc_tensor_set(piece, i, info->options.mean + noise);
    }
    return STC_OK;
}

static stc_status fill_parameter(const stc_trainer *trainer, stc_executor *executor, int id,
                                 void *staging) {
    const stc_holding *copy = stc_find_copy(&trainer->deployment, id, executor->rank);
    const stc_parameter_info *info = stc_model_parameter(trainer->model, (stc_parameter){id});
    stc_device *device = executor->device;
    int64_t count = copy ? stc_type_elements(info->type) : 0;
    for (int64_t first = 0; first < count; first += PIECE_ELEMENTS) {
        STC_TRY(stc_status_copy(executor->transport->failure(executor->transport)));
        stc_tensor piece = piece_of(info->type.dtype, count - first, staging);
        STC_TRY(make_piece(trainer, info, first, &piece));
        char *to = stc_executor_address(executor, &copy->place) +
                   first * stc_dtype_bytes(info->type.dtype);
        device->backend->copy(device, to, staging, stc_type_bytes(piece.type));
        STC_TRY(device->backend->synchronize(device));
        atomic_fetch_add(&executor->progress, 1);
    }
    return STC_OK;
}

static stc_status fill_rank(stc_executor *executor, void *context) {
    const stc_trainer *trainer = context;
    void *staging = stc_allocate(PIECE_ELEMENTS, sizeof(double));
    stc_status status = staging ? STC_OK : stc_out_of_memory();
    for (int id = 1; !status && id <= stc_model_parameter_count(trainer->model); id++)
        status = fill_parameter(trainer, executor, id, staging);
    stc_free(staging);
    return status;
}

stc_status stc_fill_weights(stc_trainer *trainer) {
    return stc_crew_work(trainer->crew, fill_rank, trainer);
}

static stc_status read_out(stc_executor *executor, void *context) {
    const stc_readout *readout = context;
    stc_device *device = executor->device;
    if (executor->rank != readout->rank)
        return STC_OK;
    device->backend->copy(device, readout->to, stc_executor_address(executor, &readout->from),
                          readout->from.bytes);
    return device->backend->synchronize(device);
}

static stc_status read_holding(stc_trainer *trainer, const stc_holding *holding, int64_t first,
                               const stc_tensor *to) {
    trainer->readout = (stc_readout){holding->rank, holding->place, to->data};
    trainer->readout.from.offset += first * stc_dtype_bytes(to->type.dtype);
    trainer->readout.from.bytes = stc_type_bytes(to->type);
    return stc_crew_work(trainer->crew, read_out, &trainer->readout);
}

static stc_status check_range(const stc_trainer *trainer, stc_parameter parameter, int64_t first,
                              int64_t count, stc_dtype *out_dtype) {
    STC_TRY(stc_crew_status(trainer->crew));
    const stc_parameter_info *info = stc_model_parameter(trainer->model, parameter);
    STC_REQUIRE(info, "the model has no parameter %d", (int)parameter.id);
    STC_REQUIRE(first >= 0 && count >= 0 && count <= stc_type_elements(info->type) - first,
                "parameter '%s' is %s, and has no %" PRId64 " elements from %" PRId64 " on",
                info->name, stc_type_describe(info->type).text, count, first);
    *out_dtype = info->type.dtype;
    return STC_OK;
}

stc_status stc_trainer_read_weights(stc_trainer *trainer, stc_parameter parameter, int64_t first,
                                    int64_t count, void *out_data) {
    stc_dtype dtype = STC_F32;
    STC_TRY(check_range(trainer, parameter, first, count, &dtype));
    return read_holding(trainer, &trainer->deployment.homes[parameter.id].copies.items[0], first,
                        &(stc_tensor){STC_TYPE(dtype, count), out_data});
}

static stc_status add_holding(stc_trainer *trainer, const stc_holding *holding, int64_t first,
                              const stc_tensor *total, void *staging) {
    int64_t count = total->type.shape[0];
    for (int64_t done = 0; done < count; done += PIECE_ELEMENTS) {
        stc_tensor piece = piece_of(total->type.dtype, count - done, staging);
        STC_TRY(read_holding(trainer, holding, first + done, &piece));
        for (int64_t i = 0; i < piece.type.shape[0]; i++)
            stc_tensor_set(total, done + i,
                           stc_tensor_get(total, done + i) + stc_tensor_get(&piece, i));
    }
    return STC_OK;
}

// The accumulators of a tied parameter are added in layer order, as the update will add them.
stc_status stc_trainer_read_gradient(stc_trainer *trainer, stc_parameter parameter, int64_t first,
                                     int64_t count, void *out_data) {
    stc_dtype dtype = STC_F32;
    STC_TRY(check_range(trainer, parameter, first, count, &dtype));
    const stc_home *home = &trainer->deployment.homes[parameter.id];
    stc_tensor total = {STC_TYPE(dtype, count), out_data};
    if (count)
        memset(out_data, 0, (size_t)stc_type_bytes(total.type));
    void *staging = stc_allocate(stc_min(count, PIECE_ELEMENTS), sizeof(double));
    stc_status status = staging ? STC_OK : stc_out_of_memory();
    for (int i = 0; !status && i < home->accumulators.count; i++)
        status = add_holding(trainer, &home->accumulators.items[i], first, &total, staging);
    stc_free(staging);
    return status;
}
