// State in and out.
#include "support/grid.h"
#include "support/world.h"

#include <math.h>
#include <string.h>

enum { ELEMENTS = HIDDEN * WIDTH, PARAMETERS = 6 };

static const stc_optimizer_group slow = {.rate_factor = 0.1, .weight_decay = 0.5};

// Parameter 1 is in a group of its own, 2 is a buffer, and 3 is ignored and frozen.
static stc_trainer *stateful_trainer(int ranks, int replicas, int strategy, int64_t first_step) {
    net *n = deep_net(PARAMETERS / 2);
    n->options[1].group = 1;
    n->options[2].buffer = n->options[3].ignored = n->options[3].frozen = true;
    for (int i = 0; first_step > 1 && i < PARAMETERS; i++)
        memset(n->weights[i].data, 0, sizeof(float) * ELEMENTS);
    stc_trainer_options options = {.ranks = ranks,
                                   .replicas = replicas,
                                   .sharding = sharding_number(strategy, replicas),
                                   .optimizer = stc_adamw(0.01),
                                   .groups = &slow,
                                   .group_count = 1,
                                   .first_step = first_step,
                                   .offload = strategy % 2 * ALL_OFFLOADS};
    options.sharding.exact = true;
    return net_trainer(n, vector_batch(STC_F32, 5, 1), options);
}

static void take_steps(stc_trainer *trainer, int count) {
    for (int step = 0; step < count; step++)
        EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 5, 1), NULL));
}

static const stc_state kept_states[] = {STC_WEIGHTS, STC_FIRST_MOMENT, STC_SECOND_MOMENT};

static int rank_count(const stc_trainer *trainer) {
    return stc_trainer_layout(trainer).ranks * stc_trainer_layout(trainer).replicas;
}

static void move_full(stc_trainer *from, stc_trainer *to, stc_state state) {
    for (int i = 0; i < PARAMETERS; i++) {
        const char *name =
            stc_model_parameter(stc_trainer_model(from), (stc_parameter){i + 1})->name;
        stc_parameter same = stc_model_find_parameter(stc_trainer_model(to), name);
        EXPECT_OK(
            stc_trainer_write(to, state, same, 0, ELEMENTS, trainer_state(from, state, i).data));
    }
}

static void move_sharded(stc_trainer *from, stc_trainer *to, stc_state state) {
    static float data[ELEMENTS];
    for (int n = 0; n < rank_count(from) * PARAMETERS; n++) {
        stc_parameter parameter = {1 + n % PARAMETERS};
        stc_shard shard = stc_trainer_shard(from, state, parameter, n / PARAMETERS);
        EXPECT_OK(stc_trainer_read_shard(from, state, parameter, n / PARAMETERS, data));
        EXPECT_OK(stc_trainer_write(to, state, parameter, shard.first, shard.count, data));
    }
}

static void move_local(stc_trainer *from, stc_trainer *to, stc_state state) {
    for (int unit = 0; unit < stc_trainer_unit_count(from); unit++) {
        cr_assert_str_eq(stc_trainer_unit_name(from, unit), stc_trainer_unit_name(to, unit));
        for (int rank = 0; rank < rank_count(from); rank++) {
            void *data = lasting(stc_trainer_local_bytes(from, state, unit, rank));
            EXPECT_OK(stc_trainer_read_local(from, state, unit, rank, data));
            EXPECT_OK(stc_trainer_write_local(to, state, unit, rank, data));
        }
    }
}

