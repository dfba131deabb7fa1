// A run's evaluations of its held-out data: before step 1, and after the steps that are due.
#include "run/run.h"

#include <inttypes.h>
#include <math.h>

static stc_evaluation evaluation_of(const stc_run *run, double deadline) {
    return (stc_evaluation){.data = run->loop.eval_data,
                            .batches = run->loop.eval_batches,
                            .world = run->options.world,
                            .requests = run->loop.requests,
                            .deadline = isfinite(deadline) ? deadline : 0,
                            .context = run->loop.context,
                            .on_progress = run->loop.on_progress};
}

stc_status stc_prepare_validation(stc_run *run) {
    stc_evaluation evaluation = evaluation_of(run, INFINITY);
    return evaluation.batches ? stc_evaluation_prepare(run->trainer, &evaluation) : STC_OK;
}

static stc_status score(stc_run *run, double deadline, stc_evaluation_result *out_result) {
    stc_evaluation evaluation = evaluation_of(run, deadline);
    STC_TRY(stc_evaluation_run(run->trainer, &evaluation, out_result));
    STC_REQUIRE(out_result->interrupted || !isnan(out_result->loss), "%s",
                run->options.wording.no_targets);
    return STC_OK;
}

// Nothing that the run decides depends on this score, so it can be given up. It leaves half of the
// time to the steps, since it cannot be resumed.
stc_status stc_validate_on_start(stc_run *run) {
    if (!run->loop.eval_on_start || !run->loop.eval_batches || stc_last_step(run))
        return STC_OK;
    const char *name = run->options.wording.eval_data;
    double halfway =
        (stc_clock_seconds() + stc_time_limit_last_moment(&run->time_limit, false)) / 2;
    stc_evaluation_result result;
    STC_TRY(stc_status_wrap(score(run, halfway, &result), "%s before step 1", name));
    if (!result.interrupted) {
        run->state.initial_val_loss = result.loss;
        run->state.initial_val_metrics = result.metrics;
        stc_run_notify(run, STC_RUN_START_SCORED);
    } else if (!run->loop.requests || !stc_stop_reason(run->loop.requests)) {
        stc_run_warn(&run->options,
                     "%s has no score before step 1, since the time limit leaves too little for it",
                     name);
    }
    return STC_OK;
}

// Only rank 0's clock counts, since that rank must hold the step's line back for the result.
bool stc_is_due_to_validate(const stc_run *run) {
    int64_t step = stc_last_step(run);
    stc_interval every = run->loop.eval_every;
    every.seconds = run->is_rank_0 ? every.seconds : 0;
    return run->loop.eval_batches &&
           (step == run->loop.steps ||
            stc_interval_is_due(&run->loop, every, step, run->last_evaluated));
}

stc_status stc_validate(stc_run *run, double deadline) {
    stc_step_metrics *last = &run->state.totals.last;
    run->state.deadline = isfinite(deadline) ? deadline : 0;
    stc_evaluation_result result;
    STC_TRY(stc_status_wrap(score(run, deadline, &result), "%s after step %" PRId64,
                            run->options.wording.eval_data, last->step));
    run->last_evaluated = stc_clock_seconds();
    run->evaluation_was_interrupted = result.interrupted;
    if (!result.interrupted) {
        last->val_loss = result.loss;
        last->val_metrics = result.metrics;
        stc_loss_monitor_add_evaluation(&run->monitor, last->step, result.loss);
        stc_run_notify(run, STC_RUN_EVALUATED);
    }
    return STC_OK;
}
