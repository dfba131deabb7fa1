// Recomputing layers: what runs again, what that saves, and that no bit changes.
#include "support/grid.h"
#include "support/probe.h"
#include "support/samples.h"
#include "support/tangle.h"

#include "checkpoint/recompute.h"

#include <string.h>

// ---- What runs ----

// One action on a stage of layers a to e, of which the first `frozen` have no backward. A forward
// is in lower case, with ' if it keeps nothing. A backward is in upper case, with < for I alone and
// > for W alone.
static const char *visits(stc_stage_recomputation chosen, int frozen, bool defers_weights,
                          stc_span_kind kind) {
    stc_layer_signature layers[5] = {0};
    for (int layer = frozen; layer < 5; layer++)
        layers[layer].works[STC_PHASE_INPUT] = true;
    stc_checkpointing c = {.signature = &(stc_model_signature){.layer_count = 5, .layers = layers},
                           .recompute = STC_RECOMPUTE_EXCEPT_LAST,
                           .recomputation = &chosen,
                           .stages = 1,
                           .first_layer = (int[]){0, 5}};
    stc_heap heap = {0};
    EXPECT_OK(stc_checkpointing_start(&c, 1, &heap));
    c.defers_weights[0] = defers_weights;
    char *text = lasting(32), *next = text;
    for (int i = 0, count = stc_list_visits(&c, &(stc_instruction){0}, kind); i < count; i++) {
        stc_visit v = c.visits[i];
        *next++ = (char)((v.phases == 1U << STC_PHASE_FORWARD ? 'a' : 'A') + v.layer);
        if (v.checkpointing)
            *next++ = '\'';
        if (v.phases == 1U << STC_PHASE_INPUT || v.phases == 1U << STC_PHASE_WEIGHT)
            *next++ = v.phases == 1U << STC_PHASE_INPUT ? '<' : '>';
    }
    stc_heap_clear(&heap);
    return text;
}

Test(recompute, runs_come_again_just_before_their_backward_and_nest_within_the_stage) {
    stc_stage_recomputation runs = {3, 2, 0}, with_r = {4, 2, 1}, nested = {4, 2, 5};
    cr_expect_str_eq(visits(runs, 0, false, STC_SPAN_FORWARD), "a'b'c'de");
    cr_expect_str_eq(visits(runs, 0, false, STC_SPAN_BACKWARD), "EDbcCBaA");
    cr_expect_str_eq(visits(with_r, 0, false, STC_SPAN_FORWARD), "a'b'c'd'e'");
    cr_expect_str_eq(visits(with_r, 0, false, STC_SPAN_RECOMPUTE), "e");
    cr_expect_str_eq(visits(nested, 0, false, STC_SPAN_RECOMPUTE), "a'b'c'd'e");
    cr_expect_str_eq(visits(nested, 0, false, STC_SPAN_BACKWARD), "EcdDCabBA");
}

Test(recompute, a_frozen_run_does_not_come_again) {
    stc_stage_recomputation runs = {4, 2, 0};
    cr_expect_str_eq(visits(runs, 3, false, STC_SPAN_FORWARD), "abc'd'e");
    cr_expect_str_eq(visits(runs, 3, false, STC_SPAN_BACKWARD), "EcdDC");
}

Test(recompute, a_run_takes_its_weight_gradients_with_its_input_gradients_if_it_may) {
    stc_stage_recomputation runs = {3, 3, 0};
    cr_expect_str_eq(visits(runs, 0, false, STC_SPAN_INPUT_GRADIENT), "E<D<abcCBA");
    cr_expect_str_eq(visits(runs, 0, false, STC_SPAN_WEIGHT_GRADIENT), "E>D>");
    cr_expect_str_eq(visits(runs, 0, true, STC_SPAN_INPUT_GRADIENT), "E<D<abcC<B<A<");
    cr_expect_str_eq(visits(runs, 0, true, STC_SPAN_WEIGHT_GRADIENT), "E>D>C>B>A>");
}

static journal stage_logs[2], result_log;

// The backward reads what the first probe gives, and not what the second does.
static void watched(net_context *c, stc_tuple *tuple) {
    probe p = {log_flags, &stage_logs[c->argument], "", false};
    tuple->values[0] = stc_gelu(c->graph, apply_probe(c->graph, p, tuple->values[0]));
    p.context = &result_log;
    if (!c->argument)
        tuple->values[0] = apply_probe(c->graph, p, tuple->values[0]);
    if (c->argument)
        fit_y(c, tuple);
}

