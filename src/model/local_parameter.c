#include "model/local_parameter.h"

#include "base/integer.h"
#include "base/status.h"
#include "model/model.h"
#include "ops/storage/format.h"

#include <inttypes.h>

// Tensor cores need rows of a multiple of 16 bytes.
enum { PADDED_MULTIPLE = 8 };

int stc_slices_of(const stc_parameter_info *info, stc_partitioning partitioning) {
    return info->options.placement.mesh_axis ? (int)stc_max(partitioning.slices, partitioning.tp)
                                             : 1;
}

stc_type stc_local_type(const stc_parameter_info *info, stc_partitioning partitioning) {
    int slices = stc_slices_of(info, partitioning);
    stc_type type = info->type;
    if (slices <= 1)
        return type;
    int64_t *size = &type.shape[info->options.placement.axis];
    if (info->options.placement.padded)
        *size = stc_round_up(*size, (int64_t)slices * PADDED_MULTIPLE);
    *size /= partitioning.tp;
    return type;
}

// The whole repeats with a period, of which each rank has a run of one length.
typedef struct runs {
    int64_t length;
    int64_t period;
    int64_t offset; // of the rank's first
} runs;

static runs runs_of(const stc_parameter_info *info, stc_partitioning partitioning, int tp_rank) {
    stc_parameter_placement placement = info->options.placement;
    if (stc_slices_of(info, partitioning) <= 1)
        return (runs){INT64_MAX, INT64_MAX, 0};
    stc_type local = stc_local_type(info, partitioning);
    int64_t length = local.shape[placement.axis] / placement.parts;
    for (int axis = placement.axis + 1; axis < local.axes; axis++)
        length *= local.shape[axis];
    length = stc_max(length, 1);
    return (runs){length, length * partitioning.tp, length * tp_rank};
}

int64_t stc_local_index(const stc_parameter_info *info, stc_partitioning partitioning, int tp_rank,
                        int64_t index) {
    runs r = runs_of(info, partitioning, tp_rank);
    index = stc_min(index, stc_type_elements(info->type));
    return index / r.period * r.length + stc_min(stc_max(index % r.period - r.offset, 0), r.length);
}

stc_global_run stc_global_run_at(const stc_parameter_info *info, stc_partitioning partitioning,
                                 int tp_rank, int64_t index, int64_t end) {
    runs r = runs_of(info, partitioning, tp_rank);
    int64_t first = index / r.length * r.period + r.offset + index % r.length;
    int64_t count =
        r.length == r.period ? end - index : stc_min(end - index, r.length - index % r.length);
    return (stc_global_run){first,
                            stc_max(stc_min(count, stc_type_elements(info->type) - first), 0)};
}

stc_status stc_placement_resolve(stc_parameter_info *info) {
    stc_parameter_placement *placement = &info->options.placement;
    if (!placement->mesh_axis) {
        *placement = (stc_parameter_placement){0};
        return STC_OK;
    }
    placement->parts = placement->parts ? placement->parts : 1;
    placement->head_size = placement->head_size ? placement->head_size : 1;
    STC_REQUIRE(placement->mesh_axis == STC_AXIS_TP,
                "parameter '%s' can be placed only along tp; sharding divides it along dp and cp",
                info->name);
    STC_REQUIRE(!info->options.buffer || info->options.transient,
                "buffer '%s' can have a placement only if it is transient", info->name);
    STC_REQUIRE(placement->axis >= 0 && placement->axis < info->type.axes,
                "parameter '%s' is %s, and has no axis %d to divide", info->name,
                stc_type_describe(info->type).text, placement->axis);
    int64_t size = info->type.shape[placement->axis];
    STC_REQUIRE(placement->parts > 0 && placement->head_size > 0 && size > 0 &&
                    size % placement->parts == 0 &&
                    size / placement->parts % placement->head_size == 0,
                "axis %d of parameter '%s' has %" PRId64 " entries, which are not %d parts of "
                "whole heads of %" PRId64,
                placement->axis, info->name, size, placement->parts, placement->head_size);
    STC_REQUIRE(!placement->padded ||
                    (placement->axis == 0 && placement->parts == 1 && placement->head_size == 1),
                "parameter '%s' can be padded only along axis 0, with no parts or heads",
                info->name);
    return STC_OK;
}

static int64_t divisor_of(const stc_parameter_info *info) {
    stc_parameter_placement placement = info->options.placement;
    return placement.padded
               ? 0
               : info->type.shape[placement.axis] / placement.parts / placement.head_size;
}

int64_t stc_model_tp_divisor(const stc_model *model) {
    int64_t divisor = 0;
    bool placed = false;
    for (int i = 0; i < model->parameters.count; i++) {
        if (!model->parameters.items[i].options.placement.mesh_axis)
            continue;
        placed = true;
        divisor = stc_common_divisor(divisor, divisor_of(&model->parameters.items[i]));
    }
    return placed ? divisor : 1;
}

const stc_parameter_info *stc_find_cut_block(const stc_model *model,
                                             stc_partitioning partitioning) {
    for (int i = 0; partitioning.tp > 1 && i < model->parameters.count; i++) {
        const stc_parameter_info *info = &model->parameters.items[i];
        int64_t run = runs_of(info, partitioning, 0).length;
        if (run < stc_type_elements(info->type) &&
            run % stc_storage_traits_of(info->options.storage)->block_elements)
            return info;
    }
    return NULL;
}

int stc_model_exact_slices(const stc_model *model) {
    return (int)stc_common_divisor(STC_MOST_SLICES, stc_model_tp_divisor(model));
}
