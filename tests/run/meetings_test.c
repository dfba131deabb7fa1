// What the hosts of a world say to each other in a run, counted on the transport.
#include "run/toy_run.h"
#include "support/spy.h"

#include <stdatomic.h>
#include <unistd.h>

SCRATCH_SUITE(meetings);

enum { RANKS = 16, ROUNDS = 4, STAGES = 4, TIMED_STEP = 2, USUAL_STEP = 5, EVAL_BATCHES = 10 };

typedef struct traffic {
    int exchanges, for_timeline;
    int64_t loss_bytes;
    uint64_t peers;
} traffic;

typedef struct rank {
    toy_run toy;
    spy *spy;
    traffic steps[TOY_STEPS + 1], evaluation; // each since the event before
} rank;

static traffic take_traffic(spy *s) {
    traffic seen = {0};
    for (const spy_event *event = s->events; event < s->events + s->count; event++) {
        if (event->waiting || !event->from_hosts)
            continue;
        seen.exchanges++;
        seen.for_timeline += strcmp(event->label.text, "a timeline") == 0;
        seen.loss_bytes += strcmp(event->label.text, "the losses") ? 0 : event->sent_bytes;
        seen.peers |= event->peers;
    }
    s->count = 0;
    return seen;
}

static void note_traffic(toy_run *toy, stc_run_event event, const stc_run_state *state) {
    rank *own = (rank *)toy;
    traffic seen = take_traffic(own->spy);
    if (event == STC_RUN_STEPPED)
        own->steps[state->totals.last.step] = seen;
    if (event == STC_RUN_EVALUATED)
        own->evaluation = seen;
}

static stc_status start_rank(stc_group *world, spy *s, void *context) {
    rank *own = (rank *)context + stc_group_rank(world);
    *own = (rank){.toy = toy_run_in("run"), .spy = s};
    own->toy.options.world = world;
    own->toy.trainer.ranks = STAGES;
    own->toy.loop.eval_every = own->toy.loop.save_every = (stc_interval){.seconds = 3600};
    own->toy.loop.time_limit = 3600;
    own->toy.loop.eval_batches = EVAL_BATCHES;
    own->toy.listen = note_traffic;
    return toy_run_start(&own->toy);
}

Test(meetings, a_usual_step_has_two_and_no_rank_talks_to_all_others) {
    static rank ranks[RANKS];
    must_succeed(run_spied_ranks(RANKS, start_rank, ranks));
    int64_t loss_bytes = 0;
    for (int index = 0; index < RANKS; index++) {
        const rank *own = &ranks[index];
        uint64_t peers = own->evaluation.peers;
        for (int step = 1; step <= TOY_STEPS; step++) {
            peers |= own->steps[step].peers;
            if (step != TIMED_STEP)
                cr_expect_eq(own->steps[step].exchanges, 2 * ROUNDS, "rank %d, step %d: %d", index,
                             step, own->steps[step].exchanges);
        }
        cr_expect_eq(__builtin_popcountll(peers), 2 * ROUNDS - 1);
        loss_bytes += own->steps[USUAL_STEP].loss_bytes;

        // The veto that begins it, the check for errors and that of the time, and then its batches.
        cr_expect_eq(own->evaluation.exchanges, (3 + 2 * EVAL_BATCHES) * ROUNDS);
    }

    // Each row's loss reaches each other rank once, and each exchange carries one vote.
    cr_expect_eq(loss_bytes, TOY_ROWS * (RANKS - 1) * 8 + RANKS * ROUNDS);

    // The spans of the pass and of the update go to rank 0, and an odd rank is on nobody's way.
    cr_expect_eq(ranks[0].steps[TIMED_STEP].for_timeline, 2 * (RANKS - 1));
    for (int index = 1; index < RANKS; index += 2)
        cr_expect_eq(ranks[index].steps[TIMED_STEP].for_timeline, 2);
    cr_expect(strstr(contents_of("run/report.html", NULL), "aria-label=\"Timeline\""));
}

// ---- A save in the background ----

static atomic_bool may_end_save;

static stc_status hold_save(void *context, const char *folder) {
    (void)context, (void)folder;
    while (!atomic_load(&may_end_save))
        usleep(1000);
    return STC_OK;
}

static void release_save(toy_run *toy, stc_run_event event, const stc_run_state *state) {
    note_traffic(toy, event, state);
    if (state->totals.last.step == TOY_STEPS)
        atomic_store(&may_end_save, true);
}

static stc_status save_slowly(stc_group *world, spy *s, void *context) {
    rank *own = (rank *)context + stc_group_rank(world);
    *own = (rank){.toy = toy_run_in("run"), .spy = s};
    own->toy.options.world = world;
    own->toy.loop.eval_every.steps = 0;
    own->toy.loop.save_every.steps = 0;
    own->toy.loop.attach = hold_save;
    own->toy.save_after = stc_group_rank(world); // only rank 1 asks
    own->toy.listen = release_save;
    return toy_run_start(&own->toy);
}

Test(meetings, a_save_that_is_under_way_adds_none) {
    static rank ranks[2];
    must_succeed(run_spied_ranks(2, save_slowly, ranks));
    int with_more = 0; // the step in which the ranks find their files written, if that comes
    for (int step = TIMED_STEP + 1; step <= TOY_STEPS; step++)
        with_more += ranks[0].steps[step].exchanges != 2;
    cr_expect_leq(with_more, 1);
    cr_expect(exists("run/checkpoints/step-1"));
}
