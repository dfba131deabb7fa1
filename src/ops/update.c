#include "ops/update.h"

#include "base/integer.h"

#include <math.h>

static stc_status add_squares(const stc_call *call) {
    const stc_tensor *gradient = &call->inputs[1];
    int64_t count = stc_type_elements(gradient->type);
    for (int64_t first = 0; first < count; first += STC_NORM_BLOCK) {
        double squares = 0;
        for (int64_t i = first; i < stc_min(first + STC_NORM_BLOCK, count); i++)
            squares += stc_tensor_get(gradient, i) * stc_tensor_get(gradient, i);
        stc_exact_sum_add(call->inputs[0].data, squares);
    }
    return STC_OK;
}

const stc_op stc_op_add_squares = {
    .name = "add_squares", .kernel = add_squares, .updates = 1U << 0};

static stc_status infer_verdict(stc_call *call) {
    call->outputs[0].type = STC_TYPE(STC_F64, sizeof(stc_update_verdict) / sizeof(double));
    return STC_OK;
}

static stc_status judge(const stc_call *call) {
    const stc_exact_sum *sums = call->inputs[0].data;
    const stc_update_settings *settings = call->inputs[1].data;
    stc_exact_sum total = {0};
    for (int64_t rank = 0; rank < call->inputs[0].type.shape[0]; rank++)
        stc_exact_sum_merge(&total, &sums[rank]);

    stc_update_verdict *verdict = call->outputs[0].data;
    verdict->norm = sqrt(stc_exact_sum_value(&total));
    // PyTorch's clip_grad_norm_ adds the same small number.
    verdict->scale = settings->clip > 0 ? fmin(1, settings->clip / (verdict->norm + 1e-6)) : 1;
    return STC_OK;
}

const stc_op stc_op_verdict = {.name = "verdict", .infer = infer_verdict, .kernel = judge};

// The new weight, given the old one and its clipped gradient.
typedef double update_rule(const stc_call *call, int64_t i, double weight, double gradient,
                           double decay);

static stc_status update_each(const stc_call *call, update_rule *rule) {
    const stc_update_settings *settings = call->inputs[STC_UPDATE_SETTINGS].data;
    const stc_update_verdict *verdict = call->inputs[STC_UPDATE_VERDICT].data;
    const stc_tensor *weight = &call->inputs[STC_UPDATE_WEIGHT];
    const stc_tensor *gradient = &call->inputs[STC_UPDATE_GRADIENT];
    double decay = *(const bool *)call->attributes ? settings->weight_decay : 0;
    for (int64_t i = 0, count = stc_type_elements(weight->type); i < count; i++) {
        double g = stc_tensor_get(gradient, i) * verdict->scale;
        if (isfinite(verdict->norm))
            stc_tensor_set(weight, i, rule(call, i, stc_tensor_get(weight, i), g, decay));
        stc_tensor_set(gradient, i, 0);
    }
    return STC_OK;
}

static double sgd_rule(const stc_call *call, int64_t i, double weight, double gradient,
                       double decay) {
    const stc_update_settings *settings = call->inputs[STC_UPDATE_SETTINGS].data;
    const stc_tensor *velocity = &call->inputs[STC_UPDATE_STATE];
    double direction = gradient + decay * weight;
    if (stc_call_has(call, STC_UPDATE_STATE)) {
        direction += settings->momentum * stc_tensor_get(velocity, i);
        stc_tensor_set(velocity, i, direction);
    }
    return weight - settings->learning_rate * direction;
}

static double adamw_rule(const stc_call *call, int64_t i, double weight, double gradient,
                         double decay) {
    const stc_update_settings *settings = call->inputs[STC_UPDATE_SETTINGS].data;
    double moments[2] = {gradient, gradient * gradient};
    for (int k = 0; k < 2; k++) {
        const stc_tensor *state = &call->inputs[STC_UPDATE_STATE + k];
        double beta = settings->betas[k];
        moments[k] = beta * stc_tensor_get(state, i) + (1 - beta) * moments[k];
        stc_tensor_set(state, i, moments[k]);
        moments[k] /= settings->corrections[k];
    }
    double direction = moments[0] / (sqrt(moments[1]) + settings->epsilon) + decay * weight;
    return weight - settings->learning_rate * direction;
}

static stc_status sgd(const stc_call *call) {
    return update_each(call, sgd_rule);
}

static stc_status adamw(const stc_call *call) {
    return update_each(call, adamw_rule);
}

const stc_op stc_op_sgd = {
    .name = "sgd",
    .attributes_size = sizeof(bool),
    .kernel = sgd,
    .optional = 1U << STC_UPDATE_STATE,
    .updates = 7U << STC_UPDATE_WEIGHT,
};

const stc_op stc_op_adamw = {
    .name = "adamw",
    .attributes_size = sizeof(bool),
    .kernel = adamw,
    .updates = 15U << STC_UPDATE_WEIGHT,
};
