// Rare long rows, whose rounds take passes of their own.
#include "io/trace/recorded.h"
#include "support/grid.h"
#include "support/world.h"

#include <math.h>
#include <stdio.h>

SCRATCH_SUITE(long_rows);

enum { ROWS = 11, POSITIONS = 48, USUAL = 8 };

// Bit i of `long_ones` makes row i long.
static stc_batch batch_with(unsigned long_ones, int positions) {
    stc_batch plain = token_batch(ROWS, positions, long_ones);
    stc_batch_tensor *tensors = lasting(3 * sizeof *tensors);
    int32_t *lengths = lasting(ROWS * sizeof *lengths);
    for (int row = 0; row < ROWS; row++)
        lengths[row] = long_ones >> row & 1 ? positions - row % 3 * 15 : USUAL - row % 4;
    memcpy(tensors, plain.tensors, 2 * sizeof *tensors);
    tensors[2] = (stc_batch_tensor){"lengths", STC_TYPE(STC_I32, ROWS), lengths, 0};
    for (int at = 0; at < ROWS * positions; at++)
        if (at % positions >= lengths[at / positions])
            ((int64_t *)tensors[1].data)[at] = STC_IGNORE;
    return (stc_batch){tensors, 3};
}

// None, the first, the last, one between, two side by side, every other one, and all.
static const unsigned placings[] = {0, 1, 1 << (ROWS - 1), 1 << 4, 3 << 5, 0x555, 0x7ff};

static stc_trainer_options layout_number(int variant) {
    int replicas = 1 + variant / 2 % 3 * (variant % 2);
    return (stc_trainer_options){.ranks = 1 + variant % 3 % 2 * (1 + variant / 7 % 2),
                                 .replicas = replicas,
                                 .threads = 1,
                                 .scheduler = scheduler_number(variant % SCHEDULERS),
                                 .recompute = STC_RECOMPUTE_NEVER + variant / 4 % 3,
                                 .sharding = sharding_number(variant / 3 % STRATEGIES, replicas),
                                 .offload = variant % 5 ? 0 : ALL_OFFLOADS,
                                 .micro_batch_rows = 1 + variant / 5 % 2,
                                 .row_lengths = "lengths",
                                 .usual_row_length = USUAL};
}

Test(long_rows, wherever_they_fall_the_result_is_that_of_the_plain_model) {
    for (int variant = 0; variant < 14; variant = grid_next(variant)) {
        stc_batch batch = batch_with(placings[variant / 2], POSITIONS);
        expect_equals_plain(transformer(STC_F32, 2), &batch, 1, layout_number(variant));
    }
}

static stc_trainer *trained_on_every_placing(const net *n, stc_trainer_options options) {
    options.optimizer = stc_adamw(0.01);
    options.sharding.exact = true;
    stc_trainer *trainer = net_trainer(n, batch_with(0, POSITIONS), options);
    int64_t planned = stc_trainer_memory(trainer, 0).peak_bytes;
    for (int i = 0; i < STC_COUNT(placings); i++)
        EXPECT_OK(stc_trainer_step(trainer, batch_with(placings[i], POSITIONS), NULL));
    cr_assert_eq(stc_trainer_memory(trainer, 0).peak_bytes, planned);
    return trainer;
}

Test(long_rows, every_layout_gives_the_bits_of_one_pass_and_allocates_nothing_more) {
    net *n = transformer(STC_F32, 2);
    n->dropout = 0.1;
    for (int rows = 1; rows <= 2; rows++) {
        stc_trainer *whole = trained_on_every_placing(
            n,
            (stc_trainer_options){.ranks = 1, .micro_batch_rows = rows, .row_lengths = "lengths"});
        for (int variant = rows; variant < 15; variant = grid_next(variant + 1)) {
            stc_trainer_options options = layout_number(variant);
            options.micro_batch_rows = rows;
            stc_trainer *parted = trained_on_every_placing(n, options);
            for (int i = 0; i < n->parameter_count; i++) {
                stc_tensor actual = trainer_weights(parted, i),
                           expected = trainer_weights(whole, i);
                expect_close(&actual, &expected, 0, "a weight");
            }
            stc_trainer_destroy(parted);
        }
        stc_trainer_destroy(whole);
    }
}

