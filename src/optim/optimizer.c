#include "optim/optimizer.h"

#include "base/status.h"

#include <math.h>

stc_optimizer stc_sgd(double learning_rate) {
    return (stc_optimizer){.kind = STC_SGD, .learning_rate = learning_rate, .chosen = true};
}

stc_optimizer stc_adamw(double learning_rate) {
    return (stc_optimizer){
        .kind = STC_ADAMW,
        .learning_rate = learning_rate,
        .betas = {0.9, 0.999},
        .epsilon = 1e-8,
        .chosen = true,
    };
}

stc_status stc_optimizer_check(const stc_optimizer *optimizer) {
    STC_REQUIRE(optimizer->kind == STC_SGD || optimizer->kind == STC_ADAMW,
                "the optimizer is of no known kind; start from stc_sgd or stc_adamw");
    const struct {
        const char *name;
        double value;
        double limit;
    } fields[] = {
        {"learning rate", optimizer->learning_rate, INFINITY},
        {"weight decay", optimizer->weight_decay, INFINITY},
        {"clip", optimizer->clip, INFINITY},
        {"momentum", optimizer->momentum, INFINITY},
        {"first beta", optimizer->betas[0], 1},
        {"second beta", optimizer->betas[1], 1},
        {"epsilon", optimizer->epsilon, INFINITY},
    };
    for (int i = 0; i < STC_COUNT(fields); i++)
        STC_REQUIRE(fields[i].value >= 0 && fields[i].value < fields[i].limit,
                    "the optimizer's %s is %g; it must be at least 0 and %s", fields[i].name,
                    fields[i].value, isinf(fields[i].limit) ? "finite" : "below 1");
    // Otherwise a weight whose gradient has always been zero would become 0 / 0.
    STC_REQUIRE(optimizer->kind != STC_ADAMW || (float)optimizer->epsilon > 0,
                "AdamW's epsilon is %g; it must be above 0 in f32", optimizer->epsilon);
    return STC_OK;
}

bool stc_optimizer_is_missing(const stc_optimizer *optimizer) {
    return !optimizer->chosen && optimizer->kind == STC_SGD && optimizer->learning_rate == 0;
}

int stc_optimizer_states(const stc_optimizer *optimizer) {
    return optimizer->kind == STC_ADAMW ? 2 : optimizer->momentum != 0;
}

stc_update_settings stc_optimizer_settings(const stc_optimizer *optimizer,
                                           stc_optimizer_group group, int64_t update) {
    const double *betas = optimizer->betas;
    return (stc_update_settings){
        .learning_rate = optimizer->learning_rate * group.rate_factor,
        .weight_decay = group.weight_decay,
        .clip = optimizer->clip,
        .momentum = optimizer->momentum,
        .betas = {betas[0], betas[1]},
        .epsilon = optimizer->epsilon,
        .corrections = {1 - pow(betas[0], (double)update), 1 - pow(betas[1], (double)update)},
    };
}

void stc_optimizer_record(stc_graph *graph, const stc_optimizer *optimizer, stc_segment segment,
                          const stc_value *inputs) {
    stc_apply(graph, optimizer->kind == STC_ADAMW ? &stc_op_adamw : &stc_op_sgd, &segment, inputs,
              STC_UPDATE_STATE + stc_optimizer_states(optimizer), NULL);
}
