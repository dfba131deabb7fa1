// A run that fails keeps what is sound, and says where it can go on.
#include "run/toy_run.h"

#include <math.h>

SCRATCH_SUITE(failure);

Test(failure, a_batch_that_cannot_be_read_costs_no_step) {
    toy_run_whole();
    toy_run toy = toy_run_in("run");
    toy.bad_batch = 6;
    must_fail_with(toy_run_start(&toy), STC_FAILED,
                   "the batch is torn; step 5 is saved in run/checkpoints, for .resume");
    cr_expect(strstr(contents_of("run/report.html", NULL), "The run failed after step 5 of 8"));
    cr_expect(!exists("run/summary.json"));
    toy = toy_run_resuming("run");
    must_succeed(toy_run_start(&toy));
    expect_same_as_whole("run");
}

static stc_status run_dry_after_two(void *context, int64_t number, stc_batch *out_batch) {
    return number > 2 ? STC_OK : toy_run_batch(context, number, out_batch);
}

Test(failure, a_source_that_gives_no_batch_does_not_train_on_the_one_before) {
    toy_run toy = toy_run_in("run");
    toy.loop.data.get = run_dry_after_two;
    must_fail_with(toy_run_start(&toy), STC_FAILED, "; step 2 is saved");
}

// Decay this strong blows the weights up, and so saturates every output.
static toy_run diverging_run(const char *folder) {
    toy_run toy = toy_run_in(folder);
    toy.trainer.optimizer = stc_sgd(1);
    toy.trainer.optimizer.weight_decay = 2.2;
    toy.trainer.optimizer.clip = 1e-3;
    toy.loop.rates = NULL;
    toy.loop.steps = 100;
    toy.loop.save_every.steps = 1;
    toy.loop.keep = 1;
    return toy;
}

Test(failure, a_run_that_diverges_fails_and_keeps_its_last_good_step) {
    toy_run toy = diverging_run("run");
    stc_status status = toy_run_start(&toy);
    cr_expect(strstr(stc_status_message(status), "lower the learning rate; step "));
    must_fail_with(status, STC_FAILED, "the run has diverged");
    cr_expect_lt(toy.state.totals.last.step, 100);
    cr_expect(!exists("run/model"));
    stc_saved *saved = NULL;
    must_succeed(stc_saved_find("run/checkpoints", NULL, &saved));
    cr_expect(saved && stc_saved_step(saved) < 40);
    stc_saved_close(saved);

    toy = diverging_run("tolerated");
    toy.loop.loss_limit = INFINITY;
    must_succeed(toy_run_start(&toy));
}

Test(failure, batches_that_are_unlike_the_others_are_no_divergence) {
    toy_run toy = toy_run_in("run");
    toy.loop.steps = 70;
    toy.far_off_from = 5;
    must_succeed(toy_run_start(&toy));
    cr_expect_gt(toy.state.totals.last.loss, 100);
}

static stc_status give_an_array(void *context, const char **out_json) {
    (void)context;
    *out_json = "[1]";
    return STC_OK;
}

Test(failure, a_summary_that_is_no_json_object_fails_a_run_that_has_saved_its_weights) {
    toy_run toy = toy_run_in("run");
    toy.loop.summarize = give_an_array;
    must_fail_with(toy_run_start(&toy), STC_FAILED,
                   ".summarize must give a JSON object, not '[1]'; step 8 is saved");
    cr_expect(exists("run/model/model.safetensors"));
}
