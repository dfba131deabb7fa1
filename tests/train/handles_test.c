// A value or a parameter never stands for one of another graph or model.
#include "support/samples.h"

static stc_value kept;
static int misuse;

static void keep_a_value(net_context *c, stc_tuple *tuple) {
    read_x(c, tuple);
    kept = tuple->values[0];
    tuple->values[0] = stc_tanh(c->graph, kept);
}

// Here the first value is the tuple's, which has the type of the one that was kept.
static void use_the_kept_value(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    if (misuse == 0)
        tuple->values[0] = stc_add(g, tuple->values[0], kept);
    if (misuse == 1)
        tuple->values[0] = kept;
    if (misuse == 2)
        stc_stash(g, "skip", kept);
    if (misuse == 3)
        tuple->values[0] = stc_cast(g, kept, STC_F32);
    if (misuse == 4)
        stc_add_loss(g, "extra", kept, STC_PER_ROW, NULL);
    if (misuse == 5)
        stc_max_pool(g, kept, (stc_window){.size = {1, 1}});
}

Test(handles, a_value_that_was_kept_from_an_earlier_layer_is_an_error_that_points_to_stc_stash) {
    net *n = net_create(STC_F32);
    net_add_layer(n, keep_a_value, 0);
    net_add_layer(n, use_the_kept_value, 0);
    net_add_layer(n, fit_y, 0);
    stc_trainer *trainer = NULL;
    for (misuse = 0; misuse < 6; misuse++)
        EXPECT_ERROR(
            net_try_trainer(n, vector_batch(STC_F32, 2, 1), (stc_trainer_options){0}, &trainer),
            STC_INVALID, "stc_stash");
}

Test(handles, a_graph_and_its_runner_refuse_the_values_of_its_twin) {
    rig *own = rig_create(STC_F32, 1), *twin = rig_create(STC_F32, 1);
    stc_value y = stc_tanh(own->graph, VARIABLE(own, 3));
    stc_value twin_y = stc_tanh(twin->graph, VARIABLE(twin, 3));
    stc_runner *runner = rig_runner(own, y, (stc_runner_options){.eager = true}), *other = NULL;
    stc_tensor tensor;
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_ERROR(stc_runner_read(runner, twin_y, &tensor), STC_INVALID, "another graph");
    EXPECT_ERROR(stc_runner_bind(runner, twin->inputs[0], own->data[0].data), STC_INVALID,
                 "runner's graph");
    EXPECT_ERROR(stc_runner_create(own->graph,
                                   &(stc_runner_options){.outputs = &twin_y, .output_count = 1},
                                   &other),
                 STC_INVALID, "not a value of the graph");
    stc_runner_destroy(runner);
    stc_differentiate(own->graph, &(stc_root){.value = twin_y}, 1);
    EXPECT_ERROR(stc_graph_status(own->graph), STC_INVALID, "another graph");
    rig_destroy(own);
    rig_destroy(twin);
}

typedef struct declared {
    stc_model *model;
    stc_parameter weight;
} declared;

static void fit(stc_graph *g, const void *weight, stc_tuple *tuple) {
    (void)tuple;
    stc_value y =
        stc_multiply(g, stc_batch_input(g, "x"), stc_use(g, *(const stc_parameter *)weight));
    stc_add_loss(g, "fit", stc_squared_error(g, y, stc_batch_input(g, "y")), STC_PER_ROW, NULL);
}

static declared declare(const char *name, double mean) {
    declared d;
    EXPECT_OK(stc_model_create(&d.model));
    d.weight = stc_model_add_parameter(d.model, STC_TYPE(STC_F32, WIDTH),
                                       (stc_parameter_options){.mean = mean}, "%s", name);
    return d;
}

static stc_status try_trainer(stc_model *model, stc_parameter weight, stc_trainer **out_trainer) {
    stc_model_add_layer(model, fit, &weight, sizeof weight, "fit");
    return stc_trainer_create(model, vector_batch(STC_F32, 2, 1), NULL, out_trainer);
}

Test(handles, a_layer_that_uses_another_models_parameter_is_an_error_that_names_both_models) {
    declared first = declare("w", 1), second = declare("w", 2);
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(
        try_trainer(second.model, first.weight, &trainer), STC_INVALID,
        "parameter 'w' belongs to another model: to model 1 of this process, and this is model 2");
    EXPECT_ERROR(try_trainer(first.model, second.weight, &trainer), STC_INVALID,
                 "to model 2 of this process, and this is model 1");
    stc_model_destroy(first.model);
    stc_model_destroy(second.model);
}

Test(handles, so_is_reading_writing_or_freezing_it) {
    declared models[] = {declare("teacher", 1), declare("student", 2)};
    for (int own = 0; own < 2; own++) {
        stc_trainer *trainer = NULL;
        EXPECT_OK(try_trainer(models[own].model, models[own].weight, &trainer));
        stc_parameter foreign = models[!own].weight;
        float weight = 0;
        EXPECT_ERROR(stc_trainer_read_weights(trainer, foreign, 0, 1, &weight), STC_INVALID,
                     "another model");
        EXPECT_ERROR(stc_trainer_write(trainer, STC_WEIGHTS, foreign, 0, 1, &weight), STC_INVALID,
                     "another model");
        EXPECT_ERROR(stc_trainer_freeze(trainer, foreign, true), STC_INVALID, "another model");
        EXPECT_OK(stc_trainer_read_weights(trainer, models[own].weight, 0, 1, &weight));
        cr_assert_eq(weight, 1 + own);
        stc_trainer_destroy(trainer);
        stc_model_freeze(models[own].model, foreign);
        EXPECT_ERROR(stc_model_status(models[own].model), STC_INVALID, "another model");
    }
    stc_model_destroy(models[0].model);
    stc_model_destroy(models[1].model);
}

Test(handles, a_model_on_its_own_has_ids_from_1_and_any_model_can_be_walked_by_number) {
    stc_model_destroy(declare("earlier", 0).model);
    declared first = declare("w", 1), second = declare("v", 2);
    cr_assert_eq(first.weight.id, 1);
    cr_assert_eq(stc_parameter_number(second.weight), 1);
    cr_assert_eq(stc_model_find_parameter(second.model, "v").id, second.weight.id);
    cr_assert_str_eq(stc_model_parameter(second.model, (stc_parameter){1})->name, "v");
    cr_assert_null(stc_model_parameter(first.model, second.weight));
    stc_model_destroy(first.model);
    stc_model_destroy(second.model);
}
