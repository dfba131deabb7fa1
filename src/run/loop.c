// The training loop: a run's steps, and what happens between them. Most steps follow each other
// with no vote. A rank that has more to do vetoes the next, and only then do all ranks settle what.
#include "run/run.h"

#include "run/metric_values.h"
#include "run/report/report.h"
#include "run/requests.h"

#include <stagecoach/trace.h>

#include <inttypes.h>
#include <math.h>

// ---- Divergence ----

// It is no error if evaluating a training batch does not fit beside training.
static stc_status prepare_to_evaluate_step(stc_run *run, int64_t step, bool *out_fits) {
    stc_batch example;
    STC_TRY(stc_example_batch(&run->loop.data, run->options.world, step, &example));
    stc_status status = stc_trainer_prepare(run->trainer, STC_EVALUATE, example);
    *out_fits = !status;
    return stc_status_ignore(status, STC_INVALID);
}

static bool has_counted(const stc_result *result) {
    for (int term = 0; term < result->term_count; term++)
        if (result->terms[term].count)
            return true;
    return false;
}

// Rows that are unlike all others have a high loss under sound weights too. So the weights are
// tried on a batch that earlier ones did well on.
static stc_status check_divergence(stc_run *run) {
    const char *rate = run->options.wording.learning_rate;
    int64_t step = stc_last_step(run);
    int64_t reference = run->monitor.reference_step ? run->monitor.reference_step : 1;
    bool fits = false;
    STC_TRY(prepare_to_evaluate_step(run, reference, &fits));
    if (!fits)
        return stc_loss_monitor_check(&run->monitor, step, run->state.totals.last.loss, rate);

    stc_batch batch;
    stc_result result;
    stc_expect_evaluation(run->trainer, true);
    stc_status status = stc_get_batch(&run->loop.data, run->options.world, reference, &batch);
    stc_expect_evaluation(run->trainer, false);
    STC_TRY(status);
    STC_TRY(stc_trainer_evaluate(run->trainer, batch, &result));
    return has_counted(&result) ? stc_loss_monitor_check(&run->monitor, step, result.loss, rate)
                                : STC_OK;
}

stc_status stc_check_last_update(stc_run *run) {
    return run->checks_last_update || run->monitor.above_since ? check_divergence(run) : STC_OK;
}

// The check costs a forward pass and its plan, so a run that has nothing to lose goes without.
static stc_status prepare_last_check(stc_run *run, int64_t step) {
    const stc_loop_options *loop = &run->loop;
    if (stc_last_step(run) == loop->steps && run->state.model_step == loop->steps)
        return STC_OK;
    bool replaces_weights =
        (loop->keep == 1 && !loop->no_checkpoints) ||
        (run->is_rank_0 && run->options.folder && stc_run_files_hold_weights(&run->folder));
    STC_TRY(stc_group_any(run->options.world, "a look for earlier weights", &replaces_weights));
    return replaces_weights ? prepare_to_evaluate_step(run, step, &run->checks_last_update)
                            : STC_OK;
}

static int64_t count_rows(stc_batch batch) {
    for (int index = 0; batch.tensors && index < batch.count; index++) {
        const stc_batch_tensor *tensor = &batch.tensors[index];
        if (tensor->split_axis >= 0 && tensor->split_axis < tensor->type.axes)
            return tensor->type.shape[tensor->split_axis];
    }
    return 0;
}

stc_status stc_prepare_loop(stc_run *run) {
    int64_t step = run->state.first_step - (run->state.first_step > run->loop.steps);
    stc_batch example;
    STC_TRY(stc_example_batch(&run->loop.data, run->options.world, step, &example));
    STC_TRY(stc_trainer_prepare(run->trainer, STC_TRAIN, example));
    run->batch_rows = count_rows(example);
    STC_TRY(stc_prepare_validation(run));
    return prepare_last_check(run, step);
}

// ---- One step ----

static bool is_traced(const stc_run *run, int64_t step) {
    return step >= run->loop.trace_first && step <= run->loop.trace_last;
}

