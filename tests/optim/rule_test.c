// Optimizers that are written as rules, against plain loops.
#include "graph/rank_context.h"
#include "optim/rules.h"
#include "support/world.h"

#include <math.h>
#include <stdio.h>

static stc_tensor in_f64(stc_tensor tensor, double factor) {
    stc_tensor wide = plain_parameter_of(&tensor).weight;
    for (int64_t i = 0; i < stc_type_elements(wide.type); i++)
        ((double *)wide.data)[i] *= factor;
    return wide;
}

static void expect_plain_state(stc_trainer *trainer, int index, const plain_parameter *p,
                               double tolerance) {
    stc_tensor weight = in_f64(trainer_weights(trainer, index), 1);
    expect_close(&weight, &p->weight, tolerance, "a weight");
    for (int i = 0; i < STC_MAX_OPTIMIZER_STATES; i++) {
        stc_tensor state =
            in_f64(trainer_state(trainer, (stc_state)(STC_FIRST_MOMENT + i), index), 1);
        expect_close(&state, &p->states[i], tolerance, "a state");
    }
    cr_assert_eq(stc_trainer_updates(trainer, (stc_parameter){index + 1}), p->updates);
}

// Gives the loops the trainer's own gradients. Parameter 1 is frozen for the second step.
static void expect_plain_steps(const net *n, stc_batch batch, stc_trainer_options options,
                               double tolerance) {
    stc_trainer *trainer = net_trainer(n, batch, options);
    plain_parameter plain[NET_PARAMETERS];
    for (int i = 0; i < n->parameter_count; i++)
        plain[i] = plain_parameter_of(&n->weights[i]);
    for (int step = 1; step <= 4; step++) {
        double rate = 0.02 / step;
        stc_tensor gradients[NET_PARAMETERS];
        stc_result result;
        EXPECT_OK(stc_trainer_set_learning_rate(trainer, rate));
        EXPECT_OK(stc_trainer_freeze(trainer, (stc_parameter){2}, step == 2));
        EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
        for (int i = 0; i < n->parameter_count; i++)
            gradients[i] = trainer_gradient(trainer, i);
        EXPECT_OK(stc_trainer_update(trainer, &result));
        cr_assert_gt(result.gradient_norm, options.optimizer.clip);
        for (int i = 0; i < n->parameter_count; i++) {
            stc_tensor clipped =
                in_f64(gradients[i], options.optimizer.clip / (result.gradient_norm + 1e-6));
            double decay = clipped.type.axes >= 2 ? options.optimizer.weight_decay : 0;
            if (step != 2 || i != 1)
                plain_step(&options.optimizer, rate, decay, &clipped, &plain[i]);
            expect_plain_state(trainer, i, &plain[i], tolerance);
        }
    }
    stc_trainer_destroy(trainer);
}

static stc_optimizer clipped(stc_optimizer optimizer) {
    optimizer.clip = 0.05;
    optimizer.weight_decay = 0.3;
    return optimizer;
}

Test(rule, follows_a_plain_loop_with_tied_and_frozen_weights_under_every_strategy_and_offload) {
    for (int variant = 0; variant < 2 * STRATEGIES; variant++) {
        stc_dtype dtype = variant % 3 ? STC_F32 : STC_F64;
        stc_trainer_options options = {.ranks = 2,
                                       .replicas = 4,
                                       .threads = 1,
                                       .sharding = sharding_number(variant / 2, 4),
                                       .offload = variant % 3 == 1 ? ALL_OFFLOADS : 0,
                                       .optimizer = clipped(variant % 2 ? blend(1) : drift(1))};
        expect_plain_steps(transformer(dtype, 1), token_batch(5, 3, 1), options,
                           dtype == STC_F64 ? 1e-12 : 1e-5);
    }
}

Test(rule, takes_a_large_parameter_in_pieces_that_end_anywhere) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    net_add_layer(n, mlp, net_add_parameter(n, 17011, WIDTH));
    net_add_parameter(n, 17011, WIDTH);
    net_add_layer(n, fit_y, 0);
    stc_trainer_options options = {.ranks = 1, .threads = 1, .optimizer = clipped(drift(1))};
    for (options.replicas = 1; options.replicas <= 3; options.replicas += 2) {
        options.sharding.strategy = STC_SHARD_FULL;
        expect_plain_steps(n, vector_batch(STC_F32, 3, 1), options, 1e-5);
    }
}