// The logs are of each stage's last layer.
static void expect_stage_logs(const char *schedule, stc_recompute recompute, const char *first,
                              const char *last) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int stage = 0; stage < 2; stage++) {
        net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
        net_add_layer(n, watched, stage);
    }
    stc_batch batch = vector_batch(STC_F32, 3, 1);
    stc_trainer *trainer =
        net_trainer(n, batch,
                    (stc_trainer_options){.layers_per_stage = (int[]){3, 2},
                                          .stage_count = 2,
                                          .scheduler = stc_scheduler_find(schedule),
                                          .recompute = recompute});
    stc_result result;
    stage_logs[0] = stage_logs[1] = result_log = (journal){0};
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    cr_assert(*result_log.text && !strchr(result_log.text, 'r'), "%s", result_log.text);
    cr_assert_str_eq(stage_logs[0].text, first);
    cr_assert_str_eq(stage_logs[1].text, last);

    stage_logs[0] = stage_logs[1] = (journal){0};
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
    cr_assert_str_eq(stage_logs[0].text, "-, -, -");
    cr_assert_str_eq(stage_logs[1].text, "-, -, -");
    stc_trainer_destroy(trainer);
}

Test(recompute, a_backward_that_comes_at_once_is_spared_and_evaluation_never_recomputes) {
    expect_stage_logs("gpipe", STC_RECOMPUTE_NEVER, "-, -, -", "-, -, -");
    expect_stage_logs("gpipe", STC_RECOMPUTE_EXCEPT_LAST, "c, c, -, r, r", "c, c, -, r, r");
    expect_stage_logs("gpipe", STC_RECOMPUTE_ALWAYS, "c, c, c, r, r, r", "c, c, -, r, r");
    expect_stage_logs("1f1b", STC_RECOMPUTE_EXCEPT_LAST, "c, c, r, c, r, r", "-, -, -");
    expect_stage_logs("1f1b", STC_RECOMPUTE_ALWAYS, "c, c, r, c, r, r", "-, -, -");
}

static void count_event(void *context, const stc_hook_event *event) {
    ((int(*)[2])context)[event->layer][event->backward]++;
}

Test(recompute, a_hook_hears_of_each_forward_and_backward_once) {
    const net *n = transformer(STC_F32, 3);
    stc_batch batch = token_batch(4, 8, 1);
    for (int index = 0; index < SCHEDULERS; index = grid_next(index)) {
        int events[NET_LAYERS][2] = {0};
        stc_trainer *trainer =
            net_trainer(n, batch,
                        (stc_trainer_options){.ranks = 1,
                                              .scheduler = scheduler_number(index),
                                              .recompute = STC_RECOMPUTE_ALWAYS,
                                              .hook = {count_event, events}});
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        stc_trainer_destroy(trainer);
        for (int layer = 0; layer < n->layer_count; layer++)
            cr_assert(events[layer][0] == 4 && events[layer][1] == 4, "layer %d", layer);
    }
}

// ---- The bits ----

typedef struct ending {
    double losses[2];
    stc_tensor weights[NET_PARAMETERS];
    stc_rank_memory memory; // of the fullest rank
    bool has_runs, keeps_some, nests, selective;
} ending;

