// The CPU's kernels for the ops of a partitioned model.
#include "base/memory.h"
#include "device/cpu/cpu.h"
#include "device/division.h"
#include "graph/rank_context.h"
#include "graph/sum.h"
#include "ops/ops.h"
#include "ops/pieces.h"
#include "ops/sliced_matmul.h"
#include "ops/update/grad_norm.h"
#include "support/grid.h"
#include "support/rig.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};

static void expect_division(division_check *check) {
    for (int i = 0; i < 2 * STC_COUNT(dtypes); i = grid_next(i))
        EXPECT_OK(check(dtypes[i / 2], i == 0, (stc_runner_options){.threads = i % 2 ? 1 : 3}));
}

Test(division, the_parts_of_a_sliced_matmul_have_the_bits_of_the_whole) {
    expect_division(check_divided_matmuls);
}

Test(division, no_token_or_head_depends_on_how_many_others_there_are) {
    expect_division(check_divided_layers);
}

static stc_tensor result_of(rig *r, stc_value y, bool eager) {
    stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = eager});
    stc_tensor view;
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_OK(stc_runner_read(runner, y, &view));
    stc_tensor result = lasting_copy(&view);
    stc_runner_destroy(runner);
    return result;
}

// ---- The sliced matmul ----

static stc_value record_matmul(rig *r, int form) {
    stc_sliced_matmul s = {2, 2, form & 8 ? 4 : 1, 3, form & 1, form & 2, form & 4};
    return STC_APPLY(r->graph, &stc_op_sliced_matmul, &s,
                     s.transposes_a ? CONSTANT(r, 5, 12, 14) : CONSTANT(r, 2, 7, 60),
                     s.transposes_b ? CONSTANT(r, 18, 60) : CONSTANT(r, 60, 18));
}

Test(sliced_matmul, it_matches_the_reference_and_accumulates_as_a_separate_op_would) {
    for (int i = 0; i < 16 * STC_COUNT(dtypes); i++) {
        rig *apart = rig_create(dtypes[i / 16], 1), *fused = rig_create(dtypes[i / 16], 1);
        stc_value y = record_matmul(apart, i);
        stc_tensor c = result_of(apart, y, false), reference = result_of(apart, y, true);
        expect_close(&c, &reference, rounding_of(c.type.dtype), "the matmul");

        stc_tensor total = random_tensor(STC_TYPE(STC_F32, 14, 18), 7), sum = lasting_copy(&total);
        for (int64_t at = 0; at < stc_type_elements(c.type); at++)
            ((float *)sum.data)[at] += (float)stc_tensor_get(&c, at);
        stc_value term = record_matmul(fused, i),
                  input = rig_input(fused, STC_INPUT_CONSTANT, total);
        stc_accumulate(fused->graph, input, term);
        result_of(fused, input, false);
        expect_close(&total, &sum, 0, "the accumulator");
        rig_destroy(apart);
        rig_destroy(fused);
    }
}

// ---- Trees of pieces ----

static double reduced(stc_reduction reduction, int tree, int own, const double pieces[6]) {
    enum { COUNT = 40000 }; // over a strip
    rig *r = rig_create(STC_F32, 1);
    stc_tensor others = lasting_tensor(STC_TYPE(STC_F32, own < 0 ? 6 : 5, COUNT));
    stc_tensor x = lasting_tensor(STC_TYPE(STC_F32, COUNT + 3));
    for (int64_t rank = 0, row = 0; rank < 6; rank++)
        stc_tensor_set(rank == own ? &x : &others, rank == own ? COUNT + 2 : ++row * COUNT - 1,
                       pieces[rank]);
    stc_reduce_attributes attributes = {reduction, own, 3, tree};
    stc_value y = STC_APPLY(r->graph, &stc_op_reduce_pieces, &attributes,
                            rig_input(r, STC_INPUT_CONSTANT, others),
                            own < 0 ? STC_ABSENT : rig_input(r, STC_INPUT_CONSTANT, x));
    stc_tensor result = result_of(r, y, false);
    rig_destroy(r);
    return stc_tensor_get(&result, COUNT - 1);
}

