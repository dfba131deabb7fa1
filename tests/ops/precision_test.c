// What the ops promise in bf16 and f16.
#include "device/cpu/cpu.h"
#include "device/cpu/kernels/halves.h"
#include "device/executable.h"
#include "ops/cases.h"

static const stc_dtype narrow_dtypes[] = {STC_BF16, STC_F16};

static void expect_stored_as(stc_dtype dtype, double value, int expected) {
    uint16_t bits = 0;
    stc_tensor_set(&(stc_tensor){STC_SCALAR(dtype), &bits}, 0, value);
    if (bits != expected)
        cr_assert_fail("%a is stored as %#x, not %#x", value, bits, expected);
}

Test(precision, get_and_set_are_right_at_every_pattern_and_on_both_sides_of_every_tie) {
    static ladder rungs;
    for (int d = 0; d < 2; d++) {
        stc_dtype dtype = narrow_dtypes[d];
        uint16_t bits = 0;
        stc_tensor scalar = {STC_SCALAR(dtype), &bits};
        build_ladder(&rungs, dtype == STC_F16);
        for (int i = 0; i < PATTERNS; i++) {
            bits = (uint16_t)i;
            if (!is_same_number(stc_tensor_get(&scalar, 0), value_of(&rungs, i)))
                cr_assert_fail("%#x is read as %a", i, stc_tensor_get(&scalar, 0));
            if (i % NEGATIVE <= rungs.infinity)
                expect_stored_as(dtype, value_of(&rungs, i), i);
            if (i % NEGATIVE >= rungs.infinity)
                continue;
            // These neighbours would become the tie itself if they went by way of f32.
            double tie = tie_after(&rungs, i);
            expect_stored_as(dtype, nextafter(tie, 0), i);
            expect_stored_as(dtype, tie, i + i % 2);
            expect_stored_as(dtype, nextafter(tie, 2 * tie), i + 1);
        }
        expect_stored_as(dtype, 1e300, rungs.infinity);
        expect_stored_as(dtype, -1e-310, NEGATIVE);
        stc_tensor_set(&scalar, 0, NAN);
        cr_assert(isnan(value_of(&rungs, bits)));
    }
}

static stc_tensor in_f64(const stc_tensor *tensor) {
    stc_type type = tensor->type;
    type.dtype = STC_F64;
    stc_tensor wide = lasting_tensor(type);
    for (int64_t i = 0; i < stc_type_elements(type); i++)
        stc_tensor_set(&wide, i, stc_tensor_get(tensor, i));
    return wide;
}

static const outcome *outcome_in_f64(const outcome *run) {
    outcome *wide = lasting(sizeof *wide);
    wide->output = in_f64(&run->output);
    for (int i = 0; i < RIG_INPUTS; i++)
        if (run->gradients[i].data)
            wide->gradients[i] = in_f64(&run->gradients[i]);
    return wide;
}

// The same case in f64, on the very numbers that `narrow` was given.
static const outcome *run_exactly(const rig *narrow, int index, sizes s) {
    const char *name = NULL;
    rig *r = rig_create(STC_F64, s.rows);
    stc_value y = record_op_case(r, index, s, &name);
    rig_differentiate(r, y);
    for (int i = 0; i < r->count; i++)
        if (r->data[i].type.dtype == STC_F64)
            r->data[i] = in_f64(&narrow->data[i]);
    const outcome *run = rig_run(r, y, (stc_runner_options){.eager = true});
    rig_destroy(r);
    return run;
}

Test(precision, every_op_compiled_and_eager_is_within_rounding_of_f64) {
    const sizes all[] = {{1, 1, 1, 1}, {2, 7, 5, 3}, {1, 17, 33, 15}, {1, 67, 9, 70}};
    for (int variant = 0; variant < 2 * STC_COUNT(all); variant++) {
        stc_dtype dtype = narrow_dtypes[variant % 2];
        sizes s = all[variant / 2];
        for (int index = 0; index < op_case_count; index++) {
            const char *name = NULL;
            rig *r = rig_create(dtype, s.rows);
            stc_value y = record_op_case(r, index, s, &name);
            rig_differentiate(r, y);
            const outcome *exact = run_exactly(r, index, s);
            const outcome *eager = rig_run(r, y, (stc_runner_options){.eager = true});
            const outcome *compiled = rig_run(r, y, (stc_runner_options){0});
            // These two round the same numbers, but for f32's error, which may tip a tie.
            expect_same_outcome(compiled, eager, rounding_of(dtype) / 2, name);
            expect_same_outcome(outcome_in_f64(eager), exact, rounding_of(dtype), name);
            expect_same_outcome(outcome_in_f64(compiled), exact, rounding_of(dtype), name);
            rig_destroy(r);
        }
    }
}

