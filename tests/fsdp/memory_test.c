// What sharding and offloading save.
#include "support/world.h"

#include <stdatomic.h>
#include <string.h>

enum { ELEMENTS = HIDDEN * WIDTH };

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
    options.weights = (stc_weight_source){count_reads, .context = &read};
    options.scheduler = options.scheduler ? options.scheduler : stc_scheduler_find("1f1b");
    EXPECT_OK(net_model(deep_net(30), &model));
    EXPECT_OK(stc_trainer_create(model, batch, &options, &trainer));
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_rank_memory memory = stc_trainer_memory(trainer, 0);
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
    stc_rank_memory roomy = memory_of((stc_trainer_options){.replicas = 8}, &chosen);
    cr_assert_gt(roomy.planned_bytes - roomy.program_bytes, 2 * model_bytes);
    cr_assert_eq(chosen, STC_SHARD_GRAD_OP);
    // Weights, gradients and two moments, with their activations, in less than the weights alone.
    stc_rank_memory tight = memory_of(
        (stc_trainer_options){.replicas = 8, .memory_limit = model_bytes + roomy.program_bytes},
        &chosen);
    cr_assert_lt(tight.planned_bytes - tight.program_bytes, model_bytes);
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

static int64_t tensor_bytes(stc_trainer_options options) {
    stc_rank_memory memory = memory_of(options, NULL);
    return memory.planned_bytes - memory.program_bytes;
}

Test(memory, offloading_lowers_the_whole_plan_where_the_strategy_is_left_open) {
    const int64_t model_bytes = 60L * ELEMENTS * (int64_t)sizeof(float);
    for (int replicas = 1; replicas <= 2; replicas++) {
        stc_trainer_options options = {.ranks = 1, .replicas = replicas};
        int64_t kept = tensor_bytes(options), share = model_bytes / replicas;
        options.offload = STC_OFFLOAD_OPTIMIZER;
        cr_assert_lt(tensor_bytes(options), kept - 2 * share * 9 / 10);
        options.offload = STC_OFFLOAD_PARAMETERS;
        cr_assert_lt(tensor_bytes(options), kept - share * 9 / 10);
    }
    stc_trainer_options unsharded = {
        .ranks = 1, .sharding.strategy = STC_SHARD_NONE, .offload = STC_OFFLOAD_PARAMETERS};
    cr_assert_eq(memory_of(unsharded, NULL).weight_bytes, 0);
}

// Each layer's weights have `shrinkage` fewer rows than those of the one before.
static int64_t transient_bytes(int64_t shrinkage) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < 10; i++) {
        net_add_layer(n, mlp, net_add_parameter(n, HIDDEN - i * shrinkage, WIDTH));
        net_add_parameter(n, HIDDEN - i * shrinkage, WIDTH);
    }
    net_add_layer(n, fit_y, 0);
    stc_trainer_options options = {.replicas = 2, .sharding.strategy = STC_SHARD_FULL};
    stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 2, 1), options);
    int64_t bytes = stc_trainer_memory(trainer, 0).activation_bytes;
    stc_trainer_destroy(trainer);
    return bytes;
}

Test(memory, under_full_units_of_many_sizes_take_no_more_room_than_if_all_were_the_largest) {
    cr_assert_leq(transient_bytes(90), transient_bytes(0));
}

// It is neither sharded nor cast, so layers read the copy that comes from the host.
Test(memory, a_plan_has_one_copy_of_the_offloaded_unit_in_use_and_of_each_that_is_prefetched) {
    enum { UNIT_BYTES = 2 * 12 * 1024 * 4 }; // each weight is rounded up to 1,024 elements
    stc_model *model = NULL;
    net *n = deep_net(12);
    for (int i = 2; i < n->parameter_count; i++) // or the update would take the most
        n->options[i].frozen = true;
    EXPECT_OK(net_model(n, &model));
    for (int variant = 0; variant < 4; variant++) {
        int64_t bytes[2];
        int ahead = 1 + variant % 2;
        for (int offloads = 0; offloads < 2; offloads++) {
            stc_trainer_options options = {
                .ranks = 1,
                .replicas = 1,
                .recompute = STC_RECOMPUTE_NEVER,
                .sharding = {.strategy = STC_SHARD_FULL, .prefetch_limit = ahead},
                .offload = offloads ? STC_OFFLOAD_PARAMETERS : 0};
            stc_cluster gpu = {.gpu = "h100-80gb", .gpus = 1, .nodes = 1};
            stc_trainer *trainer = NULL;
            EXPECT_OK(stc_trainer_plan(model, vector_batch(STC_F32, 2, 1), &options,
                                       variant / 2 ? &gpu : NULL, &trainer));
            bytes[offloads] = stc_trainer_memory(trainer, 0).activation_bytes;
            stc_trainer_destroy(trainer);
        }
        cr_expect_eq(bytes[1] - bytes[0], (1L + ahead) * UNIT_BYTES, "%d: %g", variant,
                     (double)(bytes[1] - bytes[0]) / UNIT_BYTES);
    }
    stc_model_destroy(model);
}
