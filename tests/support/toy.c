#include "support/toy.h"

typedef struct dense {
    stc_parameter weight, bias;
    bool last;
} dense;

static void forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const dense *d = data;
    stc_value x = tuple->count ? stc_dropout(g, tuple->values[0], 0.1) : stc_batch_input(g, "x");
    stc_value y = stc_tanh(g, stc_linear(g, x, stc_use(g, d->weight), stc_use(g, d->bias)));
    *tuple = (stc_tuple){1, {y}};
    if (d->last)
        stc_add_loss(g, "fit", stc_squared_error(g, y, stc_batch_input(g, "x")), STC_PER_ROW, NULL);
}

stc_status toy_model(int layers, stc_model **out_model) {
    STC_TRY(stc_model_create(out_model));
    stc_model *model = *out_model;
    stc_parameter_options fresh = {.deviation = 0.5};
    stc_type matrix = STC_TYPE(STC_F32, TOY_WIDTH, TOY_WIDTH);
    stc_parameter shared = stc_model_add_parameter(model, matrix, fresh, "shared");
    for (int i = 0; i < layers; i++) {
        dense d = {.weight = shared, .last = i == layers - 1};
        if (i > 0 && !d.last)
            d.weight = stc_model_add_parameter(model, matrix, fresh, "weight%d", i);
        d.bias = stc_model_add_parameter(model, STC_TYPE(STC_F32, TOY_WIDTH), fresh, "bias%d", i);
        stc_model_add_layer(model, forward, &d, sizeof d, "dense%d", i);
    }
    return stc_model_status(model);
}

stc_batch toy_batch(int rows) {
    static const float x[TOY_ROWS][TOY_WIDTH] = {
        {0.5F, -1, 0.25F, 0}, {1, 0.75F, -0.5F, -0.25F}, {0, 0.5F, 1, -1}, {-0.75F, 0, 0.5F, 1}};
    static _Thread_local stc_batch_tensor tensors[TOY_ROWS + 1];
    tensors[rows] = (stc_batch_tensor){"x", STC_TYPE(STC_F32, rows, TOY_WIDTH), x, 0};
    return (stc_batch){&tensors[rows], 1};
}
