#include "fuzz/small_run.h"

enum { WIDTH = 2, MOST_ROWS = 4 };

static void first_layer(stc_graph *graph, const void *weight, stc_tuple *tuple) {
    stc_value w = stc_use(graph, *(const stc_parameter *)weight);
    *tuple = (stc_tuple){1, {stc_linear(graph, stc_batch_input(graph, "x"), w, STC_ABSENT)}};
}

static void last_layer(stc_graph *graph, const void *weight, stc_tuple *tuple) {
    stc_value w = stc_use(graph, *(const stc_parameter *)weight);
    tuple->values[0] = stc_linear(graph, tuple->values[0], w, STC_ABSENT);
    stc_add_loss(graph, "y",
                 stc_cross_entropy(graph, tuple->values[0], stc_batch_input(graph, "y")),
                 STC_PER_ROW, NULL);
}

// It lasts as long as the process.
static stc_model *small_model(void) {
    static stc_model *model;
    if (model)
        return model;
    REQUIRE_OK(stc_model_create(&model));
    stc_model_add_scalar(model, "gain", 0.5);
    stc_parameter_options quantized = {.deviation = 1, .frozen = true, .storage = STC_STORAGE_NF4};
    stc_model_add_parameter(model, STC_TYPE(STC_F32, 100), quantized, "base");
    for (int index = 0; index < 2; index++) {
        stc_parameter_options options = {.deviation = 1, .placement = {STC_AXIS_TP, .axis = index}};
        stc_parameter weight =
            stc_model_add_parameter(model, STC_TYPE(STC_F32, WIDTH, WIDTH), options, "w%d", index);
        stc_model_add_layer(model, index ? last_layer : first_layer, &weight, sizeof weight,
                            "layer%d", index);
    }
    return model;
}

stc_batch small_batch(int64_t rows) {
    static const float x[MOST_ROWS][WIDTH] = {{1, 2}, {-1, 0.5F}, {0, 1}, {2, -2}};
    static const int32_t y[MOST_ROWS] = {0, 1, 1, 0};
    static stc_batch_tensor tensors[2];
    tensors[0] = (stc_batch_tensor){"x", STC_TYPE(STC_F32, rows, WIDTH), x, 0};
    tensors[1] = (stc_batch_tensor){"y", STC_TYPE(STC_I32, rows), y, 0};
    return (stc_batch){tensors, STC_COUNT(tensors)};
}

stc_status create_small_trainer(stc_trainer_options options, int64_t rows,
                                stc_trainer **out_trainer) {
    if (!options.optimizer.chosen)
        options.optimizer = stc_adamw(0.01);
    options.threads = 1;
    return stc_trainer_create(small_model(), small_batch(rows), &options, out_trainer);
}