// Without a trace, the report still needs one step's timeline. The first pays for page faults.
static bool needs_timeline(const stc_run *run, int64_t step) {
    int64_t first = run->state.first_step;
    if (run->loop.trace_last >= first)
        return is_traced(run, step);
    return step == first + (run->loop.steps > first) &&
           stc_trainer_memory(run->trainer, 0).recorded_steps;
}

static int64_t count_input_tokens(const stc_loop_options *loop, int64_t step, stc_batch batch) {
    return loop->count_input_tokens ? loop->count_input_tokens(loop->context, step, batch) : -1;
}

static stc_status update_weights(stc_run *run, stc_veto veto, bool *out_vetoed) {
    int64_t step = stc_last_step(run) + 1;
    double rate = run->sets_rate ? stc_rate_at(&run->rates, step) : NAN;
    stc_result result;
    stc_record_on_rank_0(run->trainer, needs_timeline(run, step));
    stc_proposal proposal = stc_proposal_of(&run->loop.data, step, veto);
    stc_listen_to_progress(run->trainer, (stc_progress_listener){run->loop.on_progress,
                                                                 run->loop.context,
                                                                 {.batch = 1, .batches = 1}});
    stc_status status = stc_propose_step(run->trainer, proposal, run->sets_rate ? &rate : NULL,
                                         &result, out_vetoed);
    stc_listen_to_progress(run->trainer, (stc_progress_listener){0});
    if (status || *out_vetoed)
        return status;

    stc_metric_totals metrics = {0};
    STC_TRY(stc_metric_totals_add(&metrics, &result));
    double peak = stc_trainer_layout(run->trainer).peak_flops;
    int64_t inputs = count_input_tokens(&run->loop, step, proposal.batch);
    stc_run_totals *totals = &run->state.totals;
    totals->last = (stc_step_metrics){.step = step,
                                      .tokens = result.term_count ? result.terms[0].count : 0,
                                      .loss = result.loss,
                                      .grad_norm = result.gradient_norm,
                                      .lr = rate,
                                      .val_loss = NAN,
                                      .loss_scale = result.loss_scale,
                                      .ideal_seconds = peak > 0 ? result.model_flops / peak : 0,
                                      .overflowed = result.overflowed,
                                      .skipped = result.skipped,
                                      .input_tokens = inputs,
                                      .metrics = metrics.means};
    totals->tokens += totals->last.tokens;
    totals->input_tokens =
        inputs < 0 || totals->input_tokens < 0 ? -1 : totals->input_tokens + inputs;
    if (result.skipped && !run->has_skipped)
        stc_run_warn(&run->options, "step %" PRId64 " has no %s to score, and so changes no weight",
                     step, run->options.wording.unit);
    run->has_skipped |= result.skipped;
    stc_loss_monitor_add(&run->monitor, step, result.skipped ? NAN : result.loss);
    return STC_OK;
}

// Each step's time runs from the end of the one before, so the steps add up to the whole run.
static void add_elapsed_time(stc_run *run) {
    double now = stc_clock_seconds();
    run->state.totals.last.seconds += now - run->step_began;
    run->state.totals.seconds += now - run->step_began;
    run->step_began = now;
}

static stc_status log_step(stc_run *run) {
    add_elapsed_time(run);
    if (!run->is_rank_0)
        return STC_OK;
    stc_status lost = stc_run_lock_confirm(&run->folder.lock);
    run->has_lost_folder = lost != STC_OK;
    STC_TRY(lost);
    STC_TRY(stc_metrics_append(&run->folder.metrics, &run->state.totals.last));
    stc_tensorboard_append(&run->folder.tensorboard, &run->state.totals.last);
    stc_refresh_report(run);
    return STC_OK;
}

static stc_status take_step(stc_run *run, stc_veto veto, bool *out_vetoed) {
    double began = stc_clock_seconds();
    STC_TRY(update_weights(run, veto, out_vetoed));
    if (*out_vetoed)
        return STC_OK;
    add_elapsed_time(run);
    run->time_limit.longest_step = fmax(run->time_limit.longest_step, run->step_began - began);
    stc_run_notify(run, STC_RUN_STEPPED);
    return STC_OK;
}

