#include "console.h"
#include "data.h"
#include "failure.h"
#include "layout.h"
#include "progress.h"
#include "report.h"
#include "results.h"
#include "score.h"
#include "signals.h"
#include "summary.h"
#include "team.h"

#include <inttypes.h>
#include <math.h>

typedef struct training {
    settings *settings;
    job job;
    bool writes; // of all ranks, one has the run's folder
    stc_dataset *data;
    stc_dataset *held_out; // NULL without --val-data
    run_folder folder;
    stc_rate_schedule rates;
    progress progress;
    run_totals totals;
    int64_t updates; // made so far; a step may fail after its update
    bool has_skipped;
    double step_began;
    double last_scored;
} training;

// ---- Before any work ----

static stc_status check_combinations(const settings *s) {
    if (GIVEN(s, steps) && GIVEN(s, epochs))
        return stc_fail(STC_INVALID, "--steps and --epochs both set the run's length; give one");
    if (GIVEN(s, eval_every) && !s->val_data.count)
        return stc_fail(STC_INVALID, "--eval-every has nothing to score; add --val-data");
    if (GIVEN(s, trace_steps) && !s->trace)
        return stc_fail(STC_INVALID, "--trace-steps has nowhere to write; add --trace FILE");
    return STC_OK;
}

static void warn_of_idle_options(const job *j, const settings *s) {
    bool sgd = strcmp(s->optimizer, "sgd") == 0;
    if (sgd && (GIVEN(s, betas) || GIVEN(s, eps)))
        console_warn("--betas and --eps do nothing under --optimizer sgd");
    if (GIVEN(s, shard) && s->dp == 1)
        console_warn("--shard has only one replica to split the model among; add --dp");
    if (!sgd && s->momentum > 0)
        console_warn("--momentum does nothing under --optimizer adamw, which has --betas");
    if (!GIVEN(s, micro_batch_size) && s->micro_batch_size > 1 &&
        s->batch_size < s->micro_batch_size * s->pp * s->dp)
        console_warn("a step has fewer micro-batches than ranks, so some stand idle; raise "
                     "--batch-size, or give a --micro-batch-size below %" PRId64,
                     s->micro_batch_size);
    if (!GIVEN(s, tokenizer) && !j->language_model.file &&
        j->language_model.vocabulary > STC_BYTE_TOKENS)
        console_warn("the model has %s, but reads text as bytes and is saved so; add --tokenizer",
                     spell_amount(j->language_model.vocabulary, "token").text);
}

static stc_status resolve_length(settings *s, int64_t rows) {
    if (GIVEN(s, steps))
        return STC_OK;
    if (!GIVEN(s, epochs))
        s->epochs = 1;
    // Rounding to whole rows first keeps 1.1 epochs of 10 rows from being a little more than 11.
    double steps = ceil(fmax(1, round(s->epochs * (double)rows)) / (double)s->batch_size);
    if (steps > 1e12)
        return stc_fail(STC_INVALID, "--epochs %g makes %g steps, which is too many; use fewer",
                        s->epochs, steps);
    s->steps = (int64_t)steps;
    return STC_OK;
}

// By default the trace leaves out the first step, which pays for page faults.
static stc_status resolve_trace_steps(settings *s) {
    step_range *traced = &s->trace_steps;
    if (s->trace && !GIVEN(s, trace_steps))
        *traced = (step_range){s->steps > 1 ? 2 : 1, 4};
    if (traced->first > s->steps)
        return stc_fail(STC_INVALID,
                        "--trace-steps starts at step %" PRId64 ", but the run has only %s; trace "
                        "earlier steps",
                        traced->first, spell_amount(s->steps, "step").text);
    if (traced->last > s->steps)
        traced->last = s->steps;
    return STC_OK;
}

static double default_rate(const stc_language_model *model) {
    if (model->file)
        return 2e-5;
    return model->preset && strcmp(model->preset, "tiny") == 0 ? 1e-3 : 6e-4;
}

static stc_status resolve_rates(training *t) {
    settings *s = t->settings;
    if (!GIVEN(s, lr))
        s->lr = default_rate(&t->job.language_model);
    if (s->min_lr > s->lr)
        return stc_fail(STC_INVALID, "--min-lr %g is above --lr %g; lower it, or raise --lr",
                        s->min_lr, s->lr);
    stc_decay decay = strcmp(s->lr_schedule, "cosine") == 0   ? STC_DECAY_COSINE
                      : strcmp(s->lr_schedule, "linear") == 0 ? STC_DECAY_LINEAR
                                                              : STC_DECAY_CONSTANT;
    t->rates = (stc_rate_schedule){.decay = decay,
                                   .peak = s->lr,
                                   .minimum = s->min_lr,
                                   .warmup_steps = s->warmup_steps,
                                   .total_steps = s->steps};
    return STC_OK;
}

