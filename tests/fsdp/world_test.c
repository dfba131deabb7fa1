// Ranks that each have a trainer of their own, as under a launcher.
#include "support/world.h"

enum { RANKS = 4, ELEMENTS = VOCABULARY * WIDTH };

typedef struct findings {
    stc_result results[RANKS];
    float weights[RANKS][ELEMENTS];
    float logits[RANKS][5 * 3 * VOCABULARY];
    int64_t spans[RANKS];
    int64_t peaks[RANKS];
} findings;

static stc_status use_trainer(stc_trainer *trainer, stc_batch batch, findings *f, int rank) {
    stc_trainer_record(trainer, true);
    STC_TRY(stc_trainer_step(trainer, batch, NULL));
    STC_TRY(stc_trainer_step(trainer, batch, &f->results[rank]));
    STC_TRY(stc_trainer_predict(
        trainer, batch, &(stc_tensor){STC_TYPE(STC_F32, 5, 3, VOCABULARY), f->logits[rank]}, 1));
    f->spans[rank] = stc_trainer_timeline(trainer).count;
    stc_rank_memory memory = stc_trainer_memory(trainer, RANKS - 1);
    f->peaks[rank] = memory.peak_bytes - memory.program_bytes; // threads share some of those
    // The last rank does not want the weights.
    return stc_trainer_read(trainer, STC_WEIGHTS, (stc_parameter){1}, 0, ELEMENTS,
                            rank < RANKS - 1 ? f->weights[rank] : NULL);
}

static stc_status drive_all(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    return use_trainer(trainer, run->batch, run->context, rank);
}

Test(world, a_users_transport_carries_a_whole_run_and_every_rank_gets_what_threads_get) {
    net *n = transformer(STC_F32, 1);
    n->dropout = 0.1;
    for (int index = 0; index < STRATEGIES; index++) {
        findings *threads = lasting(sizeof *threads), *ranks = lasting(sizeof *ranks);
        world_run run = {.net = n,
                         .batch = token_batch(5, 3, 1),
                         .drive = drive_all,
                         .context = ranks,
                         .options = {.ranks = 2,
                                     .replicas = 2,
                                     .scheduler = stc_scheduler_find("zb1p"),
                                     .layers_per_stage = (int[]){2, 2},
                                     .stage_count = 2,
                                     .sharding = sharding_number(index, 2),
                                     .optimizer = stc_adamw(0.01)}};
        stc_trainer *trainer = net_trainer(n, run.batch, run.options);
        EXPECT_OK(use_trainer(trainer, run.batch, threads, 0));
        stc_trainer_destroy(trainer);
        EXPECT_OK(run_world(&run, RANKS));
        for (int rank = 0; rank < RANKS; rank++) {
            cr_assert(ranks->results[rank].loss == threads->results[0].loss &&
                      ranks->results[rank].gradient_norm == threads->results[0].gradient_norm);
            cr_assert_arr_eq(ranks->logits[rank], threads->logits[0], sizeof threads->logits[0]);
            for (int i = 0; i < ELEMENTS; i++)
                cr_assert_eq(ranks->weights[rank][i],
                             rank < RANKS - 1 ? threads->weights[0][i] : 0);
            cr_assert(ranks->spans[rank] == threads->spans[0] &&
                      ranks->peaks[rank] == threads->peaks[0]);
        }
    }
}

static const net *other_net;

static void give_rank_1_the_other_net(int rank, const net **n, stc_trainer_options *options) {
    (void)options;
    *n = rank == 1 ? other_net : *n;
}

static void give_rank_1_another_seed(int rank, const net **n, stc_trainer_options *options) {
    (void)n;
    options->seed = (uint64_t)rank;
}

static net *two_units(bool swapped) {
    net *n = dense_net(STC_F32, 2);
    for (int i = 0; i < 2; i++) {
        n->units_begun[i] = n->units_ended[i] = 1;
        n->layers[1 + i].argument = swapped ? 1 - i : i;
    }
    return n;
}

static stc_status list_units(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)run, (void)rank, (void)s;
    return stc_fail(STC_FAILED, "%s, then %s", stc_trainer_unit_name(trainer, 0),
                    stc_trainer_unit_name(trainer, 1));
}