Test(rule, has_no_loss_scale_in_its_gradient) {
    for (int whole = 0; whole < 2; whole++) {
        stc_trainer_options options = {.ranks = 1,
                                       .replicas = 2,
                                       .sharding.strategy = STC_SHARD_FULL,
                                       .precision = {STC_F16, .loss_scale = 64},
                                       .optimizer = clipped(whole ? blend(1) : drift(1))};
        expect_plain_steps(dense_net(STC_F32, 2), vector_batch(STC_F32, 4, 1), options, 1e-5);
    }
}

Test(rule, leaves_everything_as_it_was_in_a_step_that_overflows) {
    net *n = transformer(STC_F32, 1);
    stc_trainer_options options = {.ranks = 2,
                                   .replicas = 2,
                                   .sharding.strategy = STC_SHARD_FULL,
                                   .precision = {STC_F16, .loss_scale = 0x1p40}};
    mix_optimizers(n, 2, &options);
    stc_trainer *trainer = net_trainer(n, token_batch(4, 3, 1), options);
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, token_batch(4, 3, 1), &result));
    cr_assert(result.overflowed);
    for (int i = 0; i < n->parameter_count; i++) {
        plain_parameter untouched = plain_parameter_of(&n->weights[i]);
        expect_plain_state(trainer, i, &untouched, 0);
        stc_tensor gradient = in_f64(trainer_gradient(trainer, i), 1);
        expect_close(&gradient, &untouched.states[0], 0, "a gradient");
    }
    stc_trainer_destroy(trainer);
}

// ---- Muon ----

static double distance(const stc_tensor *a, const stc_tensor *b) {
    double squares = 0;
    for (int64_t i = 0; i < stc_type_elements(a->type); i++)
        squares += pow(stc_tensor_get(a, i) - stc_tensor_get(b, i), 2);
    return sqrt(squares);
}

// Each of the iteration's 16 roundings is up to 2⁻⁹ of an element, and later steps magnify the
// earlier ones. A sixteenth of the change allows for that, and for no wrong scaling or transpose.
Test(muon, follows_a_plain_loop_on_tall_and_wide_matrices) {
    for (stc_muon_scaling scaling = 0; scaling <= STC_MUON_MATCH_RMS_ADAMW; scaling++) {
        net *n = net_create(STC_F32);
        net_add_layer(n, read_x, 0);
        for (int64_t rows = 5; rows <= 40; rows += 35) {
            net_add_layer(n, mlp, net_add_parameter(n, rows, WIDTH));
            net_add_parameter(n, rows, WIDTH);
        }
        net_add_layer(n, fit_y, 0);
        stc_trainer_options options = {.ranks = 1, .optimizer = stc_muon(0.1, scaling)};
        options.optimizer.weight_decay = 0.5;
        stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 1, 1), options);
        plain_parameter plain[4];
        for (int i = 0; i < STC_COUNT(plain); i++)
            plain[i] = plain_parameter_of(&n->weights[i]);
        for (int step = 1; step <= 3; step++) {
            EXPECT_OK(stc_trainer_backward(trainer, vector_batch(STC_F32, 1, 1), NULL));
            for (int i = 0; i < STC_COUNT(plain); i++) {
                stc_tensor gradient =
                    random_tensor(n->weights[i].type, (uint64_t)step * 9 + (uint64_t)i);
                EXPECT_OK(stc_trainer_write(trainer, STC_GRADIENT, (stc_parameter){i + 1}, 0,
                                            stc_type_elements(gradient.type), gradient.data));
                plain_step(&options.optimizer, 0.1, 0.5, &gradient, &plain[i]);
            }
            EXPECT_OK(stc_trainer_update(trainer, NULL));
        }
        for (int i = 0; i < STC_COUNT(plain); i++) {
            stc_state state;
            EXPECT_OK(stc_trainer_find_state(trainer, (stc_parameter){i + 1}, "momentum", &state));
            stc_tensor momentum = in_f64(trainer_state(trainer, state, i), 1);
            expect_close(&momentum, &plain[i].states[0], 1e-6, "the momentum");
            stc_tensor weight = trainer_weights(trainer, i);
            cr_assert_lt(distance(&weight, &plain[i].weight),
                         distance(&n->weights[i], &plain[i].weight) / 16);
        }
        stc_trainer_destroy(trainer);
    }
}