static int64_t activations_of(const char *schedule, int ranks, int64_t usual, int rows) {
    stc_batch example = batch_with(0, 1024);
    for (int i = 0; i < example.count; i++)
        ((stc_batch_tensor *)example.tensors)[i].type.shape[0] = rows;
    stc_trainer_options options = {.ranks = ranks,
                                   .scheduler = stc_scheduler_find(schedule),
                                   .layers_per_stage = (int[]){3, 2, 2, 3},
                                   .stage_count = 4,
                                   .recompute = STC_RECOMPUTE_NEVER,
                                   .row_lengths = "lengths",
                                   .usual_row_length = usual};
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, 4), &model));
    EXPECT_OK(stc_trainer_plan(model, example, &options, NULL, &trainer));
    int64_t bytes = stc_trainer_memory(trainer, 0).activation_bytes;
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return bytes;
}

Test(long_rows, a_step_needs_the_memory_of_one_long_micro_batch) {
    static const char *const schedules[] = {"gpipe", "1f1b", "zb1p"};
    for (int i = 0; i < STC_COUNT(schedules); i++) {
        int64_t one = activations_of(schedules[i], 4, 0, 1);
        cr_expect_eq(activations_of(schedules[i], 4, USUAL, 64), one, "%s", schedules[i]);
        cr_expect_gt(activations_of(schedules[i], 4, 0, 64), 2 * one, "%s", schedules[i]);
    }
}

Test(long_rows, their_passes_pass_the_audit) {
    for (int variant = 0; variant < 28; variant = grid_next(variant)) {
        stc_batch batch = batch_with(placings[2 + variant % 3], POSITIONS);
        stc_trainer *trainer = net_trainer(transformer(STC_F32, 2), batch, layout_number(variant));
        stc_trainer_record(trainer, true);
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        cr_assert_geq(stc_trainer_timeline(trainer).pass_count, 2);
        save_trace(trainer);
        char what[32];
        snprintf(what, sizeof what, "variant %d", variant);
        expect_clean(what);
    }
}

Test(long_rows, the_plan_has_room_to_record_the_passes_around_one) {
    for (int variant = 0; variant < 14; variant = grid_next(variant)) {
        stc_batch batch = batch_with(1 << 4, POSITIONS);
        stc_trainer *trainer = net_trainer(transformer(STC_F32, 2), batch, layout_number(variant));
        stc_trainer_record(trainer, true);
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        cr_expect_lt(stc_trainer_timeline(trainer).count * (int64_t)sizeof(stc_span),
                     stc_trainer_memory(trainer, 0).timeline_bytes, "variant %d", variant);
        stc_trainer_destroy(trainer);
    }
}

static net_layer *first_layer;

// They take no gradient, so only the loss shows them.
static void embed_and_add_offsets(net_context *c, stc_tuple *tuple) {
    first_layer(c, tuple);
    net_loss(c, "offsets", stc_sum(c->graph, net_input(c, "offsets")), STC_PER_ROW, NULL);
}

Test(long_rows, a_loss_that_is_not_finite_in_an_early_pass_leaves_the_weights_alone) {
    net *n = transformer(STC_F32, 1);
    first_layer = n->layers[0].forward;
    n->layers[0].forward = embed_and_add_offsets;
    float offsets[ROWS] = {INFINITY};
    stc_batch_tensor tensors[4] = {[3] = {"offsets", STC_TYPE(STC_F32, ROWS), offsets, 0}};
    memcpy(tensors, batch_with(1 << 4, POSITIONS).tensors, 3 * sizeof *tensors);
    stc_batch batch = {tensors, 4};
    stc_trainer_options options = layout_number(1);
    options.optimizer = stc_sgd(0.1);
    stc_trainer *trainer = net_trainer(n, batch, options);
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_NOT_FINITE, "the loss is infinite");
    stc_tensor weights = trainer_weights(trainer, 0);
    expect_close(&weights, &n->weights[0], 0, "a weight");
    offsets[0] = 0;
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_trainer_destroy(trainer);
}