Test(world, units_follow_the_order_of_execution_and_ranks_that_disagree_are_told_both_sides) {
    world_run run = {.net = two_units(true),
                     .batch = vector_batch(STC_F32, 2, 1),
                     .drive = list_units,
                     .options.sharding = {.strategy = STC_SHARD_FULL, .wrap = STC_WRAP_HAND}};
    EXPECT_ERROR(run_world(&run, 1), STC_FAILED, "u1.0, then u0.0");

    run.adjust = give_rank_1_the_other_net;
    other_net = two_units(false);
    EXPECT_ERROR(run_world(&run, 2), STC_INVALID,
                 "rank 0 has \"unit 'u1.0' as number 0 in order of use, with 1 parameters\", but "
                 "rank 1 has \"unit 'u0.0'");
    run.net = dense_net(STC_F32, 3);
    other_net = dense_net(STC_F32, 2);
    EXPECT_ERROR(run_world(&run, 2), STC_INVALID,
                 "rank 0 has \"parameter 'p2' of f32[12, 12], in group 0\", but rank 1 has");
    run.adjust = give_rank_1_another_seed;
    EXPECT_ERROR(run_world(&run, 2), STC_INVALID,
                 "rank 0 has \"seed 0, from step 1\", but rank 1 has \"seed 1,");
}

Test(world, one_that_does_not_fit_the_layout_is_refused) {
    world_run run = {.net = dense_net(STC_F32, 2),
                     .batch = vector_batch(STC_F32, 2, 1),
                     .options = {.ranks = 2, .replicas = 2}};
    EXPECT_ERROR(run_world(&run, 3), STC_INVALID, "needs 4 ranks, but the launcher started 3");
    run.options.replicas = 0;
    EXPECT_ERROR(run_world(&run, 3), STC_INVALID, "2 does not divide the launcher's 3 ranks");
    EXPECT_OK(run_world(&run, 4));
}

// Parameter 0 is sharded, 1 is ignored and 2 is a buffer. Rank 1 has other weights for all three.
typedef struct own_values {
    float before[2][3][WIDTH * WIDTH];
    float ignored_after[2][WIDTH * WIDTH];
} own_values;

static stc_status read_own_values(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    own_values *v = run->context;
    for (int i = 0; i < 3; i++)
        STC_TRY(stc_trainer_read_shard(trainer, STC_WEIGHTS, (stc_parameter){i + 1}, rank,
                                       v->before[rank][i]));
    STC_TRY(stc_trainer_step(trainer, run->batch, NULL));
    return stc_trainer_read_shard(trainer, STC_WEIGHTS, (stc_parameter){2}, rank,
                                  v->ignored_after[rank]);
}

static net *with_local_parameters(float mark) {
    net *n = dense_net(STC_F32, 3);
    n->options[1].ignored = n->options[2].buffer = true;
    for (int i = 0; i < 3; i++)
        stc_tensor_set(&n->weights[i], 0, mark);
    return n;
}

Test(world,
     a_broadcast_gives_all_the_first_replicas_parameters_and_buffers_but_not_what_is_ignored) {
    for (int broadcast = 0; broadcast < 2; broadcast++) {
        other_net = with_local_parameters(0.25F);
        if (!broadcast) // replicas may then differ only in what is their own
            stc_tensor_set(&other_net->weights[0], 0, 0.5);
        own_values *v = lasting(sizeof *v);
        world_run run = {
            .net = with_local_parameters(0.5F),
            .batch = vector_batch(STC_F32, 2, 1),
            .context = v,
            .adjust = give_rank_1_the_other_net,
            .drive = read_own_values,
            .options = {.replicas = 2,
                        .sharding = {.strategy = STC_SHARD_NONE, .broadcast = broadcast},
                        .optimizer = stc_sgd(1)}};
        EXPECT_OK(run_world(&run, 2));
        for (int i = 0; i < 3; i++)
            cr_assert(v->before[0][i][0] == 0.5 &&
                      v->before[1][i][0] == (i == 0 || (broadcast && i == 2) ? 0.5 : 0.25));

        // Each replica has trained the ignored parameter on its own row, and sent nothing of it.
        cr_assert(v->ignored_after[0][1] != v->before[0][1][1] &&
                  v->ignored_after[0][1] != v->ignored_after[1][1]);
        cr_assert_eq(spy_count(run.seen, STC_REDUCE_SCATTER, "gradients"), 1);
    }
}
