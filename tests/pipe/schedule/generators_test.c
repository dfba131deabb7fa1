// The built-in schedules, against what their papers promise.
#include "support/grid.h"
#include "support/samples.h"

#include "pipe/schedule/simulate.h"

typedef struct figures {
    double idle; // the makespan less a rank's work, where its whole share costs 1, 1, 1
    double peak; // of activations, in whole shares
} figures;

static figures figures_of(const stc_scheduler *scheduler, int ranks, int micro_batches) {
    stc_schedule *schedule = NULL;
    EXPECT_OK(stc_schedule_create(scheduler, ranks, micro_batches, &schedule));
    int parts[1024];
    cr_assert(stc_schedule_bind_data(schedule, parts), "%s", scheduler->name);
    cr_assert_eq(parts[0], scheduler == &stc_gpipe ? micro_batches - 1 : 0);

    int most = 0;
    for (int rank = 0; rank < ranks; rank++) {
        const stc_actions *actions = &schedule->actions[rank];
        for (int i = 0, held = 0; i < actions->count; i++) {
            held += actions->items[i].kind == STC_FORWARD;
            most = held > most ? held : most;
            held -= actions->items[i].kind >= STC_WEIGHT_GRADIENT;
        }
    }
    stc_simulation simulation;
    EXPECT_OK(stc_simulation_prepare(schedule, &schedule->heap, &simulation));
    stc_simulate(&simulation, NULL);
    stc_schedule_destroy(schedule);
    double chunks = scheduler->stages_per_rank;
    return (figures){(simulation.makespan - 3 * chunks * micro_batches) / chunks, most / chunks};
}

Test(generators, four_ranks_and_eight_micro_batches_take_the_least_time_that_their_memory_allows) {
    const struct {
        const char *name;
        double makespan;
        double peak;
    } cases[] = {{"gpipe", 33, 8},           {"1f1b", 33, 4},  {"zb1p", 27, 4},
                 {"interleaved", 28.5, 5.5}, {"zbv", 25.5, 4}, {"vhalf", 26.5, 3}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        cr_assert_eq(stc_scheduler_at(i), stc_scheduler_find(cases[i].name));
        figures found = figures_of(stc_scheduler_at(i), 4, 8);
        cr_assert_eq(24 + found.idle, cases[i].makespan, "%s", cases[i].name);
        cr_assert_eq(found.peak, cases[i].peak, "%s", cases[i].name);
    }
    cr_assert_null(stc_scheduler_at(STC_COUNT(cases)));
}

// The idle time holds for 2, 3, ... times as many micro-batches as ranks, and the peak for any.
static figures promise_of(const stc_scheduler *scheduler, int ranks, int micro_batches) {
    double chunks = scheduler->stages_per_rank;
    if (scheduler == &stc_gpipe)
        return (figures){3 * (ranks - 1), micro_batches};
    if (scheduler == &stc_one_forward_one_backward)
        return (figures){3 * (ranks - 1), ranks};
    if (scheduler == &stc_zero_bubble || scheduler == &stc_zero_bubble_v)
        return (figures){(ranks - 1) / chunks, ranks};
    if (scheduler == &stc_v_half)
        return (figures){(ranks < 3 ? ranks - 1 : 3 * ranks - 7 + ranks % 2) / 2.0,
                         ranks / 2.0 + 1};
    return (figures){3 * (ranks - 1) / chunks, ranks + (ranks - 1) / chunks};
}

static void expect_promise_kept(const stc_scheduler *scheduler, int ranks, int micro_batches) {
    figures found = figures_of(scheduler, ranks, micro_batches);
    figures promise = promise_of(scheduler, ranks, micro_batches);
    bool whole = micro_batches >= 2 * ranks && micro_batches % ranks == 0;
    cr_assert(found.peak <= promise.peak + 1e-9 && (!whole || found.idle == promise.idle),
              "%s with %d ranks and %d micro-batches idles for %g and holds %g", scheduler->name,
              ranks, micro_batches, found.idle, found.peak);
}

Test(generators, each_verifies_and_keeps_its_promise_for_1_to_16_ranks_and_1_to_64_micro_batches) {
    for (int index = 0; stc_scheduler_at(index); index++)
        for (int ranks = 1; ranks <= 16; ranks++)
            for (int micro_batches = 1; micro_batches <= 64;
                 micro_batches = grid_next(micro_batches))
                expect_promise_kept(stc_scheduler_at(index), ranks, micro_batches);
}

Test(generators, interleaved_takes_any_number_of_chunks_and_a_short_last_group) {
    for (int chunks = 1; chunks <= 5; chunks++) {
        stc_scheduler scheduler = stc_scheduler_interleaved(chunks);
        for (int ranks = 1; ranks <= 8; ranks++)
            for (int micro_batches = 1; micro_batches <= 3 * ranks + 1; micro_batches++)
                expect_promise_kept(&scheduler, ranks, micro_batches);
    }
}

Test(generators, those_with_two_stages_on_a_rank_keep_their_promise_in_a_deep_pipeline) {
    const stc_scheduler *schedulers[] = {&stc_interleaved, &stc_zero_bubble_v, &stc_v_half};
    for (int i = 0; i < STC_COUNT(schedulers); i = grid_next(i)) {
        expect_promise_kept(schedulers[i], 128, 1024);
        expect_promise_kept(schedulers[i], 63, 126);
    }
}

Test(generators, zb1p_with_fewer_micro_batches_than_ranks_has_too_few_w_to_fill_its_bubble) {
    for (int ranks = 1; ranks <= 8; ranks++)
        for (int count = 1; count <= 17; count++)
            cr_assert_eq(figures_of(&stc_zero_bubble, ranks, count).idle,
                         count >= ranks ? ranks - 1 : 2 * ranks - count - 1);
}

Test(generators, each_gives_the_bits_of_one_rank_in_pipelines_of_up_to_16) {
    const net *n = dense_net(STC_F32, 30);
    const int sizes[][2] = {{16, 1}, {16, 35}, {11, 7}, {7, 64}, {5, 13}};
    for (int i = 0; i < STC_COUNT(sizes); i = grid_next(i)) {
        stc_batch batch = vector_batch(STC_F32, sizes[i][1], 1);
        stc_trainer_options options = {.ranks = 1, .threads = 1, .optimizer = stc_sgd(0.1)};
        stc_trainer *alone = net_trainer(n, batch, options);
        EXPECT_OK(stc_trainer_backward(alone, batch, NULL));
        options.ranks = sizes[i][0];
        for (int index = 0; (options.scheduler = stc_scheduler_at(index)); index++) {
            stc_trainer *trainer = net_trainer(n, batch, options);
            EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
            for (int p = 0; p < n->parameter_count; p++) {
                stc_tensor actual = trainer_gradient(trainer, p);
                stc_tensor expected = trainer_gradient(alone, p);
                expect_close(&actual, &expected, 0, options.scheduler->name);
            }
            stc_trainer_destroy(trainer);
        }
        stc_trainer_destroy(alone);
    }
}