static stc_rank_memory memory_under(stc_optimizer optimizer) {
    stc_trainer_options options = {.ranks = 1,
                                   .replicas = 2,
                                   .threads = 1,
                                   .sharding.strategy = STC_SHARD_FULL,
                                   .optimizer = optimizer};
    stc_trainer *trainer = net_trainer(deep_net(2), vector_batch(STC_F32, 2, 1), options);
    EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 2, 1), NULL));
    stc_rank_memory memory = stc_trainer_memory(trainer, 1);
    stc_trainer_destroy(trainer);
    return memory;
}

Test(muon, has_half_of_adamws_state_and_its_whole_tensors_are_in_the_plan) {
    stc_rank_memory muon = memory_under(stc_muon(0.1, STC_MUON_ORIGINAL));
    cr_assert_eq(2 * muon.optimizer_bytes, memory_under(stc_adamw(0.1)).optimizer_bytes);
    cr_assert_geq(muon.activation_bytes, 6L * HIDDEN * WIDTH * 4); // three gathered, three copies
    cr_assert_eq(muon.peak_bytes, muon.planned_bytes);
}

// ---- Sharing the work ----

static _Atomic int calls_by_shard[2];

static stc_status count_call(const stc_call *call) {
    calls_by_shard[stc_coordinate_of(call, STC_AXIS_DP)]++;
    memcpy(call->outputs[0].data, call->inputs[0].data,
           (size_t)stc_type_bytes(call->inputs[0].type));
    return STC_OK;
}

static void counted_step(stc_graph *g, stc_optimizer_step *s) {
    static const stc_op counted = {.name = "counted", .kernel = count_call};
    s->weight = STC_APPLY(g, &counted, NULL, s->weight);
}

Test(rule, over_whole_tensors_runs_once_for_each_and_as_often_on_each_shard) {
    static const stc_optimizer_rule rule = {"counted", .whole_tensors = true, counted_step};
    stc_trainer_options options = {.ranks = 1,
                                   .replicas = 2,
                                   .sharding.strategy = STC_SHARD_FULL,
                                   .optimizer = stc_optimizer_with(&rule, 0.1)};
    stc_trainer *trainer = net_trainer(dense_net(STC_F32, 6), vector_batch(STC_F32, 2, 1), options);
    EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 2, 1), NULL));
    cr_assert_eq(calls_by_shard[0], 3);
    cr_assert_eq(calls_by_shard[1], 3);
    stc_trainer_destroy(trainer);
}

static double no_cost(const stc_call *call) {
    (void)call;
    return 0;
}

static void lengthy_step(stc_graph *g, stc_optimizer_step *s) {
    static const stc_op free_op = {.name = "free", .cost = no_cost, .kernel = count_call};
    for (int i = 0; i < (int)s->optimizer->constants[0]; i++)
        s->weight = STC_APPLY(g, &free_op, NULL, s->weight);
}

Test(rule, is_planned_to_take_time_for_each_kernel) {
    static const stc_optimizer_rule rule = {"lengthy", .whole_tensors = true, lengthy_step};
    double seconds[2];
    for (int i = 0; i < STC_COUNT(seconds); i++) {
        stc_trainer_options options = {
            .ranks = 1, .threads = 1, .optimizer = stc_optimizer_with(&rule, 0.1)};
        options.optimizer.constants[0] = 1 + 100 * i;
        stc_trainer *trainer =
            net_trainer(dense_net(STC_F32, 2), vector_batch(STC_F32, 2, 1), options);
        seconds[i] = stc_trainer_layout(trainer).step_seconds;
        stc_trainer_destroy(trainer);
    }
    cr_assert_gt(seconds[1] - seconds[0], 2 * 100 * 1e-7); // no kernel starts faster
}

// ---- Mistakes ----

static void mistaken_step(stc_graph *g, stc_optimizer_step *s) {
    int mistake = (int)s->optimizer->constants[0];
    s->weight = mistake == 0   ? stc_add(g, s->weight, stc_sum(g, s->gradient))
                : mistake == 1 ? s->rate
                : mistake == 2 ? STC_ABSENT
                : mistake == 3 ? stc_dropout(g, s->weight, 0.5)
                               : stc_cast(g, s->weight, STC_BF16);
}

