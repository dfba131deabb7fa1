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