// In f32, 2²⁴ + 1 is 2²⁴, and so each grouping loses other ones.
Test(pieces, each_run_of_ranks_is_a_tree_wherever_the_own_piece_is) {
    const double big = 0x1p24, pieces[] = {big, 1, 1, 1, 1, -big};
    for (int own = -1; own < 6; own += 3) {
        cr_assert_eq(reduced(STC_SUM, 0, own, pieces), 0);
        cr_assert_eq(reduced(STC_SUM, 2, own, pieces), 3);
        cr_assert_eq(reduced(STC_SUM, 3, own, pieces), 4);
        cr_assert_eq(reduced(STC_MEAN, 6, own, pieces), (float)(4.0 / 6));
        cr_assert_eq(reduced(STC_MINIMUM, 6, own, pieces), -big);
        cr_assert_eq(reduced(STC_MAXIMUM, 2, own, pieces), big);
    }
}

// ---- Launches with no graph ----

static stc_status launch_on_cpu(stc_launch *launch, int threads) {
    stc_choice choice = {.prepacked_input = -1};
    cr_assert(stc_cpu_backend.choose(launch, &choice) && stc_cpu_is_vectorized(&choice));
    launch->workspace_bytes = choice.workspace_bytes;
    char *workspace = lasting(choice.workspace_bytes * threads + STC_ALIGNMENT);
    launch->workspace = workspace + -(uintptr_t)workspace % STC_ALIGNMENT;
    stc_device *device = NULL;
    EXPECT_OK(stc_cpu_backend.open(&(stc_device_options){.threads.threads = threads}, &device));
    stc_status status = stc_cpu_backend.launch(device, &choice, launch);
    stc_cpu_backend.close(device);
    return status;
}

Test(sliced_matmul, with_one_inner_slice_its_weight_may_be_prepacked_or_stored_in_16_bits) {
    stc_sliced_matmul slices = {2, 2, 1, 3, .transposes_b = true};
    stc_tensor stored = random_tensor(STC_TYPE(STC_BF16, 22, 12), 1);
    stc_tensor weight = lasting_tensor(STC_TYPE(STC_F32, 22, 12));
    for (int64_t i = 0; i < stc_type_elements(weight.type); i++)
        stc_tensor_set(&weight, i, stc_tensor_get(&stored, i));
    stc_launch plain = {.op = &stc_op_sliced_matmul,
                        .call = {&slices, 2, 1,
                                 .inputs = {random_tensor(STC_TYPE(STC_F32, 10, 12), 2), weight},
                                 .outputs = {lasting_tensor(STC_TYPE(STC_F32, 10, 22))}}};
    stc_choice choice = {.prepacked_input = -1};
    cr_assert(stc_cpu_backend.choose(&plain, &choice));
    cr_assert(choice.prepacked_input == 1 && choice.decodes_weight);
    EXPECT_OK(launch_on_cpu(&plain, 1));

    _Alignas(STC_ALIGNMENT) float prepacked[1024];
    cr_assert_leq(stc_cpu_backend.prepack_bytes(weight.type), (int64_t)sizeof prepacked);
    stc_device *device = NULL;
    EXPECT_OK(stc_cpu_backend.open(&(stc_device_options){0}, &device));
    stc_cpu_backend.prepack(device, &weight, prepacked);
    stc_cpu_backend.close(device);
    for (int decodes = 0; decodes < 2; decodes++) {
        stc_launch other = plain;
        other.call.inputs[1].data = decodes ? stored.data : lasting_tensor(weight.type).data;
        other.call.outputs[0] = lasting_tensor(plain.call.outputs[0].type);
        other.weight_format = decodes ? STC_STORAGE_BF16 : STC_STORAGE_DECLARED;
        other.prepacked = decodes ? NULL : prepacked;
        EXPECT_OK(launch_on_cpu(&other, 1));
        expect_close(&other.call.outputs[0], &plain.call.outputs[0], 0, "the result");
    }
}

static stc_tensor use_table(const stc_op *op, stc_embedding_attributes attributes, int tp,
                            stc_tensor first, stc_tensor indices) {
    stc_rank_context rank = {.coordinates[STC_AXIS_TP] = tp};
    stc_launch launch = {.op = op, .call = {&attributes, 2, 1, {first, indices}, .rank = &rank}};
    EXPECT_OK(op->infer(&launch.call));
    launch.call.outputs[0] = random_tensor(launch.call.outputs[0].type, 9);
    EXPECT_OK(launch_on_cpu(&launch, 1));
    return launch.call.outputs[0];
}