// ---- Before the first step ----

typedef struct reopening {
    stc_run *run;
    bool has_evaluated; // the resumed step, whose line is then out of date
} reopening;

static stc_status reopen_metrics(const reopening *asked) {
    stc_run *run = asked->run;
    stc_metrics_log *log = &run->folder.metrics;
    int64_t step = stc_last_step(run), model_step = run->state.model_step;
    if (model_step)
        STC_TRY(stc_run_files_mark_model(&run->folder, model_step));
    if (model_step > step)
        STC_TRY(stc_run_files_keep_metrics_of_model(&run->folder, model_step));
    if (!step) {
        STC_TRY(stc_run_files_remove_results(&run->folder));
        return stc_run_files_start_afresh(&run->folder);
    }
    STC_TRY(stc_run_files_mark_saved(&run->folder));
    STC_TRY(stc_metrics_open(log, step, !asked->has_evaluated));
    if (log->last_step < step)
        STC_TRY(stc_metrics_append(log, &run->state.totals.last));
    run->monitor = stc_loss_monitor_start(&run->loop); // the log repeats what it has heard
    STC_TRY(stc_loss_monitor_read(&run->monitor, log->path.text, run->folder.checkpoints_path.text,
                                  run->loop.export_best ? model_step : 0));
    bool results_stand = stc_has_no_steps_left(run) && !asked->has_evaluated;
    return results_stand ? STC_OK : stc_run_files_remove_results(&run->folder);
}

static stc_status reopen_logs(void *context) {
    const reopening *asked = context;
    stc_run *run = asked->run;
    stc_run_files *folder = &run->folder;
    STC_TRY(reopen_metrics(asked));
    STC_TRY(stc_tensorboard_rewind(&folder->tensorboard, &folder->metrics, stc_last_step(run)));
    return run->loop.no_tensorboard ? STC_OK
                                    : stc_tensorboard_open(&folder->tensorboard, &run->state);
}

// The resumed step may have been saved before its evaluation, or its line. The time limit does not
// interrupt this evaluation, or one that is longer than the limit would hold the run at its step
// for ever.
static stc_status complete_resumed_step(stc_run *run) {
    const stc_loop_options *loop = &run->loop;
    int64_t step = stc_last_step(run);
    bool lacks_evaluation =
        step && isnan(run->state.totals.last.val_loss) && loop->eval_batches &&
        (step == loop->steps || (stc_interval_follows_steps(loop->eval_every) &&
                                 stc_interval_is_due(loop, loop->eval_every, step, 0)));
    run->monitor = stc_loss_monitor_start(loop);
    if (lacks_evaluation)
        STC_TRY(stc_validate(run, INFINITY));

    stc_group *world = run->options.world;
    STC_TRY(stc_group_run_on_rank_0(world, "opening the metrics", reopen_logs,
                                    &(reopening){run, lacks_evaluation}));
    return stc_group_share(world, "the losses so far", &run->monitor, sizeof run->monitor);
}

// ---- Between steps ----

static bool must_stop(const stc_run *run, bool will_be_saving) {
    return stc_has_no_steps_left(run) || run->evaluation_was_interrupted ||
           !stc_time_limit_allows_a_step(&run->time_limit, will_be_saving, stc_clock_seconds());
}

// By the reasons that this rank sees for anything that stc_take_steps does after a veto. Those that
// need no clock, request or file are the same on all ranks.
static stc_veto veto_of(const stc_run *run, bool evaluates, bool failed_to_log) {
    const stc_loop_options *loop = &run->loop;
    int64_t step = stc_last_step(run);
    bool was_saving = run->state.saving_step != 0, saves = stc_is_due_to_save(run);
    if (step == loop->steps || step == loop->trace_last ||
        (evaluates && stc_interval_follows_steps(loop->eval_every)) ||
        (saves && stc_interval_follows_steps(loop->save_every)) ||
        stc_loss_monitor_suspects(&run->monitor, step) ||
        (was_saving && !stc_trainer_is_saving(run->trainer)))
        return STC_UNANIMOUS_VETO;
    if (evaluates || saves || failed_to_log || stc_has_request(loop->requests) ||
        must_stop(run, was_saving))
        return run->options.world ? STC_OWN_VETO : STC_UNANIMOUS_VETO;
    return STC_NO_VETO;
}

