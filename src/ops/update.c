#include "ops/update.h"

#include "base/integer.h"

#include <math.h>

const stc_update_settings *stc_settings_of(const stc_call *call) {
    const stc_update_settings *table = call->inputs[STC_UPDATE_SETTINGS].data;
    return &table[((const stc_segment *)call->attributes)->parameter];
}

bool stc_update_is_idle(const stc_call *call) {
    const stc_grad_norm *grad_norm = call->inputs[STC_UPDATE_GRAD_NORM].data;
    return stc_settings_of(call)->idle != 0 || !isfinite(grad_norm->norm);
}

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

static stc_status infer_verdict(stc_call *call) {
    call->outputs[0].type = STC_TYPE(STC_F64, sizeof(stc_grad_norm) / sizeof(double));
    return STC_OK;
}

static stc_status judge(const stc_call *call) {
    const stc_exact_sum *sums = call->inputs[1].data;
    const stc_update_settings *settings = call->inputs[STC_UPDATE_SETTINGS].data;
    stc_exact_sum total = {0};
    for (int64_t rank = 0; rank < call->inputs[1].type.shape[0]; rank++)
        stc_exact_sum_merge(&total, &sums[rank]);

    *(stc_grad_norm *)call->outputs[0].data = stc_grad_norm_of(settings, &total);
    return STC_OK;
}

const stc_op stc_op_grad_norm = {.name = "verdict", .infer = infer_verdict, .kernel = judge};

uint64_t stc_inf_mask_of(stc_dtype dtype) {
    uint64_t cell = 0;
    // No narrower dtype has so large a number, and makes it infinite.
    stc_tensor_set(&(stc_tensor){STC_SCALAR(dtype), &cell}, 0, 0x1p961);
    return cell;
}

static stc_status screen_losses(const stc_call *call) {
    const uint64_t *inf_mask = call->inputs[0].data, *losses = call->inputs[1].data;
    stc_exact_sum *sum = call->inputs[2].data;
    for (int64_t i = 0, count = stc_type_elements(call->inputs[1].type); i < count; i++)
        sum->not_finite += stc_found_inf(*inf_mask, losses[i]);
    return STC_OK;
}

const stc_op stc_op_found_inf = {
    .name = "screen_losses",
    .kernel = screen_losses,
    .updates = 1U << 2,
};

// The new weight, given the old one and its clipped gradient.
typedef double update_rule(const stc_call *call, int64_t i, double weight, double gradient);

static stc_status update_each(const stc_call *call, update_rule *rule) {
    const stc_segment *segment = call->attributes;
    const stc_grad_norm *grad_norm = call->inputs[STC_UPDATE_GRAD_NORM].data;
    const stc_tensor *weight = &call->inputs[STC_UPDATE_WEIGHT];
    const stc_tensor *gradient = &call->inputs[STC_UPDATE_GRADIENT];
    bool idle = stc_update_is_idle(call);
    for (int64_t i = segment->first; i < segment->first + segment->count; i++) {
        double g = stc_tensor_get(gradient, i) * grad_norm->scale;
        if (!idle)
            stc_tensor_set(weight, i, rule(call, i, stc_tensor_get(weight, i), g));
        stc_tensor_set(gradient, i, 0);
    }
    return STC_OK;
}

static double sgd_rule(const stc_call *call, int64_t i, double weight, double gradient) {
    const stc_update_settings *settings = stc_settings_of(call);
    const stc_tensor *velocity = &call->inputs[STC_UPDATE_STATE];
    double direction = gradient + settings->weight_decay * weight;
    if (stc_call_has(call, STC_UPDATE_STATE)) {
        direction += settings->momentum * stc_tensor_get(velocity, i);
        stc_tensor_set(velocity, i, direction);
    }
    return weight - settings->learning_rate * direction;
}

static double adamw_rule(const stc_call *call, int64_t i, double weight, double gradient) {
    const stc_update_settings *settings = stc_settings_of(call);
    double moments[2] = {gradient, gradient * gradient};
    for (int k = 0; k < 2; k++) {
        const stc_tensor *state = &call->inputs[STC_UPDATE_STATE + k];
        double beta = settings->betas[k];
        moments[k] = beta * stc_tensor_get(state, i) + (1 - beta) * moments[k];
        stc_tensor_set(state, i, moments[k]);
        moments[k] /= settings->corrections[k];
    }
    double direction = moments[0] / (sqrt(moments[1]) + settings->epsilon);
    return weight - settings->learning_rate * (direction + settings->weight_decay * weight);
}

static stc_status sgd(const stc_call *call) {
    return update_each(call, sgd_rule);
}

static stc_status adamw(const stc_call *call) {
    return update_each(call, adamw_rule);
}

const stc_op stc_op_sgd = {
    .name = "sgd",
    .attributes_size = sizeof(stc_segment),
    .kernel = sgd,
    .optional = 1U << STC_UPDATE_STATE,
    .updates = 7U << STC_UPDATE_WEIGHT,
};

const stc_op stc_op_adamw = {
    .name = "adamw",
    .attributes_size = sizeof(stc_segment),
    .kernel = adamw,
    .updates = 15U << STC_UPDATE_WEIGHT,
};