static void expect_refusal(stc_trainer_options options, const char *words) {
    net *n = transformer(STC_F32, 1);
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(net_try_trainer(n, token_batch(2, 3, 1), options, &trainer), STC_INVALID, words);
}

Test(rule, that_is_wrong_is_refused_by_name) {
    static const stc_optimizer_rule mistaken = {"mistaken", .step = mistaken_step};
    const char *const words[] = {
        "which is not elementwise; set whole_tensors", "leaves f32[] in 'weight', which must stay",
        "optimizer 'mistaken' cannot update parameter", "draws random numbers", "leaves bf16["};
    for (int i = 0; i < STC_COUNT(words); i++) {
        stc_trainer_options options = {.optimizer = stc_optimizer_with(&mistaken, 1)};
        options.optimizer.constants[0] = i;
        expect_refusal(options, words[i]);
    }
    const struct {
        stc_optimizer_rule rule;
        const char *words;
    } descriptors[] = {
        {{.step = mistaken_step}, "the optimizer's rule is named ''"},
        {{"my rule", .step = mistaken_step}, "is named 'my rule'; give it 1 to 32"},
        {{"adamw", .step = mistaken_step}, "in saved steps means another"},
        {{.name = "idle"}, "optimizer 'idle' has no step"},
        {{"a", {"m", "m"}, .step = mistaken_step}, "two states named 'm'"},
        {{"a", {NULL, "m"}, .step = mistaken_step}, "a gap before 'm'"},
        {{"a", {"weights"}, .step = mistaken_step}, "no state can be named 'weights'"},
    };
    for (int i = 0; i < STC_COUNT(descriptors); i++)
        expect_refusal(
            (stc_trainer_options){.optimizer = stc_optimizer_with(&descriptors[i].rule, 1)},
            descriptors[i].words);
    expect_refusal((stc_trainer_options){.optimizer = stc_optimizer_with(NULL, 1)},
                   "no known kind");
    expect_refusal((stc_trainer_options){.optimizer = stc_muon(1, STC_MUON_ORIGINAL)},
                   "Muon takes only matrices");
    stc_trainer_options stuck = {.optimizer = stc_muon(1, STC_MUON_ORIGINAL)};
    stuck.optimizer.momentum = 1;
    expect_refusal(stuck, "Muon's momentum is 1; it must be below 1");
}

static const char *const mixing_ops[] = {"softmax",  "log_softmax", "rms_norm",    "layer_norm",
                                         "top_k",    "gather",      "scatter_add", "range",
                                         "constant", "concatenate", "linear"};

// Each keeps the shape of its operand, and gives an element something of the others or of its
// place.
static stc_value mixed(stc_graph *g, int op, stc_value x) {
    stc_type type = stc_value_type(g, x);
    int64_t count = type.shape[0];
    stc_value ones = stc_fill(g, type, 1), firsts = stc_fill(g, STC_TYPE(STC_I32, count), 0);
    static const float zeros[1 << 16];
    switch (op) {
    case 0:
        return stc_softmax(g, x, 0);
    case 1:
        return stc_log_softmax(g, x, 0);
    case 2:
        return stc_rms_norm(g, x, ones, 1e-6);
    case 3:
        return stc_layer_norm(g, x, ones, ones, 1e-6);
    case 4:
        return stc_top_k(g, x, count, 0, NULL);
    case 5:
        return stc_gather(g, x, 0, firsts);
    case 6:
        return stc_scatter_add(g, x, 0, firsts, x);
    case 7:
        return stc_cast(g, stc_range(g, count), type.dtype);
    case 8:
        return stc_constant(g, type, zeros);
    case 9:
        return stc_concatenate(g, stc_fill(g, STC_TYPE(STC_F32, 2), 0),
                               stc_fill(g, STC_TYPE(STC_F32, count - 2), 1), 0);
    default:
        return stc_linear(g, x, stc_fill(g, STC_TYPE(STC_F32, count, count), 1), STC_ABSENT);
    }
}

static void mixing_step(stc_graph *g, stc_optimizer_step *s) {
    s->weight = stc_subtract(g, s->weight, mixed(g, (int)s->optimizer->constants[0], s->gradient));
}

