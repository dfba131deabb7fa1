#include "support/rig.h"

#include "graph/order.h"
#include "graph/sum.h"

#include <stdio.h>
#include <string.h>

static void expect_phase(const stc_graph *graph, const stc_order *order, int phase,
                         const char *ops) {
    char text[256] = "";
    for (int at = order->start[phase]; at < order->start[phase + 1]; at++) {
        size_t used = strlen(text);
        snprintf(text + used, sizeof text - used, "%s%s", used ? " " : "",
                 graph->nodes.items[order->nodes[at]].op->name);
    }
    cr_assert_str_eq(text, ops);
}

Test(order, weight_gradients_run_apart_and_dead_nodes_not_at_all) {
    rig *r = rig_create(STC_F32, 1);
    stc_graph *g = r->graph;
    stc_value x = VARIABLE(r, 2, 3);
    stc_value w = PARAMETER(r, 4, 3);
    stc_sigmoid(g, x);
    stc_value y = stc_relu(g, stc_linear(g, x, w, STC_ABSENT));
    rig_differentiate(r, y);
    stc_accumulate(g, CONSTANT(r, 4, 3), stc_gradient(g, w));

    stc_order order;
    stc_order_options options = {
        .wanted = (stc_value[]){y, stc_gradient(g, x)}, .wanted_count = 2, .split = true};
    EXPECT_OK(stc_graph_order(g, &options, &g->heap, &order));
    expect_phase(g, &order, STC_PHASE_FORWARD, "linear activation");
    expect_phase(g, &order, STC_PHASE_INPUT, "activation_gradient linear");
    expect_phase(g, &order, STC_PHASE_WEIGHT, "linear_gradient accumulate");
    rig_destroy(r);
}

Test(order, a_reader_of_an_updated_input_is_neither_fused_early_nor_recomputed_late) {
    for (int checkpointed = 0; checkpointed < 2; checkpointed++) {
        rig *r = rig_create(STC_F32, 1);
        stc_graph *g = r->graph;
        float state = 10;
        stc_value s = rig_input(r, STC_INPUT_CONSTANT, (stc_tensor){STC_TYPE(STC_F32, 1), &state});
        stc_value w =
            rig_input(r, STC_INPUT_PARAMETER, (stc_tensor){STC_TYPE(STC_F32, 1, 1), (float[]){3}});
        if (checkpointed)
            stc_checkpoint_begin(g);
        stc_value h = stc_linear(g, s, w, STC_ABSENT);
        stc_accumulate(g, s, stc_fill(g, STC_TYPE(STC_F32, 1), 1));
        stc_value y = stc_add(g, h, s);
        if (checkpointed)
            stc_checkpoint_end(g);
        rig_differentiate(r, y);
        if (checkpointed)
            EXPECT_ERROR(stc_graph_status(g), STC_INVALID, "linear cannot be recomputed");
        else
            cr_assert_eq(stc_tensor_get(&rig_run(r, y, (stc_runner_options){0})->output, 0),
                         30 + 11);
        rig_destroy(r);
    }
}

Test(order, an_update_keeps_its_place_among_the_readers_of_its_input) {
    rig *r = rig_create(STC_F64, 1);
    double count = 0;
    stc_value counter = rig_input(r, STC_INPUT_CONSTANT, (stc_tensor){STC_SCALAR(STC_F64), &count});
    stc_value before = stc_scale(r->graph, counter, 10);
    stc_accumulate(r->graph, counter, stc_fill(r->graph, STC_SCALAR(STC_F64), 1));
    stc_value y = stc_add(r->graph, before, counter);
    stc_differentiate(r->graph, NULL, 0);
    for (uint64_t shuffle = 0; shuffle < 20; shuffle++) {
        count = 2;
        const outcome *run =
            rig_run(r, y, (stc_runner_options){.eager = shuffle % 2, .shuffle = shuffle});
        cr_assert_eq(stc_tensor_get(&run->output, 0), 23);
    }
    rig_destroy(r);
}