Test(state, it_comes_out_full_sharded_or_local_and_the_run_goes_on_to_the_bit_at_another_size) {
    void (*const movers[])(stc_trainer *, stc_trainer *, stc_state) = {move_full, move_sharded,
                                                                       move_local};
    // A seventh of so few would leave a mover out.
    for (int variant = 0; variant < 3 * STRATEGIES;
         variant = grid_next_of(variant, GRID_STRIDE > 1 ? 3 : 1)) {
        int strategy = variant % STRATEGIES, mover = variant / STRATEGIES;
        stc_trainer *first = stateful_trainer(1, 4, strategy, 1);
        stc_trainer *second = movers[mover] == move_local
                                  ? stateful_trainer(1, 4, strategy, 3)
                                  : stateful_trainer(2, 3, (strategy + 1) % STRATEGIES, 3);
        take_steps(first, 2);
        EXPECT_OK(stc_trainer_evaluate(second, vector_batch(STC_F32, 5, 1),
                                       NULL)); // gathers the old weights
        for (int s = 0; s < STC_COUNT(kept_states); s++)
            movers[mover](first, second, kept_states[s]);
        for (stc_parameter p = {1}; p.id <= PARAMETERS; p.id++)
            EXPECT_OK(stc_trainer_set_updates(second, p, stc_trainer_updates(first, p)));
        take_steps(first, 2);
        take_steps(second, 2);
        for (int n = 0; n < PARAMETERS * STC_COUNT(kept_states); n++) {
            stc_tensor actual = trainer_state(second, kept_states[n % 3], n / 3);
            stc_tensor expected = trainer_state(first, kept_states[n % 3], n / 3);
            expect_close(&actual, &expected, 0, "the state");
        }
        stc_trainer_destroy(first);
        stc_trainer_destroy(second);
    }
}

Test(state, a_group_has_its_own_rate_and_decay_and_a_parameter_can_be_frozen_after_sharding) {
    net *n = deep_net(2);
    n->options[1].group = 1;
    stc_batch batch = vector_batch(STC_F32, 3, 1);
    stc_trainer *trainer = net_trainer(n, batch,
                                       (stc_trainer_options){.replicas = 3,
                                                             .optimizer = stc_sgd(1),
                                                             .groups = &slow,
                                                             .group_count = 1,
                                                             .sharding.strategy = STC_SHARD_FULL});
    cr_assert_eq(stc_trainer_group_of(trainer, (stc_parameter){2}).weight_decay, 0.5);
    EXPECT_OK(stc_trainer_freeze(trainer, (stc_parameter){3}, true));
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));

    const outcome *plain = net_run_plain(n, n->weights, batch);
    double squares = 0;
    for (int i = 0; i < 4; i++) {
        stc_tensor expected = lasting_copy(&n->weights[i]), actual = trainer_weights(trainer, i);
        for (int64_t e = 0; i != 2 && e < ELEMENTS; e++) {
            double w = stc_tensor_get(&expected, e), g = stc_tensor_get(&plain->gradients[i], e);
            stc_tensor_set(&expected, e, i == 1 ? w - 0.1 * (g + 0.5 * w) : w - g);
            squares += g * g;
        }
        expect_close(&actual, &expected, i == 2 ? 0 : rounding_of(STC_F32), "a weight");
    }
    cr_assert_float_eq(result.gradient_norm, sqrt(squares), 1e-5);
    stc_trainer_destroy(trainer);
}

// A world's ranks take one step, are given other weights, and take their gradients there.
static stc_status write_and_read_back(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    const stc_tensor *gradients = run->context;
    STC_TRY(stc_trainer_step(trainer, run->batch, NULL));
    for (int i = 0; i < run->net->parameter_count; i++)
        STC_TRY(stc_trainer_write(trainer, STC_WEIGHTS, (stc_parameter){i + 1}, 0, ELEMENTS,
                                  run->net->weights[i].data));
    STC_TRY(stc_trainer_backward(trainer, run->batch, NULL));
    return stc_trainer_read(trainer, STC_GRADIENT, (stc_parameter){1}, 0, ELEMENTS,
                            gradients[rank].data);
}

Test(state, in_a_world_weights_are_written_back_and_gradients_are_summoned_on_every_rank) {
    enum { RANKS = 8 };
    stc_tensor gradients[RANKS];
    world_run run = {.net = deep_net(2),
                     .batch = vector_batch(STC_F32, 5, 1),
                     .drive = write_and_read_back,
                     .context = gradients};
    const outcome *plain = net_run_plain(run.net, run.net->weights, run.batch);
    for (int strategy = 0; strategy < STRATEGIES; strategy++) {
        for (int rank = 0; rank < RANKS; rank++)
            gradients[rank] = lasting_tensor(run.net->weights[0].type);
        run.options = (stc_trainer_options){
            .replicas = 4, .sharding = sharding_number(strategy, 4), .optimizer = stc_sgd(1)};
        EXPECT_OK(run_world(&run, RANKS));
        for (int rank = 0; rank < RANKS; rank++)
            expect_close(&gradients[rank], &plain->gradients[0], rounding_of(STC_F32),
                         "a gradient");
    }
}