Test(rule, over_pieces_may_not_mix_their_elements_even_if_it_keeps_their_shape) {
    static const stc_optimizer_rule mixing = {"mixing", .step = mixing_step};
    for (int i = 0; i < STC_COUNT(mixing_ops); i++) {
        stc_trainer_options options = {.optimizer = stc_optimizer_with(&mixing, 1)};
        options.optimizer.constants[0] = i;
        char words[96];
        snprintf(words, sizeof words, "uses %s, which is not elementwise", mixing_ops[i]);
        expect_refusal(options, words);
    }
}

// SGD, whose rate is multiplied by an entry of a table: the first in update 1, and then the second.
static void tabled_step(stc_graph *g, stc_optimizer_step *s) {
    static const float factors[] = {0.5F, 2};
    stc_value table = stc_constant(g, STC_TYPE(STC_F32, 2), factors);
    stc_value factor = stc_where(g, stc_less(g, s->number, stc_scalar_like(g, s->number, 2)),
                                 stc_slice(g, table, 0, 0, 1), stc_slice(g, table, 0, 1, 1));
    stc_value change = stc_multiply(g, s->gradient, stc_multiply(g, factor, s->rate));
    s->weight = stc_subtract(g, s->weight, change);
}

Test(rule, over_pieces_may_work_out_a_number_with_any_op) {
    static const stc_optimizer_rule tabled = {"tabled", .step = tabled_step};
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    net *n = dense_net(STC_F32, 2);
    stc_trainer *plain = net_trainer(n, batch, (stc_trainer_options){.optimizer = stc_sgd(0.125)});
    stc_trainer *ruled = net_trainer(
        n, batch, (stc_trainer_options){.optimizer = stc_optimizer_with(&tabled, 0.25)});
    for (int step = 1; step <= 2; step++) {
        EXPECT_OK(stc_trainer_step(plain, batch, NULL));
        EXPECT_OK(stc_trainer_step(ruled, batch, NULL));
        EXPECT_OK(stc_trainer_set_learning_rate(plain, 0.5));
    }
    stc_tensor one = trainer_weights(ruled, 0), other = trainer_weights(plain, 0);
    expect_close(&one, &other, 0, "a weight");
    stc_trainer_destroy(plain);
    stc_trainer_destroy(ruled);
}

Test(rule, of_a_group_may_not_seem_to_have_a_rate_decay_or_clip_of_its_own) {
    stc_optimizer_group group = {.rate_factor = 2, .optimizer = drift(0.3)};
    stc_trainer_options options = {.optimizer = stc_sgd(0.1), .groups = &group, .group_count = 1};
    expect_refusal(options, "group 1: its rate is the trainer's times its rate_factor");
    group.optimizer = clipped(drift(0.2));
    expect_refusal(options, "set the group's instead");
    group.weight_decay = group.optimizer.weight_decay;
    expect_refusal(options, "all gradients are clipped together");
    group = (stc_optimizer_group){.optimizer = drift(0)};
    expect_refusal(options, "group 1: it has an optimizer but a rate_factor of 0");
}

Test(rule, a_group_may_have_sgd_or_adamw_beside_the_other) {
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    stc_optimizer optimizers[] = {stc_sgd(0.1), stc_adamw(0.1)};
    optimizers[0].momentum = 0.5;
    for (int own = 0; own < 2; own++) {
        net *n = dense_net(STC_F32, 2);
        stc_trainer *direct =
            net_trainer(n, batch, (stc_trainer_options){.optimizer = optimizers[own]});
        n->options[0].group = n->options[1].group = 1;
        stc_optimizer_group group = {1, 0, optimizers[own]};
        stc_trainer *grouped =
            net_trainer(n, batch,
                        (stc_trainer_options){
                            .optimizer = optimizers[!own], .groups = &group, .group_count = 1});
        group = (stc_optimizer_group){0}; // the trainer has its own copy
        for (int step = 0; step < 3; step++) {
            EXPECT_OK(stc_trainer_step(direct, batch, NULL));
            EXPECT_OK(stc_trainer_step(grouped, batch, NULL));
        }
        stc_tensor one = trainer_weights(grouped, 0), other = trainer_weights(direct, 0);
        expect_close(&one, &other, 0, "a weight");
        stc_state state;
        EXPECT_ERROR(stc_trainer_find_state(grouped, (stc_parameter){1}, "mean", &state),
                     STC_INVALID, own ? "with adamw, which has no state 'mean'" : "with sgd");
        stc_trainer_destroy(direct);
        stc_trainer_destroy(grouped);
    }
}
