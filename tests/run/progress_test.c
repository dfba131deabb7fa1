// Progress within a step. A hook holds the rank until the caller has heard, so no clock decides.
#include "run/toy_run.h"

#include <stdatomic.h>
#include <unistd.h>

SCRATCH_SUITE(progress);

static atomic_bool is_held;
static int ended_micro_batches;
static double heard_while_held;
static int ended_batches;

// The first step stands still once two of its four micro-batches are through.
static void hold(void *context, const stc_hook_event *event) {
    (void)context;
    if (!event->backward || event->layer != 0 || ++ended_micro_batches != 2)
        return;
    is_held = true;
    while (is_held)
        usleep(1000);
}

static void hear(void *context, const stc_progress *at) {
    static bool was_held;
    (void)context;
    cr_expect(at->micro_batches == TOY_ROWS && at->batches == (at->evaluating ? 2 : 1));
    if (at->evaluating && at->done == TOY_ROWS && at->batch == ended_batches + 1)
        ended_batches++;
    if (was_held) { // the count was read after the hold began
        heard_while_held = at->done;
        is_held = false;
    }
    was_held = is_held;
}

Test(progress, a_long_step_is_heard_of_by_micro_batches_and_an_evaluation_by_batches) {
    toy_run toy = toy_run_in("run");
    toy.trainer.ranks = 1;
    toy.trainer.scheduler = stc_scheduler_find("1f1b");
    toy.trainer.hook.fire = hold;
    toy.loop.steps = 1;
    toy.loop.on_progress = hear;
    must_succeed(toy_run_start(&toy));
    cr_expect_eq(heard_while_held, 2, "%g", heard_while_held);
    cr_expect_eq(ended_batches, 2);
}