Test(precision, elementwise_ops_are_right_across_the_pieces_that_they_widen) {
    for (int variant = 0; variant < 2; variant++) {
        rig *r = rig_create(narrow_dtypes[variant], 3);
        stc_value gate = VARIABLE(r, 3, 1031), up = VARIABLE(r, 3, 1031);
        stc_value y = stc_tanh(r->graph, stc_swiglu(r->graph, gate, up));
        y = stc_add(r->graph, y, VARIABLE(r, 3, 1031));
        rig_differentiate(r, y);
        expect_same_outcome(rig_run(r, y, (stc_runner_options){0}),
                            rig_run(r, y, (stc_runner_options){.eager = true}),
                            rounding_of(r->dtype) / 2, "in pieces");
        rig_destroy(r);
    }
}

Test(precision, threads_change_no_bit_at_sizes_that_they_share) {
    const sizes s = {3, 150, 40, 200};
    for (int index = 0; index < op_case_count; index++) {
        const char *name = NULL;
        rig *r = rig_create(narrow_dtypes[index % 2], s.rows);
        stc_value y = record_op_case(r, index, s, &name);
        rig_differentiate(r, y);
        expect_same_outcome(rig_run(r, y, (stc_runner_options){.threads = 3}),
                            rig_run(r, y, (stc_runner_options){0}), 0, name);
        rig_destroy(r);
    }
}

static int count_reference_steps(stc_dtype dtype, int index, const char **out_name) {
    rig *r = rig_create(dtype, 2);
    stc_value y = record_op_case(r, index, (sizes){2, 7, 5, 3}, out_name);
    rig_differentiate(r, y);
    stc_argument arguments[RIG_INPUTS] = {{y, true, STC_PHASE_FORWARD}};
    stc_compile_options options = {
        .backend = &stc_cpu_backend, .arguments = arguments, .argument_count = 1};
    for (int index = 1; index < r->graph->values.count; index++) {
        stc_value input = stc_value_at(r->graph, index);
        if (stc_info(r->graph, input)->node >= 0)
            continue;
        stc_value gradient = stc_gradient(r->graph, input);
        arguments[options.argument_count++] = (stc_argument){.value = input};
        if (gradient.id)
            arguments[options.argument_count++] = (stc_argument){gradient, true, STC_PHASE_INPUT};
    }
    stc_heap heap = {0};
    stc_executable executable;
    EXPECT_OK(stc_compile(r->graph, &options, &heap, &executable));
    int count = 0;
    for (int step = 0; step < executable.start[STC_PHASE_COUNT]; step++)
        count += !stc_cpu_is_vectorized(&executable.steps[step].choice);
    stc_heap_clear(&heap);
    rig_destroy(r);
    return count;
}

Test(precision, whatever_has_a_vector_kernel_in_f32_has_one_in_16_bits) {
    for (int index = 0; index < op_case_count; index++) {
        const char *name = NULL;
        int expected = count_reference_steps(STC_F32, index, &name);
        for (int d = 0; d < 2; d++)
            cr_assert_eq(count_reference_steps(narrow_dtypes[d], index, &name), expected, "%s",
                         name);
    }
}

static stc_value uniform(rig *r, stc_input_kind kind, stc_type type, double number) {
    stc_tensor tensor = lasting_tensor(type);
    for (int64_t i = 0; i < stc_type_elements(type); i++)
        stc_tensor_set(&tensor, i, number);
    return rig_input(r, kind, tensor);
}

