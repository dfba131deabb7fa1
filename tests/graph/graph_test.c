#include "support/rig.h"

#include <math.h>

Test(graph, the_first_error_names_the_graph_the_op_and_the_shapes) {
    stc_graph *g = NULL;
    EXPECT_OK(stc_graph_create(&(stc_graph_options){.name = "mlp"}, &g));
    stc_value x = stc_input(g, STC_INPUT_VARIABLE, STC_TYPE(STC_F32, 4, 8));
    stc_value w = stc_input(g, STC_INPUT_PARAMETER, STC_TYPE(STC_F32, 2, 7));
    stc_value y = stc_gelu(g, stc_linear(g, x, w, STC_ABSENT));
    stc_differentiate(g, &(stc_root){.value = stc_add(g, y, w)}, 1);
    cr_assert_eq(y.id, 0);
    const char *message = "graph 'mlp': linear(f32[4, 8], f32[2, 7], absent): x has 8 channels";
    EXPECT_ERROR(stc_graph_status(g), STC_INVALID, message);
    stc_runner *runner = NULL;
    EXPECT_ERROR(stc_runner_create(g, NULL, &runner), STC_INVALID, message);
    stc_graph_destroy(g);
}

Test(graph, a_type_whose_size_overflows_is_refused) {
    rig *r = rig_create(STC_F32, 1);
    stc_input(r->graph, STC_INPUT_CONSTANT, STC_TYPE(STC_F32, INT64_MAX, 0, INT64_MAX));
    EXPECT_ERROR(stc_graph_status(r->graph), STC_INVALID, "cannot have the type");
    rig_destroy(r);
}

static stc_status cube(const stc_call *call) {
    for (int64_t i = 0; i < stc_type_elements(call->inputs[0].type); i++)
        stc_tensor_set(&call->outputs[0], i, pow(stc_tensor_get(&call->inputs[0], i), 3));
    return STC_OK;
}

static void differentiate_cube(stc_graph *g, stc_backward *backward) {
    stc_value slope = stc_scale(g, stc_multiply(g, backward->inputs[0], backward->inputs[0]), 3);
    backward->input_gradients[0] = stc_multiply(g, backward->output_gradients[0], slope);
}

Test(graph, an_op_of_the_users_runs_and_is_differentiated_like_any_other) {
    static const stc_op cube_op = {.name = "cube", .gradient = differentiate_cube, .kernel = cube};
    rig *r = rig_create(STC_F32, 1);
    stc_value x =
        rig_input(r, STC_INPUT_VARIABLE, (stc_tensor){STC_TYPE(STC_F32, 2), (float[]){2, -1}});
    stc_value y = stc_sum(r->graph, STC_APPLY(r->graph, &cube_op, NULL, x));
    stc_differentiate(r->graph, &(stc_root){.value = y}, 1);
    for (int eager = 0; eager < 2; eager++) {
        const outcome *run = rig_run(r, y, (stc_runner_options){.eager = eager});
        cr_assert_eq(stc_tensor_get(&run->output, 0), 7);
        expect_close(&run->gradients[0], &(stc_tensor){STC_TYPE(STC_F32, 2), (float[]){12, 3}}, 0,
                     "dx");
    }
    rig_destroy(r);
}

static void give_a_scalar(stc_graph *g, stc_backward *backward) {
    backward->input_gradients[0] = stc_sum(g, backward->output_gradients[0]);
}

Test(graph, a_missing_or_misshapen_gradient_rule_is_an_error) {
    static const stc_op ops[] = {{.name = "opaque", .kernel = cube},
                                 {.name = "sloppy", .gradient = give_a_scalar, .kernel = cube}};
    const char *messages[] = {"a gradient reaches opaque, which has no gradient rule",
                              "sloppy gave a gradient of f32[] for a value of f32[3]"};
    for (int i = 0; i < STC_COUNT(ops); i++) {
        rig *r = rig_create(STC_F32, 1);
        rig_differentiate(r, STC_APPLY(r->graph, &ops[i], NULL, VARIABLE(r, 3)));
        EXPECT_ERROR(stc_graph_status(r->graph), STC_INVALID, messages[i]);
        rig_destroy(r);
    }
}

Test(graph, no_gradient_flows_through_detach_or_to_a_constant) {
    rig *r = rig_create(STC_F64, 1);
    stc_value a = VARIABLE(r, 3);
    stc_value b = VARIABLE(r, 3);
    stc_value c = CONSTANT(r, 3);
    rig_differentiate(r, stc_multiply(r->graph, stc_add(r->graph, a, c), stc_detach(r->graph, b)));
    EXPECT_OK(stc_graph_status(r->graph));
    cr_assert(stc_gradient(r->graph, a).id && !stc_gradient(r->graph, b).id &&
              !stc_gradient(r->graph, c).id);
    rig_destroy(r);
}

Test(graph, an_eager_run_names_the_first_value_that_is_not_finite) {
    rig *r = rig_create(STC_F32, 1);
    stc_value x =
        rig_input(r, STC_INPUT_VARIABLE, (stc_tensor){STC_TYPE(STC_F32, 2), (float[]){1, 1e30F}});
    stc_value h = stc_relu(r->graph, x);
    stc_value y = stc_tanh(r->graph, stc_multiply(r->graph, h, h));
    stc_runner *runner =
        rig_runner(r, y, (stc_runner_options){.eager = true, .check_finite = true});
    EXPECT_ERROR(stc_runner_forward(runner), STC_NOT_FINITE,
                 "forward node 1, multiply(f32[2], f32[2]): element 1 of output 0 is inf");
    stc_runner_destroy(runner);
    rig_destroy(r);
}
