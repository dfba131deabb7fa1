// Which ops selective recomputation runs again.
#include "support/expect.h"

#include "checkpoint/selective.h"
#include "graph/order.h"
#include "graph/sum.h"

#include <stdio.h>
#include <string.h>

enum { ROWS = 64, WIDE = 512 };

static stc_value input(stc_graph *g, stc_input_kind kind, int64_t rows, int64_t columns) {
    return stc_input(g, kind, STC_TYPE(STC_F32, rows, columns));
}

typedef struct block {
    stc_graph *g;
    stc_value x;
    stc_value weights[8];
    int weight_count;
} block;

static block begin(void) {
    block b = {0};
    EXPECT_OK(stc_graph_create(&(stc_graph_options){.mode = STC_TRAIN}, &b.g));
    b.x = input(b.g, STC_INPUT_VARIABLE, ROWS, WIDE);
    return b;
}

static stc_value project(block *b, stc_value x, int64_t columns) {
    stc_value weight = b->weights[b->weight_count++] =
        input(b->g, STC_INPUT_PARAMETER, columns, stc_value_type(b->g, x).shape[1]);
    return stc_linear(b->g, x, weight, STC_ABSENT);
}

// The names of the ops that run again, which must all be in I.
static const char *run_again(block *b, stc_value y) {
    stc_graph *g = b->g;
    stc_differentiate(g, &(stc_root){y, stc_input(g, STC_INPUT_CONSTANT, stc_value_type(g, y))}, 1);
    for (int i = 0; i < b->weight_count; i++)
        stc_accumulate(g, stc_input(g, STC_INPUT_CONSTANT, stc_value_type(g, b->weights[i])),
                       stc_gradient(g, b->weights[i]));
    stc_value wanted[] = {y, stc_gradient(g, b->x)};
    EXPECT_OK(stc_recompute_selectively(g, wanted, 2));

    stc_order order;
    EXPECT_OK(stc_graph_order(g, &(stc_order_options){wanted, 2, .split = true}, &g->heap, &order));
    char *names = lasting(256);
    for (int at = 0; at < order.start[STC_PHASE_COUNT]; at++) {
        const stc_node *node = &g->nodes.items[order.nodes[at]];
        for (int i = 0; i < node->input_count; i++)
            cr_assert_lt(stc_info(g, node->inputs[i])->node, order.nodes[at]);
        if (!node->recomputing)
            continue;
        cr_assert(at >= order.start[STC_PHASE_INPUT] && at < order.start[STC_PHASE_WEIGHT]);
        snprintf(names + strlen(names), 256 - strlen(names), "%s%s", *names ? " " : "",
                 node->op->name);
    }
    stc_graph_destroy(g);
    return names;
}

Test(selective, an_mlp_keeps_its_matmuls_and_runs_its_activation_again) {
    block b = begin();
    stc_value h = stc_gelu(b.g, project(&b, b.x, 4L * WIDE));
    cr_assert_str_eq(run_again(&b, project(&b, h, WIDE)), "activation");
}

Test(selective, elementwise_ops_run_again_from_operands_that_they_broadcast) {
    block b = begin();
    stc_value column = input(b.g, STC_INPUT_CONSTANT, ROWS, 1);
    stc_value row = input(b.g, STC_INPUT_CONSTANT, 1, WIDE);
    stc_value h = stc_where(b.g, stc_less(b.g, column, row), column, row);
    cr_assert_str_eq(run_again(&b, stc_add(b.g, b.x, project(&b, h, WIDE))),
                     "comparison elementwise");
}

Test(selective, it_sees_through_views) {
    block b = begin();
    stc_value h = stc_gelu(b.g, project(&b, b.x, 4L * WIDE));
    h = stc_reshape(b.g, h, STC_TYPE(STC_F32, 4L * ROWS, WIDE));
    cr_assert_str_eq(run_again(&b, project(&b, h, WIDE)), "activation");
}

Test(selective, matmuls_run_again_where_nothing_cheap_is_saved_up_to_a_sixth_of_the_cost) {
    block b = begin();
    stc_value h = b.x;
    for (int i = 0; i < 5; i++)
        h = project(&b, h, WIDE);
    cr_expect_str_eq(run_again(&b, h), "linear linear");

    b = begin();
    cr_expect_str_eq(run_again(&b, project(&b, project(&b, b.x, WIDE), 8)), "");
}

Test(selective, nothing_runs_again_that_would_keep_more_than_it_frees) {
    block b = begin();
    stc_value other = input(b.g, STC_INPUT_CONSTANT, ROWS, WIDE);
    cr_assert_str_eq(run_again(&b, project(&b, stc_add(b.g, b.x, other), WIDE)), "");
}

Test(selective, nor_does_an_op_whose_input_is_updated_later) {
    for (int updates = 0; updates < 2; updates++) {
        block b = begin();
        stc_value state = input(b.g, STC_INPUT_PARAMETER, ROWS, WIDE);
        stc_value h = stc_add(b.g, project(&b, b.x, WIDE), state);
        stc_value y = project(&b, stc_multiply(b.g, stc_add(b.g, b.x, state), h), WIDE);
        if (updates)
            stc_accumulate(b.g, state, stc_detach(b.g, b.x));
        cr_expect_eq(strstr(run_again(&b, y), "add") != NULL, !updates);
    }
}

Test(selective, a_softmax_is_cheap_and_a_choice_is_kept) {
    block b = begin();
    stc_value h = project(&b, b.x, 4L * WIDE);
    h = stc_add(b.g, stc_softmax(b.g, h, -1), stc_gelu(b.g, h));
    const char *names = run_again(&b, stc_top_k(b.g, project(&b, h, WIDE), 4, -1, NULL));
    cr_expect(strstr(names, "softmax") && !strstr(names, "top_k"), "%s", names);
}
