#include "support/probe.h"
#include "support/samples.h"

#include <string.h>

static stc_value checkpointed_probe(stc_graph *g, probe p, stc_value x) {
    stc_checkpoint_begin(g);
    x = apply_probe(g, p, x);
    stc_checkpoint_end(g);
    return x;
}

// How many of 60 runs, eager and compiled and each in an order of its own, log what they should.
static int runs_in_order(bool forked) {
    journal log;
    rig *r = rig_create(STC_F32, 1);
    stc_graph *g = r->graph;
    stc_value a = checkpointed_probe(g, (probe){log_pass, &log, "a", false}, VARIABLE(r, 1));
    stc_value b = VARIABLE(r, 1);
    if (forked) {
        stc_value phony;
        a = stc_fork(g, a, &phony);
        b = stc_join(g, b, phony);
    }
    b = checkpointed_probe(g, (probe){log_pass, &log, "b", false}, b);
    stc_value sum = stc_sum(g, stc_concatenate(g, a, b, 0));
    stc_differentiate(g, &(stc_root){.value = sum}, 1);

    int matches = 0;
    for (uint64_t shuffle = 0; shuffle < 60; shuffle++) {
        log = (journal){0};
        rig_run(r, sum, (stc_runner_options){.eager = shuffle % 2, .shuffle = shuffle});
        matches +=
            !strcmp(log.text, "a:forward, b:forward, b:forward, b:backward, a:forward, a:backward");
    }
    rig_destroy(r);
    return matches;
}

Test(checkpoint, fork_and_join_fix_the_order_of_recomputation_and_backward) {
    cr_assert_eq(runs_in_order(true), 60);
    int by_chance = runs_in_order(false);
    cr_assert(by_chance > 0 && by_chance < 60);
}

// Records `body` with and without its checkpoints, and asks for the same bits, eager and compiled.
typedef stc_value body(rig *r, void (*begin)(stc_graph *), void (*end)(stc_graph *));

static void leave_open(stc_graph *graph) {
    (void)graph;
}

static const outcome *expect_unchanged(body *record) {
    const outcome *runs[2] = {0};
    for (int eager = 1; eager >= 0; eager--) {
        for (int marked = 0; marked < 2; marked++) {
            rig *r = rig_create(STC_F32, 4);
            stc_value y = marked ? record(r, stc_checkpoint_begin, stc_checkpoint_end)
                                 : record(r, leave_open, leave_open);
            rig_differentiate(r, y);
            runs[marked] = rig_run(r, y, (stc_runner_options){.eager = eager});
            rig_destroy(r);
        }
        expect_same_outcome(runs[1], runs[0], 0, "with checkpoints");
    }
    return runs[1];
}

static stc_value constant_inputs(rig *r, void (*begin)(stc_graph *), void (*end)(stc_graph *)) {
    stc_value weight = PARAMETER(r, 5, 5);
    stc_value x = CONSTANT(r, 4, 5);
    begin(r->graph);
    x = stc_tanh(r->graph, x);
    end(r->graph);
    begin(r->graph);
    x = stc_tanh(r->graph, stc_linear(r->graph, x, weight, STC_ABSENT));
    end(r->graph);
    return x;
}

Test(checkpoint, a_region_whose_input_needs_no_gradient_still_trains_its_parameter) {
    const outcome *run = expect_unchanged(constant_inputs);
    cr_assert(run->gradients[0].data && !run->gradients[1].data);
}

static stc_value with_dropout(rig *r, void (*begin)(stc_graph *), void (*end)(stc_graph *)) {
    stc_value x = VARIABLE(r, 4, 6, 12);
    begin(r->graph);
    x = stc_tanh(r->graph, stc_dropout(r->graph, x, 0.5));
    x = stc_self_attention(r->graph, x, (stc_attention_options){.heads = 2, .dropout = 0.5});
    end(r->graph);
    return x;
}

Test(checkpoint, dropout_inside_gives_the_gradients_that_it_gives_outside) {
    const stc_tensor *dx = &expect_unchanged(with_dropout)->gradients[0];
    int zeros = 0;
    for (int i = 0; i < 288; i++)
        zeros += stc_tensor_get(dx, i) == 0;
    cr_assert(zeros > 100 && zeros < 188);
}

static stc_value nested_and_mixed(rig *r, void (*begin)(stc_graph *), void (*end)(stc_graph *)) {
    stc_graph *g = r->graph;
    stc_value x = VARIABLE(r, 4, 5);
    stc_value weight = PARAMETER(r, 5, 5);
    begin(g);
    x = stc_gelu(g, x);
    begin(g);
    x = stc_silu(g, stc_matmul(g, x, weight, STC_ABSENT));
    stc_value integers = stc_range(g, 4);
    stc_value detached = stc_detach(g, stc_tanh(g, x));
    end(g);
    end(g);
    return stc_multiply(g, stc_embedding(g, x, integers), detached);
}

Test(checkpoint, regions_nest_and_may_return_values_that_have_no_gradient) {
    const outcome *run = expect_unchanged(nested_and_mixed);
    cr_assert(run->gradients[0].data && run->gradients[1].data);
}

