#include "ops/local_part.h"

#include <stddef.h>
#include <string.h>

static int coordinate_on_axis(const stc_call *call) {
    return stc_coordinate_of(call, *(const stc_mesh_axis *)call->attributes);
}

static stc_status infer_coordinate(stc_call *call) {
    call->outputs[0].type = STC_SCALAR(STC_I32);
    return STC_OK;
}

static stc_status store_coordinate(const stc_call *call) {
    *(int32_t *)call->outputs[0].data = coordinate_on_axis(call);
    return STC_OK;
}

const stc_op stc_op_coordinate = {
    .name = "coordinate",
    .attributes_size = sizeof(stc_mesh_axis),
    .compared_size = sizeof(stc_mesh_axis),
    .infer = infer_coordinate,
    .kernel = store_coordinate,
};

static stc_status infer_part(stc_call *call) {
    call->outputs[0].type = ((const stc_part_attributes *)call->attributes)->type;
    return STC_OK;
}

static void copy_part(const stc_call *call, bool taking) {
    const stc_part_attributes *attributes = call->attributes;
    const stc_tensor *part = taking ? &call->outputs[0] : &call->inputs[0];
    const stc_tensor *whole = taking ? &call->inputs[0] : &call->outputs[0];
    int64_t bytes = attributes->outer ? stc_type_bytes(part->type) / attributes->outer : 0;
    int own = stc_coordinate_of(call, attributes->axis);
    for (int64_t i = 0; bytes && i < attributes->outer; i++) {
        char *in_part = (char *)part->data + i * bytes;
        char *in_whole = (char *)whole->data + (i * attributes->parts + own) * bytes;
        memcpy(taking ? in_part : in_whole, taking ? in_whole : in_part, (size_t)bytes);
    }
}

static void clear(const stc_tensor *tensor) {
    if (stc_type_bytes(tensor->type))
        memset(tensor->data, 0, (size_t)stc_type_bytes(tensor->type));
}

static stc_status take_part(const stc_call *call) {
    copy_part(call, true);
    return STC_OK;
}

static stc_status place_part(const stc_call *call) {
    clear(&call->outputs[0]);
    copy_part(call, false);
    return STC_OK;
}

static void differentiate_part(stc_graph *graph, stc_backward *backward, const stc_op *opposite) {
    stc_part_attributes attributes = *(const stc_part_attributes *)backward->attributes;
    attributes.type = stc_value_type(graph, backward->inputs[0]);
    backward->input_gradients[0] =
        STC_APPLY(graph, opposite, &attributes, backward->output_gradients[0]);
}

static void differentiate_take(stc_graph *graph, stc_backward *backward) {
    differentiate_part(graph, backward, &stc_op_place_part);
}

static void differentiate_place(stc_graph *graph, stc_backward *backward) {
    differentiate_part(graph, backward, &stc_op_take_part);
}

// Only the part is read.
static double cost_of_taking(const stc_call *call) {
    return 8 * (double)stc_type_bytes(call->outputs[0].type);
}

const stc_op stc_op_take_part = {
    .name = "take_part",
    .attributes_size = sizeof(stc_part_attributes),
    .compared_size = offsetof(stc_part_attributes, type),
    .infer = infer_part,
    .gradient = differentiate_take,
    .cost = cost_of_taking,
    .kernel = take_part,
};

const stc_op stc_op_place_part = {
    .name = "place_part",
    .attributes_size = sizeof(stc_part_attributes),
    .compared_size = offsetof(stc_part_attributes, type),
    .infer = infer_part,
    .gradient = differentiate_place,
    .kernel = place_part,
};

static stc_status keep_on_first(const stc_call *call) {
    const stc_tensor *x = &call->inputs[0], *y = &call->outputs[0];
    if (coordinate_on_axis(call))
        clear(y);
    else if (y->data != x->data && stc_type_bytes(y->type))
        memcpy(y->data, x->data, (size_t)stc_type_bytes(y->type));
    return STC_OK;
}

const stc_op stc_op_keep_on_first = {
    .name = "keep_on_first",
    .attributes_size = sizeof(stc_mesh_axis),
    .compared_size = sizeof(stc_mesh_axis),
    .kernel = keep_on_first,
    .overwrites = 1U << 0,
};