Test(embedding, each_rank_has_its_rows_of_the_whole_table_and_of_its_gradient) {
    enum { ROWS = 4, RANKS = 3, VOCABULARY = 11, WIDTH = 5, COUNT = 50, PADDING = 6 };
    for (int i = 0; i < STC_COUNT(dtypes); i++) {
        stc_tensor table = random_tensor(STC_TYPE(dtypes[i], (int64_t)RANKS * ROWS, WIDTH), 1);
        stc_tensor dy = random_tensor(STC_TYPE(dtypes[i], COUNT, WIDTH), 2);
        stc_tensor indices = random_indices(STC_TYPE(STC_I32, COUNT), VOCABULARY, 3);
        stc_embedding_attributes own = {PADDING, VOCABULARY, STC_TYPE(dtypes[i], ROWS, WIDTH)};
        stc_tensor whole =
            use_table(&stc_op_embedding_gradient,
                      (stc_embedding_attributes){PADDING, 0, table.type}, 0, dy, indices);
        for (int tp = 0; tp < RANKS; tp++) {
            int64_t offset = tp * stc_type_bytes(own.table);
            stc_tensor y = use_table(&stc_op_embedding, own, tp,
                                     (stc_tensor){own.table, (char *)table.data + offset}, indices);
            for (int64_t at = 0; at < stc_type_elements(y.type); at++) {
                int64_t row = ((int32_t *)indices.data)[at / WIDTH];
                double expected = stc_tensor_get(&table, row * WIDTH + at % WIDTH);
                if (stc_tensor_get(&y, at) != (row / ROWS == tp ? expected : 0))
                    cr_assert_fail("rank %d has the wrong element %d", tp, (int)at);
            }
            stc_tensor part = use_table(&stc_op_embedding_gradient, own, tp, dy, indices);
            expect_close(&part, &(stc_tensor){own.table, (char *)whole.data + offset}, 0, "dtable");
        }
    }
}

// ---- The exact sum of squares ----

static stc_exact_sum squares_of(stc_tensor gradient, int64_t first, int threads) {
    stc_update_settings settings = {0};
    stc_exact_sum sum = {0}, expected = {0};
    stc_segment segment = {0, first, gradient.type.shape[0] - first};
    stc_launch launch = {
        .op = &stc_op_add_each_square,
        .call = {&segment, 3, .inputs = {{.data = &settings}, {.data = &sum}, gradient}}};
    EXPECT_OK(launch_on_cpu(&launch, threads));
    settings.idle = 1;
    EXPECT_OK(launch_on_cpu(&launch, threads));
    settings.idle = 0;
    launch.call.inputs[1].data = &expected;
    EXPECT_OK(launch.op->kernel(&launch.call));
    cr_assert(memcmp(&sum, &expected, sizeof sum) == 0);
    return sum;
}

Test(each_square, any_bits_give_the_references_sum_on_any_threads) {
    stc_tensor bits = random_indices(STC_TYPE(STC_U8, 4 * 70001L), 256, 1);
    stc_tensor gradient = {STC_TYPE(STC_F32, 70001), bits.data};
    ((float *)bits.data)[70000] = -INFINITY;
    for (int threads = 1; threads <= 3; threads += 2)
        cr_assert_gt(squares_of(gradient, threads, threads).not_finite, 1);
}

// A sum that kept a term for each element uncarried would overflow at a few billion of them.
Test(each_square, the_largest_significands_overflow_nothing_and_the_limbs_are_carried) {
    const float values[] = {FLT_MAX, 1 - FLT_EPSILON / 2, FLT_TRUE_MIN};
    stc_tensor gradient = lasting_tensor(STC_TYPE(STC_F32, 1 << 19));
    for (int i = 0; i < STC_COUNT(values); i++) {
        for (int64_t at = 0; at < gradient.type.shape[0]; at++)
            ((float *)gradient.data)[at] = values[i];
        stc_exact_sum sum = squares_of(gradient, 0, 1);
        cr_assert_eq(stc_exact_sum_value(&sum), 0x1p19 * values[i] * values[i]);
        for (int limb = 0; limb < STC_EXACT_LIMBS; limb++)
            cr_assert_leq(sum.limbs[limb], UINT32_MAX);
    }
}
