// The verifier refuses a program in which the ranks of a group could meet different collectives.
#include "support/lowered.h"

#include "graph/rank_context.h"
#include "program/verify.h"

static lowered *sound;
static unrolled *ranks[2];

// Its argument is the axis.
static void sum_over_ranks(net_context *c, stc_tuple *tuple) {
    stc_group *group = stc_mesh_group(c->graph, (stc_mesh_axis)c->argument);
    tuple->values[0] = stc_all_reduce(c->graph, group, tuple->values[0], STC_SUM);
}

// Rank 0 has only the layer that reads the batch.
static void make_program(stc_mesh_axis axis) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, sum_over_ranks, (int)axis);
    net_add_layer(n, fit_y, 0);
    sound = lower_net(
        n, vector_batch(STC_F32, 3, 1),
        (stc_placement_options){.compiled.partitioning = {.dp = 2, .cp = 1, .tp = 2, .slices = 1},
                                .scheduler = stc_scheduler_find("1f1b"),
                                .ranks = 2,
                                .replicas = 2,
                                .recompute = STC_RECOMPUTE_NEVER,
                                .sharding.strategy = STC_SHARD_FULL});
    for (int rank = 0; rank < 2; rank++)
        ranks[rank] = unroll(&sound->program, rank);
}

static void clear_program(void) {
    lowered_clear(sound);
}

TestSuite(verify_collectives, .fini = clear_program);

// Gives how many it has changed. An opcode of -1 stands for all.
static int change(int rank, int opcode, stc_condition from, stc_condition to) {
    int changed = 0;
    for (int at = 0; at < ranks[rank]->instructions.count; at++) {
        stc_instruction *instruction = &ranks[rank]->instructions.items[at];
        if (instruction->condition == from && (opcode < 0 || (int)instruction->opcode == opcode)) {
            instruction->condition = to;
            changed++;
        }
    }
    return changed;
}

static void expect_fault(const char *words) {
    for (int rank = 0; rank < 2; rank++)
        assemble(ranks[rank], &sound->program, rank);
    EXPECT_ERROR(stc_program_verify(&sound->program, &(stc_memory_meter){0}), STC_FAILED, words);
}

Test(verify_collectives, replicas_that_skip_a_layer_with_a_collective_among_them) {
    make_program(STC_AXIS_DP);
    for (int rank = 0; rank < 2; rank++) {
        cr_assert(change(rank, -1, STC_IF_ROUND, STC_IF_ROWS));
        change(rank, -1, STC_IF_EMPTY_ROUND, STC_IF_EMPTY);
    }
    expect_fault("(stage 1, micro-batch 0) has a collective among replicas, and only some of them "
                 "would run it");
}

Test(verify_collectives, but_they_do_skip_one_whose_collectives_are_along_tp) {
    make_program(STC_AXIS_TP);
    int skipped = 0;
    for (int at = 0; at < ranks[1]->instructions.count; at++) {
        const stc_instruction *instruction = &ranks[1]->instructions.items[at];
        skipped +=
            instruction->collective_axes == STC_ALONG_TP && instruction->condition == STC_IF_ROWS;
    }
    cr_expect_geq(skipped, 3);
}

Test(verify_collectives, replicas_that_skip_one_of_fsdps) {
    make_program(STC_AXIS_TP);
    cr_assert(change(1, STC_DO_START, STC_ALWAYS, STC_IF_ROWS) &&
              change(1, STC_DO_FINISH, STC_ALWAYS, STC_IF_ROWS));
    expect_fault("only some of them would run it");
}

Test(verify_collectives, or_only_the_wait_for_it) {
    make_program(STC_AXIS_TP);
    cr_assert(change(1, STC_DO_FINISH, STC_ALWAYS, STC_IF_ROWS));
    expect_fault("waits under another condition");
}

Test(verify_collectives, a_reduction_of_gradients_that_an_empty_replica_has_not_cleared) {
    make_program(STC_AXIS_TP);
    cr_assert(change(1, STC_DO_CLEAR, STC_IF_EMPTY, STC_IF_ROWS));
    expect_fault("reads a buffer that a replica without rows has not written");
}

Test(verify_collectives, a_layer_before_the_collective_whose_input_only_replicas_with_rows_copy) {
    make_program(STC_AXIS_DP);
    cr_assert(change(0, STC_DO_H2D, STC_IF_ROUND, STC_IF_ROWS));
    expect_fault("reads a buffer that a replica without rows has not written");
}

Test(verify_collectives, an_earlier_stage_that_empty_replicas_skip) {
    make_program(STC_AXIS_DP);
    cr_assert(change(0, -1, STC_IF_ROUND, STC_IF_ROWS));
    expect_fault("meets a transfer that has another condition");
}

// Whether a round is sound that has the program's shape beside one of two rows, and beside none.
static void expect_round(stc_mesh_axis axis, bool is_sound) {
    make_program(axis);
    stc_compiled_model *wider = NULL;
    stc_compiled_model_key key = {
        .mode = STC_TRAIN, .batch = vector_batch(STC_F32, 3, 1), .rows = 2};
    EXPECT_OK(stc_model_compile(&sound->placement.options.compiled, &key, &wider));
    const stc_model_signature *own = &sound->compiled->signature, copy = *own;
    EXPECT_OK(stc_verify_round(own, &copy));
    if (is_sound) {
        EXPECT_OK(stc_verify_round(own, &wider->signature));
        EXPECT_OK(stc_verify_round(own, NULL));
    } else {
        EXPECT_ERROR(stc_verify_round(own, &wider->signature), STC_FAILED,
                     "layer 2 has other collectives");
        EXPECT_ERROR(stc_verify_round(own, NULL), STC_FAILED, "would miss its collectives");
    }
    stc_compiled_model_destroy(wider);
}

Test(verify_collectives, a_round_that_mixes_shapes_or_lacks_a_replica) {
    expect_round(STC_AXIS_DP, false);
}

Test(verify_collectives, which_is_sound_without_collectives_among_replicas) {
    expect_round(STC_AXIS_TP, true);
}
