#include "support/rig.h"

Test(runner, a_graph_with_no_ops_compiles_and_runs) {
    stc_graph *graph = NULL;
    stc_runner *runner = NULL;
    EXPECT_OK(stc_graph_create(NULL, &graph));
    EXPECT_OK(stc_runner_create(graph, NULL, &runner));
    EXPECT_OK(stc_runner_forward(runner));
    cr_assert_eq(stc_runner_bytes(runner), 0);
    stc_runner_destroy(runner);
    stc_graph_destroy(graph);
}

Test(runner, an_op_with_no_kernel_is_refused_before_anything_runs) {
    static const stc_op hollow = {.name = "hollow"};
    rig *r = rig_create(STC_F32, 1);
    stc_value y = STC_APPLY(r->graph, &hollow, NULL, VARIABLE(r, 2));
    stc_runner *runner = NULL;
    stc_runner_options options = {.outputs = &y, .output_count = 1};
    EXPECT_ERROR(stc_runner_create(r->graph, &options, &runner), STC_INVALID,
                 "the CPU has no kernel for hollow(f32[2])");
    options.eager = true;
    EXPECT_ERROR(stc_runner_create(r->graph, &options, &runner), STC_INVALID,
                 "hollow has no reference kernel");
    rig_destroy(r);
}

Test(runner, calls_out_of_turn_are_refused) {
    rig *r = rig_create(STC_F32, 1);
    stc_value x = VARIABLE(r, 2);
    stc_value hidden = stc_tanh(r->graph, x);
    stc_value y = stc_tanh(r->graph, hidden);
    rig_differentiate(r, y);
    stc_runner *runner = rig_runner(r, y, (stc_runner_options){0});
    stc_tensor view;
    EXPECT_ERROR(stc_runner_backward(runner), STC_INVALID, "needs a forward");
    EXPECT_ERROR(stc_runner_bind(runner, y, &view), STC_INVALID, "only a value from stc_input");
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_ERROR(stc_runner_read(runner, hidden, &view), STC_INVALID,
                 "list it in the runner's outputs");
    EXPECT_ERROR(stc_runner_read(runner, stc_gradient(r->graph, x), &view), STC_INVALID,
                 "not been computed");
    EXPECT_OK(stc_runner_bind(runner, x, NULL));
    EXPECT_ERROR(stc_runner_forward(runner), STC_INVALID, "input 0, of f32[2], has no memory");
    stc_runner_destroy(runner);
    rig_destroy(r);
}
