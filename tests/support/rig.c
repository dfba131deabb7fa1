#include "support/rig.h"

#include <stdio.h>

rig *rig_create(stc_dtype dtype, int64_t rows) {
    rig *r = lasting(sizeof *r);
    r->dtype = dtype;
    EXPECT_OK(stc_graph_create(&(stc_graph_options){.rows = rows}, &r->graph));
    return r;
}

void rig_destroy(rig *r) {
    stc_graph_destroy(r->graph);
    r->graph = NULL;
}

stc_value rig_input(rig *r, stc_input_kind kind, stc_tensor data) {
    cr_assert(r->count < RIG_INPUTS);
    r->data[r->count] = data;
    r->learns[r->count] = kind != STC_INPUT_CONSTANT;
    return r->inputs[r->count++] = stc_input(r->graph, kind, data.type);
}

void rig_differentiate(rig *r, stc_value output) {
    stc_tensor gradient = random_tensor(stc_value_type(r->graph, output), 999);
    stc_differentiate(r->graph, &(stc_root){output, rig_input(r, STC_INPUT_CONSTANT, gradient)}, 1);
}

stc_runner *rig_runner(const rig *r, stc_value output, stc_runner_options options) {
    options.outputs = &output;
    options.output_count = 1;
    stc_runner *runner = NULL;
    EXPECT_OK(stc_runner_create(r->graph, &options, &runner));
    for (int i = 0; i < r->count; i++)
        EXPECT_OK(stc_runner_bind(runner, r->inputs[i], r->data[i].data));
    return runner;
}

static stc_tensor read_copy(const stc_runner *runner, stc_value value) {
    stc_tensor view;
    EXPECT_OK(stc_runner_read(runner, value, &view));
    return lasting_copy(&view);
}

outcome *rig_run(const rig *r, stc_value output, stc_runner_options options) {
    stc_runner *runner = rig_runner(r, output, options);
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_OK(stc_runner_backward(runner));
    outcome *result = lasting(sizeof *result);
    result->output = read_copy(runner, output);
    for (int i = 0; i < r->count; i++)
        if (stc_gradient(r->graph, r->inputs[i]).id)
            result->gradients[i] = read_copy(runner, stc_gradient(r->graph, r->inputs[i]));
    result->bytes = stc_runner_bytes(runner);
    stc_runner_destroy(runner);
    return result;
}

void expect_same_outcome(const outcome *actual, const outcome *expected, double tolerance,
                         const char *what) {
    expect_close(&actual->output, &expected->output, tolerance, what);
    for (int i = 0; i < RIG_INPUTS; i++) {
        char label[128];
        snprintf(label, sizeof label, "%s: gradient %d", what, i);
        if (!actual->gradients[i].data != !expected->gradients[i].data)
            cr_assert_fail("%s exists in only one of the runs", label);
        if (expected->gradients[i].data)
            expect_close(&actual->gradients[i], &expected->gradients[i], tolerance, label);
    }
}