Test(checkpoint, an_op_can_ask_whether_it_is_checkpointed_or_recomputed) {
    const char *by_depth[] = {"-", "c, r", "c, cr, r"};
    for (int variant = 0; variant < 6; variant++) {
        journal log = {0};
        int depth = variant / 2;
        rig *r = rig_create(STC_F32, 1);
        stc_value x = VARIABLE(r, 1);
        for (int i = 0; i < depth; i++)
            stc_checkpoint_begin(r->graph);
        x = apply_probe(r->graph, (probe){.notify = log_flags, .context = &log}, x);
        for (int i = 0; i < depth; i++)
            stc_checkpoint_end(r->graph);
        rig_differentiate(r, x);
        rig_run(r, x, (stc_runner_options){.eager = variant % 2});
        cr_assert_str_eq(log.text, by_depth[depth]);
        rig_destroy(r);
    }
}

Test(checkpoint, backward_starts_from_the_callers_gradient_runs_twice_and_reaches_an_input) {
    for (int variant = 0; variant < 4; variant++) {
        rig *r = rig_create(STC_F32, 1);
        stc_graph *g = r->graph;
        float start = 0;
        stc_value x = rig_input(r, STC_INPUT_VARIABLE,
                                (stc_tensor){STC_TYPE(STC_F32, 1, 2), (float[]){3, 3}});
        stc_value dy = rig_input(r, STC_INPUT_CONSTANT, (stc_tensor){STC_SCALAR(STC_F32), &start});
        (variant & 1 ? stc_checkpoint_begin : leave_open)(g);
        // The gradient of cross-entropy would overwrite its logits, if it were allowed to.
        stc_value y = stc_cross_entropy(g, stc_scale(g, x, 2), stc_range(g, 1));
        (variant & 1 ? stc_checkpoint_end : leave_open)(g);
        stc_differentiate(g, &(stc_root){y, dy}, 1);

        stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = variant & 2});
        EXPECT_OK(stc_runner_forward(runner));
        for (int run = 1; run <= 2; run++) {
            start = 5.0F * (float)run;
            stc_tensor dx;
            EXPECT_OK(stc_runner_backward(runner));
            EXPECT_OK(stc_runner_read(runner, stc_gradient(g, x), &dx));
            expect_close(&dx, &(stc_tensor){dx.type, (float[]){-start, start}}, 1e-6, "dx");
        }
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}

static int64_t bytes_of_deep_chain(bool marked) {
    rig *r = rig_create(STC_F32, 1);
    stc_value x = VARIABLE(r, 4096);
    for (int region = 0; region < 8; region++) {
        (marked ? stc_checkpoint_begin : leave_open)(r->graph);
        for (int i = 0; i < 8; i++)
            x = stc_tanh(r->graph, x);
        (marked ? stc_checkpoint_end : leave_open)(r->graph);
    }
    rig_differentiate(r, x);
    int64_t bytes = rig_run(r, x, (stc_runner_options){0})->bytes;
    rig_destroy(r);
    return bytes;
}

Test(checkpoint, eight_regions_of_eight_ops_hold_about_sixteen_values_and_not_64) {
    const int64_t value = 4096 * sizeof(float);
    cr_assert_geq(bytes_of_deep_chain(false), 64 * value);
    cr_assert_leq(bytes_of_deep_chain(true), 19 * value);
}

Test(checkpoint, a_begin_or_an_end_on_its_own_is_an_error) {
    for (int begins = 0; begins < 2; begins++) {
        rig *r = rig_create(STC_F32, 1);
        (begins ? stc_checkpoint_begin : stc_checkpoint_end)(r->graph);
        rig_differentiate(r, VARIABLE(r, 1));
        EXPECT_ERROR(stc_graph_status(r->graph), STC_INVALID,
                     begins ? "has no stc_checkpoint_end" : "has no stc_checkpoint_begin");
        rig_destroy(r);
    }
}

// ---- Whole stages ----

// The weight is made in the region and used after it, so its gradient belongs to W.
static void adapted(net_context *c, stc_tuple *tuple) {
    (c->argument ? stc_checkpoint_begin : leave_open)(c->graph);
    stc_value h = stc_tanh(c->graph, tuple->values[0]);
    stc_value weight = stc_add(c->graph, net_use(c, 0), net_use(c, 2));
    (c->argument ? stc_checkpoint_end : leave_open)(c->graph);
    tuple->values[0] = stc_linear(c->graph, h, weight, STC_ABSENT);
}

Test(checkpoint, a_region_that_makes_a_weight_changes_no_bit_of_its_gradient) {
    stc_tensor gradients[2];
    for (int marked = 0; marked < 2; marked++) {
        net *n = net_create(STC_F32);
        n->options[net_add_parameter(n, WIDTH, WIDTH)].frozen = true;
        net_add_layer(n, read_x, 0);
        net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
        net_add_layer(n, adapted, marked);
        net_add_layer(n, fit_y, net_add_parameter(n, WIDTH, WIDTH));
        stc_batch batch = vector_batch(STC_F32, 8, 1);
        stc_trainer *trainer = net_trainer(n, batch, (stc_trainer_options){.micro_batch_rows = 2});
        EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
        gradients[marked] = trainer_gradient(trainer, 2);
        stc_trainer_destroy(trainer);
    }
    expect_close(&gradients[1], &gradients[0], 0, "the gradient");
}