// NULL if it does not fit.
static const ending *train(const net *n, const stc_batch batches[2], stc_trainer_options options) {
    options.optimizer = stc_adamw(0.01);
    options.threads = 1;
    stc_trainer *trainer = NULL;
    stc_status status = net_try_trainer(n, batches[0], options, &trainer);
    if (status && options.memory_limit) {
        EXPECT_ERROR(status, STC_INVALID, "its memory limit is");
        return NULL;
    }
    EXPECT_OK(status);
    ending *end = lasting(sizeof *end);
    stc_layout layout = stc_trainer_layout(trainer);
    for (int rank = 0; rank < layout.ranks * layout.replicas; rank++)
        if (stc_trainer_memory(trainer, rank).planned_bytes > end->memory.planned_bytes)
            end->memory = stc_trainer_memory(trainer, rank);
    end->selective = layout.selective;
    for (int stage = 0; stage < layout.stages; stage++) {
        stc_stage_recomputation r = layout.recomputation[stage];
        end->has_runs |= r.in_backward > 0;
        end->keeps_some |= r.in_backward && !r.before_backward;
        end->nests |= r.in_backward + r.before_backward > layout.layers_per_stage[stage];
    }
    for (int step = 0; step < 2; step++) {
        stc_result result;
        EXPECT_OK(stc_trainer_step(trainer, batches[step], &result));
        end->losses[step] = result.loss;
    }
    for (int i = 0; i < n->parameter_count; i++)
        end->weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_same_ending(const net *n, const ending *actual, const ending *expected) {
    cr_assert(actual->losses[0] == expected->losses[0] && actual->losses[1] == expected->losses[1]);
    for (int i = 0; i < n->parameter_count; i++)
        expect_close(&actual->weights[i], &expected->weights[i], 0, "a weight");
}

static stc_trainer_options draw_layout(tangle *dice) {
    stc_trainer_options options = {.recompute = STC_RECOMPUTE_NEVER};
    options.ranks = 1 + tangle_draw(dice, 2);
    options.scheduler = scheduler_number(tangle_draw(dice, SCHEDULERS));
    options.replicas = 1 + tangle_draw(dice, 2);
    options.sharding.strategy = STC_SHARD_NONE + tangle_draw(dice, 3);
    options.sharding.exact = !tangle_draw(dice, 4);
    options.sharding.wrap = tangle_draw(dice, 3) ? STC_WRAP_LAYERS : STC_WRAP_SIZE;
    options.sharding.unit_bytes = options.sharding.wrap == STC_WRAP_SIZE ? 3000 : 0;
    options.offload = tangle_draw(dice, 3) ? 0 : STC_OFFLOAD_ACTIVATIONS;
    options.precision.parameters = tangle_draw(dice, 4) ? STC_F32 : STC_BF16;
    return options;
}

Test(recompute, no_mode_changes_a_bit_of_random_models_under_random_layouts) {
    stc_batch batches[] = {vector_batch(STC_F32, 7, 1), vector_batch(STC_F32, 3, 2)};
    int cases = 0, with_runs = 0, selective = 0;
    for (int seed = 0; seed < 60; seed = grid_next(seed), cases++) {
        net *n = tangled_net(STC_F32, seed);
        n->dropout = 0.2;
        stc_trainer_options options = draw_layout(&(tangle){.seed = (uint64_t)seed});
        const ending *expected = train(n, batches, options);
        options.recompute = STC_RECOMPUTE_SELECTIVE;
        const ending *actual = train(n, batches, options);
        expect_same_ending(n, actual, expected);
        selective += actual->selective;
        options.recompute = seed % 2 ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_EXCEPT_LAST;
        actual = train(n, batches, options);
        expect_same_ending(n, actual, expected);
        with_runs += actual->has_runs;
    }
    cr_assert(with_runs > cases / 3 && selective > cases / 3, "%d and %d", with_runs, selective);
}

Test(recompute, nor_does_anything_that_the_planner_chooses_as_memory_shrinks) {
    net *n = transformer(STC_F32, 6);
    n->dropout = 0.2;
    stc_batch batches[] = {token_batch(12, 48, 1), token_batch(12, 48, 2)};
    ending met = {0};
    for (int seed = -1; seed < 8; seed = grid_next(seed)) {
        stc_trainer_options options =
            seed < 0 ? (stc_trainer_options){.ranks = 1, .scheduler = stc_scheduler_find("gpipe")}
                     : draw_layout(&(tangle){.seed = (uint64_t)seed});
        options.recompute = STC_RECOMPUTE_AUTO;
        const ending *expected = train(n, batches, options), *last = expected;
        for (int turn = 0; last && turn < 12; turn++) {
            options.memory_limit = last->memory.planned_bytes - last->memory.activation_bytes / 4;
            last = train(n, batches, options);
            if (!last)
                break;
            cr_assert_leq(last->memory.planned_bytes, options.memory_limit);
            expect_same_ending(n, last, expected);
            met.selective |= last->selective;
            met.keeps_some |= last->keeps_some;
            met.nests |= last->nests;
        }
    }
    cr_assert(met.selective && met.keeps_some && met.nests);
}

static stc_status put_weights_last_and_reverse_them(stc_schedule *schedule, int ranks, int count) {
    for (int stage = 0; stage < ranks; stage++)
        for (stc_action_kind kind = STC_FORWARD; kind <= STC_WEIGHT_GRADIENT; kind++)
            for (int i = 0; i < count; i++)
                stc_schedule_append(
                    schedule,
                    (stc_action){stage, kind, kind == STC_WEIGHT_GRADIENT ? count - 1 - i : i});
    return STC_OK;
}

Test(recompute, nor_where_a_schedule_adds_weight_gradients_in_an_order_of_its_own) {
    const net *n = transformer(STC_F32, 4);
    stc_batch batches[] = {token_batch(5, 16, 1), token_batch(5, 16, 2)};
    stc_scheduler reversed = {.name = "reversed", .generate = put_weights_last_and_reverse_them};
    stc_trainer_options options = {
        .ranks = 2, .scheduler = &reversed, .recompute = STC_RECOMPUTE_ALWAYS};
    const ending *actual = train(n, batches, options);
    cr_assert(actual->has_runs);
    expect_same_ending(n, actual, train(n, batches, (stc_trainer_options){.ranks = 1}));
}