// Differentiates y from a gradient that is `scale` throughout. Then the first elements of y and of
// the first input's gradient must be these, eager and compiled.
static void expect_first(rig *r, stc_value y, double scale, double output, double gradient) {
    stc_value dy = uniform(r, STC_INPUT_CONSTANT, stc_value_type(r->graph, y), scale);
    stc_differentiate(r->graph, &(stc_root){y, dy}, 1);
    for (int eager = 0; eager < 2; eager++) {
        const outcome *run = rig_run(r, y, (stc_runner_options){.eager = eager});
        double first = stc_tensor_get(&run->output, 0);
        double slope = stc_tensor_get(&run->gradients[0], 0);
        cr_assert(first == output && slope == gradient, "%.9g and %.9g", first, slope);
    }
    rig_destroy(r);
}

Test(precision, a_sum_is_f32) {
    rig *r = rig_create(STC_BF16, 1);
    stc_value x = uniform(r, STC_INPUT_VARIABLE, STC_TYPE(STC_BF16, 1001), 1);
    expect_first(r, stc_sum(r->graph, x), 3, 1001, 3);
}

Test(precision, a_factor_that_f16_cannot_hold_still_scales) {
    rig *r = rig_create(STC_F16, 1);
    stc_value x = uniform(r, STC_INPUT_VARIABLE, STC_TYPE(STC_F16, 2, 3), 0x1p-10);
    expect_first(r, stc_scale(r->graph, x, 0x1p20), 0x1p-12, 0x1p10, 0x1p8);
}

Test(precision, a_loss_and_its_scale_may_both_be_too_large_for_f16) {
    rig *r = rig_create(STC_F16, 1);
    stc_value x = uniform(r, STC_INPUT_VARIABLE, STC_TYPE(STC_F16, 4), 300);
    stc_value zeros = uniform(r, STC_INPUT_CONSTANT, STC_TYPE(STC_F16, 4), 0);
    expect_first(r, stc_squared_error(r->graph, x, zeros), 1, 360000, 600);

    r = rig_create(STC_F16, 1);
    stc_value logits = uniform(r, STC_INPUT_VARIABLE, STC_TYPE(STC_F16, 1, 2), 0);
    stc_value loss = stc_cross_entropy(r->graph, logits, stc_range(r->graph, 1));
    expect_first(r, loss, 0x1p16, logf(2), -0x1p15);
}

Test(precision, an_f16_gradient_that_overflows_reaches_the_weights_as_infinity) {
    for (int d = 0; d < 2; d++) {
        stc_dtype dtype = narrow_dtypes[d];
        rig *r = rig_create(dtype, 1);
        stc_graph *g = r->graph;
        stc_value weight = uniform(r, STC_INPUT_PARAMETER, STC_TYPE(STC_F32, 1, 1), 1);
        stc_value x = uniform(r, STC_INPUT_CONSTANT, STC_TYPE(dtype, 1, 1), 0x1p-8);
        stc_value y = stc_relu(g, stc_linear(g, x, stc_cast(g, weight, dtype), STC_ABSENT));
        expect_first(r, stc_sum(g, stc_scale(g, y, 4)), 0x1p15, 0x1p-6,
                     dtype == STC_F16 ? INFINITY : 0x1p9);
    }
}

Test(precision, a_row_that_is_looked_up_often_is_rounded_once) {
    rig *r = rig_create(STC_BF16, 1);
    stc_value table = uniform(r, STC_INPUT_PARAMETER, STC_TYPE(STC_BF16, 2, 3), 5);
    stc_value indices = uniform(r, STC_INPUT_CONSTANT, STC_TYPE(STC_I32, 512), 0);
    expect_first(r, stc_embedding(r->graph, table, indices), 1, 5, 512);
}

Test(precision, a_cast_to_the_same_dtype_is_free_and_one_to_an_integer_is_refused) {
    rig *r = rig_create(STC_BF16, 1);
    stc_value x = VARIABLE(r, 2);
    cr_assert_eq(stc_cast(r->graph, x, STC_BF16).id, x.id);
    stc_cast(r->graph, x, STC_I32);
    EXPECT_ERROR(stc_graph_status(r->graph), STC_INVALID, "the new dtype must be real");
    rig_destroy(r);
}
