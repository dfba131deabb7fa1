// Matmuls through cuBLASLt against the reference: the layouts, the padding and the chunks.
#include "device/cuda/launcher.h"

#include "device/cuda/standin/standin.h"
#include "device/meta.h"
#include "ops/batched_matmul.h"
#include "ops/ops.h"
#include "ops/sliced_matmul.h"

extern const stc_cuda_binding matmuls_in_chunks[];

typedef struct sizes {
    int64_t rows, in, out;
} sizes;

typedef enum form {
    OUT_IN,
    IN_OUT,
    BIASED,
    RESIDUAL,
    ADDED,
    GRADIENT,
    GRADIENT_IN_F32,
    FORMS
} form;

static stc_launch matmul_of(sizes s, stc_dtype dtype, form f) {
    static const stc_weight_layout layouts[] = {STC_OUT_IN, STC_IN_OUT};
    stc_type weight = f == IN_OUT ? STC_TYPE(dtype, s.in, s.out) : STC_TYPE(dtype, s.out, s.in);
    stc_tensor inputs[] = {
        random_tensor(STC_TYPE(dtype, s.rows, s.in), 1),
        random_tensor(f >= GRADIENT ? STC_TYPE(dtype, s.rows, s.out) : weight, 2),
        random_tensor(STC_TYPE(dtype, s.out), 3), random_tensor(STC_TYPE(dtype, s.rows, s.out), 5)};
    if (f >= GRADIENT)
        return launch_of(&stc_op_linear_gradient, NULL, inputs, 2);
    if (f == RESIDUAL)
        return launch_of(&stc_op_linear_add, &layouts[0], inputs, 4);
    inputs[2].type.axes = f == BIASED;
    return launch_of(&stc_op_linear, &layouts[f == IN_OUT], inputs, 3);
}

// Gives the number of cuBLASLt's matmuls that it took.
static int64_t expect_reference(sizes s, stc_dtype dtype, form f,
                                const stc_cuda_binding *bindings) {
    stc_launch launch = matmul_of(s, dtype, f);
    stc_tensor *output = &launch.call.outputs[0];
    if (f == GRADIENT_IN_F32)
        output->type.dtype = stc_dtype_widened(dtype);
    stc_tensor expected = run_reference(launch).call.outputs[0];
    *output = random_tensor(output->type, 4);
    if (f == ADDED || f == GRADIENT_IN_F32) {
        launch.fusion = STC_FUSE_ACCUMULATE;
        for (int64_t i = 0; i < stc_type_elements(output->type); i++)
            stc_tensor_set(&expected, i, stc_tensor_get(&expected, i) + stc_tensor_get(output, i));
    }
    int64_t before = standin_count().matmuls;
    stc_device *device = open_gpu(0);
    stc_tensor actual = run_on_gpu(device, launch, bindings).call.outputs[0];
    close_gpu(device);
    expect_close(&actual, &expected, rounding_of(actual.type.dtype), "the matmul");
    return standin_count().matmuls - before;
}

Test(cuda_matmul, every_form_matches_the_reference_in_every_dtype) {
    const stc_dtype dtypes[] = {STC_F32, STC_F64, STC_BF16, STC_F16};
    const sizes all[] = {{8, 16, 24}, {5, 7, 3}, {1, 1, 1}};
    for (int d = 0; d < STC_COUNT(dtypes); d++)
        for (int i = 0; i < STC_COUNT(all); i++)
            for (form f = 0; f < FORMS; f++)
                cr_assert_eq(expect_reference(all[i], dtypes[d], f, NULL), 1);
}

Test(cuda_matmul, a_batch_with_no_rows_has_a_gradient_of_zeros) {
    for (form f = 0; f < FORMS; f++)
        cr_assert_eq(expect_reference((sizes){0, 4, 6}, STC_BF16, f, NULL), 0);
}

Test(cuda_matmul, odd_widths_are_padded_so_that_every_row_is_aligned) {
    const sizes all[] = {{33, 40, 35}, {33, 35, 40}, {32, 33, 35}};
    for (int i = 0; i < STC_COUNT(all); i++)
        for (form f = 0; f < FORMS; f++)
            expect_reference(all[i], STC_BF16, f, NULL);
    cr_assert_eq(standin_count().unaligned_matmuls, 0);
    expect_reference((sizes){5, 7, 3}, STC_BF16, OUT_IN, NULL);
    cr_assert_eq(standin_count().unaligned_matmuls, 1);
}

Test(cuda_matmul, so_is_a_low_rank_beside_an_aligned_width) {
    const sizes all[] = {{33, 40, 3}, {33, 12, 40}};
    for (int i = 0; i < STC_COUNT(all); i++)
        for (form f = 0; f < FORMS; f++)
            expect_reference(all[i], STC_BF16, f, NULL);
    cr_assert_eq(standin_count().unaligned_matmuls, 0);
    expect_reference((sizes){33, 8, 35}, STC_BF16, OUT_IN, NULL);
    expect_reference((sizes){5, 40, 3}, STC_BF16, OUT_IN, NULL);
    cr_assert_eq(standin_count().unaligned_matmuls, 2);
}

