#include "ops/update/grad_norm.h"

#include "base/integer.h"

static stc_status add_squares(const stc_call *call) {
    const stc_segment *segment = call->attributes;
    const stc_tensor *gradient = &call->inputs[2];
    int64_t end = stc_settings_of(call)->idle != 0 ? 0 : segment->first + segment->count;
    for (int64_t first = segment->first; first < end; first += STC_NORM_BLOCK) {
        double squares = 0;
        for (int64_t i = first; i < stc_min(first + STC_NORM_BLOCK, end); i++)
            squares += stc_tensor_get(gradient, i) * stc_tensor_get(gradient, i);
        stc_exact_sum_add(call->inputs[1].data, squares);
    }
    return STC_OK;
}

const stc_op stc_op_add_squares = {
    .name = "add_squares",
    .attributes_size = sizeof(stc_segment),
    .kernel = add_squares,
    .updates = 1U << 1,
};

static stc_status add_each_square(const stc_call *call) {
    const stc_segment *segment = call->attributes;
    int64_t end = stc_settings_of(call)->idle != 0 ? 0 : segment->first + segment->count;
    for (int64_t i = segment->first; i < end; i++) {
        double element = stc_tensor_get(&call->inputs[2], i);
        stc_exact_sum_add(call->inputs[1].data, element * element);
        if (i % STC_NORM_BLOCK == 0)
            stc_exact_sum_carry(call->inputs[1].data);
    }
    stc_exact_sum_carry(call->inputs[1].data);
    return STC_OK;
}

const stc_op stc_op_add_each_square = {
    .name = "add_each_square",
    .attributes_size = sizeof(stc_segment),
    .kernel = add_each_square,
    .updates = 1U << 1,
};

static stc_status infer_grad_norm(stc_call *call) {
    call->outputs[0].type = STC_TYPE(STC_F64, sizeof(stc_grad_norm) / sizeof(double));
    return STC_OK;
}

static stc_status grad_norm(const stc_call *call) {
    const stc_exact_sum *sums = call->inputs[1].data;
    const stc_update_settings *settings = call->inputs[STC_UPDATE_SETTINGS].data;
    stc_exact_sum total = {0};
    for (int64_t rank = 0; rank < call->inputs[1].type.shape[0]; rank++)
        stc_exact_sum_merge(&total, &sums[rank]);

    *(stc_grad_norm *)call->outputs[0].data = stc_grad_norm_of(settings, &total);
    return STC_OK;
}

const stc_op stc_op_grad_norm = {
    .name = "grad_norm", .infer = infer_grad_norm, .kernel = grad_norm};

uint64_t stc_inf_mask_of(stc_dtype dtype) {
    uint64_t cell = 0;
    // No narrower dtype has so large a number, and makes it infinite.
    stc_tensor_set(&(stc_tensor){STC_SCALAR(dtype), &cell}, 0, 0x1p961);
    return cell;
}

static stc_status found_inf(const stc_call *call) {
    const uint64_t *inf_mask = call->inputs[0].data, *losses = call->inputs[1].data;
    stc_exact_sum *sum = call->inputs[2].data;
    for (int64_t i = 0, count = stc_type_elements(call->inputs[1].type); i < count; i++)
        sum->not_finite += stc_found_inf(*inf_mask, losses[i]);
    return STC_OK;
}

const stc_op stc_op_found_inf = {
    .name = "found_inf",
    .kernel = found_inf,
    .updates = 1U << 2,
};