// Everything that can refuse the run happens here, and none of it touches the run's folder.
static stc_status prepare(training *t) {
    settings *s = t->settings;
    STC_TRY(check_combinations(s));
    STC_TRY(team_settle(t->job.world, t->writes ? run_folder_check(s) : STC_OK));
    STC_TRY(data_check_paths(&t->job, s));
    STC_TRY(job_open(&t->job, s, (stc_language_model_options){0}));
    STC_TRY(data_open(&t->job, s, "--data", s->data, !s->no_shuffle, &t->data));
    if (s->val_data.count)
        STC_TRY(data_open(&t->job, s, "--val-data", s->val_data, false, &t->held_out));
    data_adopt(&t->job, s, t->data);
    STC_TRY(resolve_length(s, stc_dataset_describe(t->data).rows));
    STC_TRY(data_check_start(&t->job, "--data", t->data, s->batch_size, s->steps));
    STC_TRY(resolve_trace_steps(s));
    STC_TRY(resolve_rates(t));
    if (!s->export_dtype)
        s->export_dtype = layout_dtype_name(t->job.language_model.stored_dtype);
    STC_TRY(job_start(&t->job, s, STC_TRAIN, stc_dataset_example(t->data, s->batch_size)));
    return t->held_out ? score_prepare(t->job.trainer, t->held_out, s->batch_size) : STC_OK;
}

// ---- The steps ----

// Without a trace, the report still needs one step.
static bool is_recorded(const settings *s, int64_t step) {
    if (!s->trace)
        return step == (s->steps > 1 ? 2 : 1);
    return step >= s->trace_steps.first && step <= s->trace_steps.last;
}

static stc_status update_weights(training *t, step_metrics *metrics) {
    const settings *s = t->settings;
    stc_trainer *trainer = t->job.trainer;
    int64_t step = metrics->step;
    stc_batch batch;
    stc_result result;
    metrics->lr = stc_rate_at(&t->rates, step);
    stc_trainer_record(trainer, is_recorded(s, step));
    STC_TRY(team_settle(t->job.world, stc_dataset_batch(t->data, (step - 1) * s->batch_size,
                                                        s->batch_size, &batch)));
    STC_TRY(stc_trainer_set_learning_rate(trainer, metrics->lr));
    STC_TRY(stc_trainer_step(trainer, batch, &result));
    t->updates = step;
    metrics->loss = result.loss;
    metrics->grad_norm = result.gradient_norm;
    metrics->loss_scale = result.loss_scale;
    metrics->overflowed = result.overflowed;
    metrics->skipped = result.skipped;
    metrics->tokens = result.terms[0].count;
    if (result.skipped && !t->has_skipped)
        console_warn("step %" PRId64 " has no token to score, and so changes no weight", step);
    t->has_skipped |= result.skipped;
    return STC_OK;
}

static bool is_time_to_score(const training *t, int64_t step) {
    interval every = t->settings->eval_every;
    if (step == t->settings->steps)
        return t->held_out != NULL;
    if (every.steps)
        return step % every.steps == 0;
    return every.seconds > 0 && stc_clock_seconds() - t->last_scored >= every.seconds;
}

static stc_status score_held_out(training *t, step_metrics *metrics) {
    score scored;
    STC_TRY(stc_status_wrap(
        score_dataset(&t->job, t->held_out, t->settings->batch_size, false, &scored),
        "--val-data after step %" PRId64, metrics->step));
    t->last_scored = stc_clock_seconds();
    if (scored.tokens) {
        metrics->val_loss = scored.loss;
        console_note("step %" PRId64 "  val_loss %.4f", metrics->step, scored.loss);
    }
    return STC_OK;
}

// Each step's time runs from the end of the one before, so the steps add up to the whole run.
static stc_status take_step(training *t) {
    step_metrics metrics = {.step = t->totals.last.step + 1, .val_loss = NAN};
    STC_TRY(update_weights(t, &metrics));
    progress_advance(&t->progress, metrics.loss, metrics.tokens);
    bool due = is_time_to_score(t, metrics.step);
    if (t->settings->eval_every.seconds > 0)
        STC_TRY(team_vote(t->job.world, "a check of the time", &due));
    if (due)
        STC_TRY(score_held_out(t, &metrics));

    double now = stc_clock_seconds();
    metrics.seconds = now - t->step_began;
    t->step_began = now;
    t->totals.last = metrics;
    t->totals.tokens += metrics.tokens;
    t->totals.seconds += metrics.seconds;
    return team_settle(t->job.world, t->writes ? run_folder_log(&t->folder, &metrics) : STC_OK);
}

static stc_status write_trace(const training *t) {
    stc_timeline timeline = stc_trainer_timeline(t->job.trainer);
    stc_layout layout = stc_trainer_layout(t->job.trainer);
    return t->writes ? stc_trace_write(t->settings->trace, timeline, layout) : STC_OK;
}