Test(cuda_matmul, a_long_padded_batch_runs_in_chunks_unless_it_would_add_in_16_bits) {
    for (form f = 0; f < FORMS; f++)
        cr_assert_eq(expect_reference((sizes){530, 32, 33}, STC_BF16, f, matmuls_in_chunks),
                     f == GRADIENT ? 1 : 2);
}

Test(cuda_matmul, a_bias_is_added_where_the_heuristic_offers_no_epilogue) {
    standin_reset((standin_options){.no_epilogues = true});
    for (form f = BIASED; f <= RESIDUAL; f++) {
        expect_reference((sizes){5, 7, 3}, STC_F32, f, NULL);
        expect_reference((sizes){33, 40, 35}, STC_F16, f, NULL);
    }
}

// The stand-in's bits do not depend on the shape, as a GPU's do. So this looks at the calls.
Test(cuda_matmul, a_sliced_matmul_makes_the_same_aligned_calls_at_every_degree) {
    for (int form = 0; form < 4; form++) {
        int64_t multiply_adds = 0;
        for (int degree = 1; degree <= 4; degree *= 2) {
            int own = 4 / degree;
            stc_sliced_matmul s = {own, 2, own, 3, form & 1, form & 2, degree > 1};
            int64_t m = 5L * own, n = 14, k = 9L * own;
            stc_tensor inputs[] = {
                random_tensor(form & 1 ? STC_TYPE(STC_BF16, k, m) : STC_TYPE(STC_BF16, m, k), 1),
                random_tensor(form & 2 ? STC_TYPE(STC_BF16, n, k) : STC_TYPE(STC_BF16, k, n), 2)};
            standin_counts before = standin_count();
            stc_device *device = open_gpu(0);
            run_on_gpu(device, launch_of(&stc_op_sliced_matmul, &s, inputs, 2), NULL);
            close_gpu(device);
            int64_t calls = standin_count().matmuls - before.matmuls;
            cr_assert_eq(calls, 2L * own * own);
            int64_t each = (standin_count().multiply_adds - before.multiply_adds) / calls;
            cr_assert(degree == 1 || each == multiply_adds);
            multiply_adds = each;
        }
    }
    cr_assert_eq(standin_count().unaligned_matmuls, 0);
}

// Gives the number of cuBLASLt's calls that it took, which the plan must have foreseen.
static int64_t expect_batches(stc_type a, stc_type b, stc_type y) {
    stc_batched_matmul_attributes how = {.result = y};
    stc_tensor inputs[] = {random_tensor(a, 1), random_tensor(b, 2)};
    stc_launch launch = launch_of(&stc_op_batched_matmul, &how, inputs, 2);
    stc_tensor expected = run_reference(launch).call.outputs[0];
    int64_t before = standin_count().matmuls;
    stc_device *device = open_gpu(0);
    stc_tensor actual = run_on_gpu(device, launch, NULL).call.outputs[0];
    stc_choice real, foreseen;
    cr_assert(device->backend->choose(&launch, &real) &&
              stc_meta_backend.choose(&launch, &foreseen));
    close_gpu(device);
    expect_close(&actual, &expected, rounding_of(y.dtype), "the matmuls");
    cr_assert_eq(foreseen.shared_bytes, real.shared_bytes);
    cr_assert_eq(foreseen.further_launches, real.further_launches);
    cr_assert_eq(standin_count().matmuls - before, 1 + real.further_launches);
    return 1 + real.further_launches;
}

#define BF16(...) STC_TYPE(STC_BF16, __VA_ARGS__)

Test(cuda_matmul, a_batch_is_one_call_for_each_run_of_matrices_at_one_stride) {
    cr_assert_eq(expect_batches(BF16(2, 5, 3, 4), BF16(2, 5, 4, 7), BF16(2, 5, 3, 7)), 1);
    cr_assert_eq(expect_batches(BF16(2, 5, 3, 4), BF16(1, 4, 7), BF16(2, 5, 3, 7)), 1);
    cr_assert_eq(expect_batches(BF16(2, 5, 3, 4), BF16(5, 4, 7), BF16(2, 5, 3, 7)), 2);
    cr_assert_eq(expect_batches(BF16(5, 2, 3, 4), BF16(2, 4, 7), BF16(5, 2, 3, 7)), 2);
    cr_assert_eq(expect_batches(BF16(3, 5, 3, 4), BF16(3, 5, 4, 7), BF16(5, 3, 7)), 3);
    cr_assert_eq(expect_batches(BF16(65537, 1, 2), BF16(65537, 2, 1), BF16(65537, 1, 1)), 2);
}
