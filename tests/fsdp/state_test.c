// State in and out, and the memory that it takes.
#include "fsdp/world.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum { HIDDEN = 1000, ELEMENTS = HIDDEN * WIDTH, PARAMETERS = 6 };

static void mlp(net_context *c, stc_tuple *tuple) {
    stc_value h = stc_tanh(
        c->graph, stc_linear(c->graph, tuple->values[0], net_use(c, c->argument), STC_ABSENT));
    tuple->values[0] =
        stc_scale(c->graph, stc_matmul(c->graph, h, net_use(c, c->argument + 1), STC_ABSENT), 0.1);
}

static net *deep_net(int layers) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < layers; i++) {
        net_add_layer(n, mlp, net_add_parameter(n, HIDDEN, WIDTH));
        net_add_parameter(n, HIDDEN, WIDTH);
    }
    net_add_layer(n, fit_y, 0);
    return n;
}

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
    for (int variant = 0; variant < 3 * STRATEGIES; variant++) {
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

static stc_status count_reads(void *context, const stc_parameter_info *parameter, int64_t first,
                              int64_t count, void *out_data) {
    (void)parameter, (void)first;
    atomic_fetch_add((atomic_long *)context, count);
    memset(out_data, 0, (size_t)count * sizeof(float));
    return STC_OK;
}

static stc_rank_memory memory_of(stc_trainer_options options, stc_strategy *out_strategy) {
    atomic_long read = 0;
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    stc_batch batch = vector_batch(STC_F32, 8, 1);
    options.optimizer = stc_adamw(0.01);
    options.weights = (stc_weight_source){count_reads, &read};
    options.scheduler = options.scheduler ? options.scheduler : stc_scheduler_find("1f1b");
    EXPECT_OK(net_model(deep_net(30), &model));
    EXPECT_OK(stc_trainer_create(model, batch, &options, &trainer));
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_rank_memory memory = stc_trainer_memory(trainer, 1);
    cr_assert_eq(memory.peak_bytes, memory.planned_bytes);
    cr_assert_eq(atomic_load(&read), 60L * ELEMENTS, "each element is read by one rank alone");
    if (out_strategy)
        *out_strategy = stc_trainer_layout(trainer).sharding.strategy;
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return memory;
}

Test(memory, under_full_no_rank_holds_the_model_and_it_is_chosen_where_grad_op_does_not_fit) {
    const int64_t model_bytes = 60L * ELEMENTS * (int64_t)sizeof(float);
    stc_strategy chosen = STC_SHARD_AUTO;
    cr_assert_gt(memory_of((stc_trainer_options){.replicas = 8}, &chosen).planned_bytes,
                 2 * model_bytes);
    cr_assert_eq(chosen, STC_SHARD_GRAD_OP);
    // Weights, gradients and two moments, with their activations, in less than the weights alone.
    cr_assert_lt(
        memory_of((stc_trainer_options){.replicas = 8, .memory_limit = model_bytes}, &chosen)
            .planned_bytes,
        model_bytes);
    cr_assert_eq(chosen, STC_SHARD_FULL);
}

Test(memory, each_offload_moves_its_own_kind_off_the_device) {
    stc_trainer_options options = {.replicas = 2,
                                   .sharding.strategy = STC_SHARD_FULL,
                                   .scheduler = stc_scheduler_find("gpipe")};
    stc_rank_memory kept = memory_of(options, NULL);
    cr_assert_eq(kept.offloaded_bytes, 0);
    options.offload = STC_OFFLOAD_OPTIMIZER;
    stc_rank_memory moved = memory_of(options, NULL);
    cr_assert(moved.optimizer_bytes == 0 && moved.offloaded_bytes == kept.optimizer_bytes);
    options.offload = STC_OFFLOAD_PARAMETERS;
    moved = memory_of(options, NULL);
    cr_assert(moved.weight_bytes == 0 && moved.offloaded_bytes == kept.weight_bytes);
    options.offload = STC_OFFLOAD_ACTIVATIONS;
    moved = memory_of(options, NULL);
    cr_assert(moved.activation_bytes < kept.activation_bytes / 2 &&
              moved.offloaded_bytes > kept.activation_bytes / 2);
}