// A trace that cannot be written is no reason to lose the weights, so its error is only kept.
static stc_status take_steps(training *t, stc_status *out_trace_status) {
    const settings *s = t->settings;
    t->progress = progress_start("step", s->steps);
    t->step_began = t->last_scored = stc_clock_seconds();
    for (bool stopping = false; !stopping;) {
        STC_TRY(take_step(t));
        int64_t step = t->totals.last.step;
        STC_TRY(team_check_signals(t->job.world, &stopping));
        stopping |= step == s->steps;
        bool traced = step >= s->trace_steps.first && step <= s->trace_steps.last;
        if (traced && (stopping || step == s->trace_steps.last))
            *out_trace_status = write_trace(t);
    }
    return STC_OK;
}

// ---- Afterwards ----

static stc_status save_model(const training *t) {
    if (t->totals.last.step < t->settings->steps)
        console_note("stopped by a signal after step %" PRId64 " of %" PRId64 "; saving the model",
                     t->totals.last.step, t->settings->steps);
    const char *dtype = GIVEN(t->settings, export_dtype) ? t->settings->export_dtype : NULL;
    return job_save(&t->job, t->settings, dtype, t->folder.model_path.text);
}

// Takes the cause of a run's failure, and adds what became of its weights. A trainer whose ranks
// have stopped gives none, and the cause again.
static stc_status rescue_weights(const training *t, stc_status cause) {
    if (!t->updates)
        return cause;
    const char *folder = t->folder.rescue_path.text;
    const char *message = stc_status_message(cause);
    stc_code code = stc_status_code(cause);
    stc_status obstacle = job_save(&t->job, t->settings, "fp32", folder); // which loses nothing
    stc_status status = STC_OK;
    if (!obstacle)
        status = stc_fail(code, "%s; the weights after step %" PRId64 " are saved in %s", message,
                          t->updates, folder);
    else if (strstr(message, stc_status_message(obstacle)) ||
             strstr(stc_status_message(obstacle), message))
        status = stc_fail(code, "%s; no weights were saved", message);
    else
        status =
            stc_fail(code, "%s; no weights were saved: %s", message, stc_status_message(obstacle));
    stc_status_free(obstacle);
    stc_status_free(cause);
    return status;
}

// Takes the cause of a failure and gives it back. A report that cannot be written adds nothing to
// it.
static stc_status report_failure(const training *t, stc_status cause) {
    if (t->writes && t->totals.last.step)
        stc_status_free(
            report_write(&t->job, t->settings, &t->totals, &t->folder, stc_status_message(cause)));
    return cause;
}

static stc_status report(const training *t) {
    const settings *s = t->settings;
    json_t *summary = summary_as_json(&t->job, s, t->data, &t->totals);
    stc_status status = t->writes ? run_folder_discard_rescue(&t->folder) : STC_OK;
    if (t->writes && !status)
        status = result_write(summary, t->folder.summary_path.text);
    if (t->writes && !status)
        status = report_write(&t->job, s, &t->totals, &t->folder, NULL);
    if (!status && s->json)
        return result_print(summary);
    if (!status)
        summary_print(s, &t->totals, &t->folder);
    json_decref(summary);
    return status;
}

static stc_status train(training *t) {
    signals_defer();
    signals_ignore_failed_writes();
    STC_TRY(
        team_settle(t->job.world, t->writes ? run_folder_open(&t->folder, t->settings) : STC_OK));
    warn_of_idle_options(&t->job, t->settings);
    data_warn("--data", t->settings, t->data);
    if (t->held_out)
        data_warn("--val-data", t->settings, t->held_out);
    summary_announce(&t->job, t->settings, t->data);

    stc_status trace_status = STC_OK;
    stc_status status = take_steps(t, &trace_status);
    if (!status)
        status = save_model(t);
    status = status ? report_failure(t, rescue_weights(t, status)) : report(t);
    if (!status)
        return trace_status;
    stc_status_free(trace_status);
    return status;
}

static stc_status run(settings *s, stc_group *world) {
    training t = {.settings = s, .job.world = world, .writes = team_leads(world)};
    stc_status status = prepare(&t);
    if (!status)
        status = failure_while_running(train(&t));
    run_folder_close(&t.folder);
    stc_dataset_close(t.held_out);
    stc_dataset_close(t.data);
    job_close(&t.job);
    return status;
}

const command train_command = {
    .name = "train",
    .mask = FOR_TRAIN,
    .summary = "train a model, or fine-tune one",
    .usage = "--data PATH... [OPTION]...",
    .examples = "  stagecoach train --data book.txt --pp 2 --out runs/book\n"
                "  stagecoach train --model openai-community/gpt2 --data notes.jsonl --dp 2\n"
                "  stagecoach train --model small --data texts/ --val-data test.txt --epochs 3\n"
                "  stagecoach train --model runs/book/model --data letters.txt --lr 1e-4\n"
                "  stagecoach train --data book.txt --pp 4 --steps 4 --trace trace.json\n"
                "  mpirun -n 4 stagecoach train --data book.txt --pp 2 --dp 2 --shard full\n",
    .run = run,
};
