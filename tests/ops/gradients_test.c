#include "ops/cases.h"

// The output, weighed by the gradient that backward started from.
static double weighed_output(const rig *r, stc_runner *runner, stc_value output) {
    stc_tensor y;
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_OK(stc_runner_read(runner, output, &y));
    double sum = 0;
    for (int64_t i = 0; i < stc_type_elements(y.type); i++)
        sum += stc_tensor_get(&y, i) * stc_tensor_get(&r->data[r->count - 1], i);
    return sum;
}

static stc_tensor central_differences(const rig *r, stc_runner *runner, stc_value output,
                                      int input) {
    const double step = 1e-5;
    stc_tensor slopes = lasting_tensor(r->data[input].type);
    double *x = r->data[input].data;
    for (int64_t i = 0; i < stc_type_elements(slopes.type); i++) {
        double kept = x[i];
        x[i] = kept + step;
        double above = weighed_output(r, runner, output);
        x[i] = kept - step;
        stc_tensor_set(&slopes, i, (above - weighed_output(r, runner, output)) / (2 * step));
        x[i] = kept;
    }
    return slopes;
}

// The differences are off by about step² from truncation, and 1e-16 / step from rounding.
Test(gradients, every_rule_agrees_with_finite_differences_in_f64) {
    const sizes s = {2, 3, 3, 4};
    for (int index = 0; index < op_case_count; index++) {
        const char *name = NULL;
        rig *r = rig_create(STC_F64, s.rows);
        stc_value y = record_op_case(r, index, s, &name);
        rig_differentiate(r, y);
        const outcome *run = rig_run(r, y, (stc_runner_options){.eager = true});
        stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = true});
        int checked = 0;
        for (int i = 0; i < r->count; i++) {
            if (!r->learns[i])
                continue;
            cr_assert_not_null(run->gradients[i].data, "%s gives input %d no gradient", name, i);
            stc_tensor slopes = central_differences(r, runner, y, i);
            expect_close(&run->gradients[i], &slopes, 1e-8, name);
            checked++;
        }
        cr_assert_gt(checked, 0);
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}

Test(kernels, every_compiled_op_agrees_with_its_reference_at_awkward_sizes) {
    const sizes all[] = {
        {1, 1, 1, 1}, {2, 7, 5, 3}, {1, 17, 33, 15}, {3, 13, 16, 49}, {1, 67, 9, 130}};
    for (int size = 0; size < STC_COUNT(all); size++) {
        for (int index = 0; index < op_case_count; index++) {
            const char *name = NULL;
            rig *r = rig_create(STC_F32, all[size].rows);
            stc_value y = record_op_case(r, index, all[size], &name);
            rig_differentiate(r, y);
            const outcome *compiled = rig_run(r, y, (stc_runner_options){0});
            expect_same_outcome(compiled, rig_run(r, y, (stc_runner_options){.eager = true}),
                                rounding_of(STC_F32), name);
            expect_same_outcome(rig_run(r, y, (stc_runner_options){.threads = 3}), compiled, 0,
                                name);
            rig_destroy(r);
        }
    }
}
