#include "ops/update/optimizer.h"

#include <math.h>
#include <string.h>

bool stc_update_is_idle(const stc_call *call) {
    const stc_grad_norm *grad_norm = call->inputs[STC_UPDATE_GRAD_NORM].data;
    return stc_settings_of(call)->idle != 0 || !isfinite(grad_norm->norm);
}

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

static stc_status store_update(const stc_call *call) {
    const stc_store_attributes *stored = call->attributes;
    const stc_tensor *target = &call->inputs[STC_STORE_TARGET];
    int64_t size = stc_dtype_bytes(target->type.dtype);
    if (stored->segment.count && !stc_update_is_idle(call))
        memcpy((char *)target->data + stored->segment.first * size,
               (const char *)call->inputs[STC_STORE_SOURCE].data + stored->from * size,
               (size_t)(stored->segment.count * size));
    return STC_OK;
}

const stc_op stc_op_store_update = {
    .name = "store_update",
    .attributes_size = sizeof(stc_store_attributes),
    .kernel = store_update,
    .updates = 1U << STC_STORE_TARGET,
};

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
