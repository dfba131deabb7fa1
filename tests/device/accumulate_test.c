// Accumulators that take 16-bit terms, and the kernels that the CPU chooses for 16-bit ops.
#include "device/cpu/cpu.h"
#include "graph/sum.h"
#include "ops/ops.h"
#include "ops/pieces.h"
#include "support/rig.h"

#include <math.h>

// Each records a bf16 term whose last element comes to `count`.
typedef stc_value term(stc_graph *g, int64_t count);

static stc_value ones(stc_graph *g, int64_t rows, int64_t columns) {
    return stc_fill(g, STC_TYPE(STC_BF16, rows, columns), 1);
}

static stc_value plain(stc_graph *g, int64_t count) {
    return stc_fill(g, STC_TYPE(STC_BF16, 19), (double)count);
}

static stc_value weight_gradient(stc_graph *g, int64_t count) {
    return STC_APPLY(g, &stc_op_linear_gradient, NULL, ones(g, count, 3), ones(g, count, 5));
}

static stc_value bias_gradient(stc_graph *g, int64_t count) {
    return stc_sum_rows(g, ones(g, count, 5), STC_TYPE(STC_BF16, 5));
}

static stc_value table_gradient(stc_graph *g, int64_t count) {
    stc_embedding_attributes attributes = {.padding = -1, .table = STC_TYPE(STC_BF16, 4, 5)};
    return STC_APPLY(g, &stc_op_embedding_gradient, &attributes, ones(g, count, 5),
                     stc_fill(g, STC_TYPE(STC_I32, count), 3));
}

static stc_value pieces(stc_graph *g, int64_t count) {
    stc_reduce_attributes attributes = {.reduction = STC_SUM};
    return STC_APPLY(g, &stc_op_reduce_pieces, &attributes, ones(g, count - 1, 5), ones(g, 1, 5));
}

// A total that takes the term `runs` times. It starts with -0 first and 256 last.
static stc_tensor accumulated(term *record, stc_dtype dtype, int64_t count, int runs) {
    rig *r = rig_create(dtype, 1);
    stc_value x = record(r->graph, count);
    stc_type type = stc_value_type(r->graph, x);
    type.dtype = dtype;
    stc_tensor total = lasting_tensor(type);
    stc_tensor_set(&total, 0, -0.0);
    stc_tensor_set(&total, stc_type_elements(type) - 1, 256);
    stc_value input = rig_input(r, STC_INPUT_CONSTANT, total);
    stc_accumulate(r->graph, input, x);
    stc_runner *runner = rig_runner(r, input, (stc_runner_options){0});
    for (int run = 0; run < runs; run++)
        EXPECT_OK(stc_runner_forward(runner));
    stc_runner_destroy(runner);
    rig_destroy(r);
    return total;
}

static double total_of(term *record, stc_dtype dtype, int64_t count, int runs) {
    stc_tensor total = accumulated(record, dtype, count, runs);
    return stc_tensor_get(&total, stc_type_elements(total.type) - 1);
}

static term *const terms[] = {plain, weight_gradient, bias_gradient, table_gradient, pieces};

Test(accumulate, in_f32_256_and_then_256_bf16_ones_make_512_and_in_bf16_they_are_lost) {
    for (int i = 0; i < STC_COUNT(terms); i++) {
        cr_assert_eq(total_of(terms[i], STC_F32, 1, 256), 512, "term %d", i);
        cr_assert_eq(total_of(terms[i], STC_BF16, 1, 256), 256, "term %d", i);
    }
}

// bf16 has no 257.
Test(accumulate, a_fused_term_is_not_rounded_on_its_way_to_an_f32_total) {
    for (int i = 0; i < STC_COUNT(terms); i++)
        cr_assert_eq(total_of(terms[i], STC_F32, 257, 1), terms[i] == plain ? 512 : 513, "term %d",
                     i);
}

// Pieces go in one at a time, so that the count of ranks cannot show.
Test(accumulate, a_bf16_total_takes_a_gradient_whole_and_pieces_singly) {
    for (int i = 0; i < STC_COUNT(terms); i++)
        cr_assert_eq(total_of(terms[i], STC_BF16, 256, 1), terms[i] == pieces ? 256 : 512,
                     "term %d", i);
}

// Adding a zero to it would make -0 positive.
Test(accumulate, an_embeddings_gradient_leaves_the_other_rows_alone) {
    for (int narrow = 0; narrow < 2; narrow++) {
        stc_tensor total = accumulated(table_gradient, narrow ? STC_BF16 : STC_F32, 2, 1);
        cr_assert(signbit(stc_tensor_get(&total, 0)));
    }
}

Test(accumulate, pieces_with_no_accumulator_are_summed_in_f32) {
    rig *r = rig_create(STC_BF16, 1);
    stc_value y = pieces(r->graph, 512);
    rig_differentiate(r, y);
    cr_assert_eq(stc_tensor_get(&rig_run(r, y, (stc_runner_options){0})->output, 4), 512);
    rig_destroy(r);
}

static stc_choice choose(const stc_launch *launch) {
    stc_choice choice = {.prepacked_input = -1};
    cr_assert(stc_cpu_backend.choose(launch, &choice));
    cr_assert(stc_cpu_is_vectorized(&choice));
    return choice;
}

Test(widening, a_16_bit_weight_is_not_prepacked_and_a_table_is_not_copied) {
    stc_tensor x = {STC_TYPE(STC_F16, 8, 64), NULL}, matrix = {STC_TYPE(STC_F16, 64, 64), NULL};
    stc_launch launch = {
        .op = &stc_op_linear,
        .call = {&(stc_weight_layout){STC_OUT_IN}, 2, 1, .inputs = {x, matrix}, .outputs = {x}},
    };
    cr_assert_eq(choose(&launch).prepacked_input, -1);
    launch.op = &stc_op_embedding;
    launch.call.inputs[0] = matrix;
    launch.call.inputs[1].type = STC_TYPE(STC_I32, 8);
    cr_assert_eq(choose(&launch).workspace_bytes, 0);
}