// Takes a step, and then more until a rank vetoes one. The last has its line in the metrics, unless
// it is due to be evaluated.
static stc_status take_steps_until_veto(stc_run *run, bool *out_evaluates) {
    stc_status logged = STC_OK;
    for (stc_veto veto = STC_NO_VETO;;) {
        bool vetoed = false;
        stc_status status = take_step(run, veto, &vetoed);
        if (status) {
            stc_keep_first(&logged, status);
            return logged;
        }
        if (vetoed)
            return stc_group_settle(run->options.world, logged);
        *out_evaluates = stc_is_due_to_validate(run);
        logged = *out_evaluates ? STC_OK : log_step(run);
        veto = veto_of(run, *out_evaluates, logged != STC_OK);
    }
}

static stc_status evaluate_if_due(stc_run *run, bool due) {
    stc_group *world = run->options.world;
    if (run->loop.eval_every.seconds > 0)
        STC_TRY(stc_group_any(world, "a check of the time", &due));
    if (!due)
        return STC_OK;
    STC_TRY(
        stc_validate(run, stc_time_limit_last_moment(&run->time_limit, run->state.saving_step)));
    return stc_group_settle(world, log_step(run));
}

static stc_status decide_what_is_next(stc_run *run, stc_next_action *out_next) {
    *out_next =
        stc_is_due_to_save(run) || stc_must_save_as_best(run) ? STC_NEXT_SAVE : STC_NEXT_CONTINUE;
    if (stc_take_save_request(run->loop.requests))
        *out_next = STC_NEXT_SAVE_ON_REQUEST;
    if (must_stop(run, run->state.saving_step || *out_next != STC_NEXT_CONTINUE))
        *out_next = STC_NEXT_STOP;
    return stc_share_next_action(run->options.world, run->loop.requests, out_next);
}

static stc_status write_trace(const stc_run *run) {
    stc_timeline timeline = stc_trainer_timeline(run->trainer);
    stc_layout layout = stc_trainer_layout(run->trainer);
    return stc_group_settle(
        run->options.world,
        run->is_rank_0 ? stc_trace_write(run->folder.trace_path.text, timeline, layout) : STC_OK);
}

stc_status stc_take_steps(stc_run *run, stc_status *out_trace_status) {
    STC_TRY(stc_validate_on_start(run));
    STC_TRY(complete_resumed_step(run));
    bool has_none = stc_has_no_steps_left(run) || run->evaluation_was_interrupted;
    stc_next_action next = has_none ? STC_NEXT_STOP : STC_NEXT_CONTINUE;
    stc_run_notify(run, STC_RUN_STEPS_BEGIN);
    run->step_began = run->last_evaluated = run->save_began = stc_clock_seconds();
    while (next != STC_NEXT_STOP) {
        bool evaluates = false;
        STC_TRY(take_steps_until_veto(run, &evaluates));
        STC_TRY(evaluate_if_due(run, evaluates));
        if (stc_loss_monitor_suspects(&run->monitor, stc_last_step(run)))
            STC_TRY(check_divergence(run));
        STC_TRY(stc_poll_save(run));
        STC_TRY(decide_what_is_next(run, &next));
        int64_t step = stc_last_step(run);
        if (is_traced(run, step) && (next == STC_NEXT_STOP || step == run->loop.trace_last))
            *out_trace_status = write_trace(run);
        if (next == STC_NEXT_SAVE || next == STC_NEXT_SAVE_ON_REQUEST)
            STC_TRY(stc_begin_save(run, next == STC_NEXT_SAVE_ON_REQUEST));
    }
    run->state.mfu = stc_metrics_mfu(&run->folder.metrics);
    return STC_OK;
}
