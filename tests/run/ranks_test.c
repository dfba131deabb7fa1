// A run in a world, whose ranks are threads here. tests/cli has them as processes.
#include "run/toy_run.h"

#include "io/saved/step.h"

#include <signal.h>

SCRATCH_SUITE(ranks);

enum { RANKS = 2 };

typedef struct rank {
    toy_run toy;
    stc_status status;
} rank;

static stc_status start_rank(stc_group *world, void *context) {
    rank *own = (rank *)context + stc_group_rank(world);
    own->toy.options.world = world;
    own->status = toy_run_start(&own->toy);
    return STC_OK;
}

static void reset(rank *ranks) {
    for (int index = 0; index < RANKS; index++)
        ranks[index] = (rank){toy_run_resuming("run"), STC_OK};
}

static int occurrences(const char *text, const char *words) {
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

static double saved_rate(const char *folder) {
    stc_saved *saved = NULL;
    must_succeed(stc_saved_find(folder, NULL, &saved));
    double rate = saved->manifest.learning_rate;
    stc_saved_close(saved);
    return rate;
}

Test(ranks, a_request_to_one_rank_reaches_all_and_the_run_resumes_to_the_byte) {
    toy_run_whole();
    rank ranks[RANKS];
    reset(ranks);
    ranks[1].toy.save_after = 1;
    ranks[1].toy.stop_after = 5;
    ranks[0].toy.loop.keep = ranks[1].toy.loop.keep = 10;
    must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
    for (int index = 0; index < RANKS; index++) {
        must_succeed(ranks[index].status);
        cr_expect_eq(ranks[index].toy.state.saved_step, 5);
        cr_expect_eq(stc_stop_reason(&ranks[index].toy.requests), SIGTERM);
    }
    cr_expect(exists("run/checkpoints/step-1"));

    reset(ranks);
    must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
    for (int index = 0; index < RANKS; index++)
        must_succeed(ranks[index].status);
    expect_same_as_whole("run");
}

Test(ranks, what_goes_wrong_on_one_rank_ends_all_alike) {
    rank ranks[RANKS];
    reset(ranks);
    ranks[1].toy.bad_batch = 4;
    must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
    for (int index = 0; index < RANKS; index++)
        must_fail_with(ranks[index].status, STC_FAILED,
                       "rank 1: the batch is torn; step 3 is saved");

    reset(ranks);
    ranks[1].toy.data_version = "two";
    must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
    for (int index = 0; index < RANKS; index++)
        must_refuse(ranks[index].status, "rank 1: cannot resume run: data_version was one");
}

// Rank 0 has got the next batch and set the next rate by the time that it hears of the stop.
Test(ranks, a_step_that_one_rank_calls_off_leaves_no_trace) {
    toy_run alone = toy_run_in("alone");
    alone.stop_after = 5;
    must_succeed(toy_run_start(&alone));

    for (int torn = 0; torn < 2; torn++) {
        rank ranks[RANKS];
        reset(ranks);
        ranks[0].toy.options.folder = ranks[1].toy.options.folder = torn ? "torn" : "run";
        ranks[0].toy.bad_batch = torn ? 6 : 0;
        ranks[1].toy.stop_after = 5;
        must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
        for (int index = 0; index < RANKS; index++) {
            must_succeed(ranks[index].status);
            cr_expect_eq(ranks[index].toy.state.totals.last.step, 5);
        }
    }
    cr_expect_eq(saved_rate("run/checkpoints"), saved_rate("alone/checkpoints"));
}

Test(ranks, an_evaluation_that_is_due_by_the_clock_is_made_by_all_and_has_its_line) {
    rank ranks[RANKS];
    reset(ranks);
    ranks[0].toy.loop.eval_every = ranks[1].toy.loop.eval_every = (stc_interval){.seconds = 1e-9};
    must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
    for (int index = 0; index < RANKS; index++) {
        must_succeed(ranks[index].status);
        cr_expect_eq(occurrences(ranks[index].toy.events, ".e"), TOY_STEPS);
    }
    const char *metrics = contents_of("run/metrics.jsonl", NULL);
    cr_expect(occurrences(metrics, "\n") == TOY_STEPS &&
              occurrences(metrics, "val_loss") == TOY_STEPS);
}

Test(ranks, a_request_to_one_rank_interrupts_an_evaluation_on_all) {
    rank ranks[RANKS];
    reset(ranks);
    ranks[1].toy.stop_after = 3;
    must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
    for (int index = 0; index < RANKS; index++) {
        must_succeed(ranks[index].status);
        cr_expect_eq(ranks[index].toy.state.saved_step, 3);
        cr_expect_eq(occurrences(ranks[index].toy.events, "e"), 0);
        cr_expect_eq(stc_stop_reason(&ranks[index].toy.requests), SIGTERM);
    }
}

static stc_status get_together(void *context, int64_t number, stc_batch *out_batch) {
    const toy_run *toy = context;
    STC_TRY(stc_group_share(toy->options.world, "the number of a batch", &number, sizeof number));
    return toy_run_batch(context, number, out_batch);
}

// The stop comes before an evaluation, a save and a step in turn.
Test(ranks, a_source_that_communicates_stays_in_step_when_one_rank_saves_or_stops) {
    for (int step = 3; step <= 5; step++) {
        rank ranks[RANKS];
        reset(ranks);
        for (int index = 0; index < RANKS; index++)
            ranks[index].toy.loop.data.get = ranks[index].toy.loop.eval_data.get = get_together;
        ranks[0].toy.save_after = 1;
        ranks[1].toy.stop_after = step;
        must_succeed(stc_run_ranks(RANKS, 60, start_rank, ranks));
        for (int index = 0; index < RANKS; index++) {
            must_succeed(ranks[index].status);
            cr_expect_eq(ranks[index].toy.state.saved_step, step);
        }
    }
}
