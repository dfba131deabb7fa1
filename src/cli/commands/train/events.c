// What a run shows on the terminal as it goes.
#include "cli/commands/train/training.h"
#include "cli/inputs/data.h"
#include "cli/inputs/optimizer.h"
#include "cli/options/micro_batch.h"
#include "cli/output/console.h"
#include "cli/report/summary.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <string.h>

// Saves that follow each other more closely than this pass in silence.
static const double seconds_between_saves = 5;

// ---- Before the steps ----

static void warn_of_idle_options(const engine *e, const settings *s) {
    optimizer_warn(&e->language_model, s);
    if (TYPED(s, shard) && s->dp * s->cp == 1)
        console_warn("--shard has only one replica to split the model among; add --dp");
    if (strcmp(s->reduce_dtype, "fp32") != 0 && s->dp * s->cp == 1)
        console_warn("--reduce-dtype has no replicas to send gradients between; add --dp");
    if (s->time_limit > 0 && !settings_save_steps(s))
        console_warn("under --save-every never, a run that --time-limit stops cannot be resumed");
    micro_batch_warn_if_too_few(s, engine_workload(e), stc_trainer_layout(e->trainer));
    if (!GIVEN(s, tokenizer) && !e->language_model.weights.read &&
        e->language_model.vocabulary - e->added_tokens > STC_BYTE_TOKENS)
        console_warn("the model has %s, but reads text as bytes and is saved so; add --tokenizer",
                     stc_format_amount(e->language_model.vocabulary, "token").text);
}

void training_show_replaced_steps(const training *t) {
    stc_short_text names = stc_run_replaced_steps(t->run);
    if (names.text[0])
        console_note("kept    the steps from before --overwrite, until this run has finished, in "
                     "%s/" STC_CHECKPOINTS_NAME "/%s",
                     stc_run_folder(t->run).text, names.text);
}

static void announce(const training *t) {
    const settings *s = t->settings;
    warn_of_idle_options(&t->engine, s);
    resumption_warn(&t->resumed, s);
    data_warn("--data", s, t->data);
    if (s->val_data.count)
        data_warn("--val-data", s, t->held_out.dataset);
    if (s->warmup_steps.count > s->steps)
        console_warn("--warmup-steps %" PRId64
                     " is more than the run's %s, so the rate never reaches --lr",
                     s->warmup_steps.count, stc_format_amount(s->steps, "step").text);
    if (t->state->model_step > t->state->totals.last.step)
        console_warn("the newest saved step is %" PRId64 ", but model/ holds step %" PRId64
                     ", and stays until the run is there again",
                     t->state->totals.last.step, t->state->model_step);
    if (s->resume)
        training_show_replaced_steps(t);
    if (s->val_split > 0 && t->resumed.saved && t->fingerprints.val_since == t->state->first_step)
        console_warn("--val-split: the held-out rows are not the saved run's; with another size, "
                     "--seed or data, the model may have been trained on some of them");
    summary_announce(&t->engine, s, t->data, training_rows(t));
    if (t->resumed.saved)
        console_note("resume  after step %" PRId64 ", from %s", t->state->totals.last.step,
                     stc_saved_path(t->resumed.saved));
    else if (s->resume)
        console_note("resume  no step has been saved, so the run starts afresh");
}

static void write_config(training *t) {
    const char *date =
        stc_dataset_describe(t->data).has_chats ? engine_chat_date(&t->engine) : NULL;
    run_config_note_changes(&t->config, t->settings, &t->resumed.metadata,
                            t->state->first_step - 1);
    if (stc_group_rank(t->engine.world) == 0)
        run_config_write(&t->config, t->settings, date, stc_run_folder(t->run).text);
}

// ---- Signals ----

static void answer_signals(const training *t, const char *answer) {
    if (stc_group_rank(t->engine.world) == 0)
        signals_answer(answer);
}

// From here on a signal is a request to the run.
static void defer_signals(const training *t) {
    signals_defer();
    answer_signals(
        t, settings_save_steps(t->settings)
               ? "stopping: the run ends its step or held-out batch, saves, and writes model/"
               : "stopping: the run ends its step or held-out batch, and writes model/");
}

// ---- Events ----

// While a fresh run scores, it has nothing that a signal would need to save.
static void start(training *t) {
    t->has_started = true;
    if (references_are_missing(&t->references, t->settings) ||
        (t->held_out.dataset && !t->resumed.saved))
        answer_signals(t, "stopped before step 1");
    else
        defer_signals(t);
    if (!t->settings->out) {
        t->folder = stc_run_folder(t->run);
        t->settings->out = t->folder.text;
    }
    announce(t);
    if (!t->settings->overwrite) // the earlier run stands until the steps begin
        write_config(t);
}

static void show_score(int64_t step, double val_loss, const stc_metrics *metrics) {
    console_note("step %" PRId64 "  val_loss %.4f%s", step, val_loss,
                 progress_format_metrics("val_", metrics).text);
}

static void show_early_stop(const training *t) {
    const settings *s = t->settings;
    int64_t step = t->state->totals.last.step;
    stc_short_text margin = {""};
    if (s->early_stopping_threshold > 0)
        snprintf(margin.text, sizeof margin.text, " by more than %g", s->early_stopping_threshold);
    console_note(
        "stopped early after step %" PRId64 " of %" PRId64 ": val_loss has not fallen%s in %s%s",
        step, s->steps, margin.text,
        stc_format_amount(s->early_stopping_patience, "evaluation").text,
        step < t->state->first_step ? "; to go on, raise --early-stopping-patience, or make it 0"
                                    : "");
}

void training_show_progress(void *context, const stc_progress *at) {
    training *t = context;
    if (!at->evaluating) {
        progress_show_part(&t->progress, at);
        return;
    }
    progress *shown = &t->evaluation_progress;
    if (!shown->total)
        *shown = progress_start("held-out batch", NULL, 0, at->batches);
    shown->done = at->batch - 1;
    progress_show_part(shown, at);
}

void training_show_event(void *context, stc_run_event event, const stc_run_state *state) {
    training *t = context;
    const stc_step_metrics *last = &state->totals.last;
    double now = stc_clock_seconds();
    switch (event) {
    case STC_RUN_STARTED:
        start(t);
        break;
    case STC_RUN_START_SCORED:
        show_score(0, state->initial_val_loss, &state->initial_val_metrics);
        break;
    case STC_RUN_STEPS_BEGIN:
        defer_signals(t);
        if (t->settings->overwrite)
            write_config(t);
        t->progress = progress_start("step", t->unit.text, last->step, t->settings->steps);
        t->save_began = now;
        break;
    case STC_RUN_STEPPED:
        t->progress.ideal_seconds += last->ideal_seconds;
        progress_advance(&t->progress, last->loss, &last->metrics, last->tokens);
        break;
    case STC_RUN_EVALUATED:
        show_score(last->step, last->val_loss, &last->val_metrics);
        break;
    case STC_RUN_SAVE_DUE:
    case STC_RUN_SAVE_REQUESTED:
        if (event == STC_RUN_SAVE_REQUESTED || now - t->save_began >= seconds_between_saves)
            t->announced_step = state->saving_step;
        t->save_began = now;
        break;
    case STC_RUN_SAVED:
        training_remove_kept_scores(t);
        if (state->saved_step == t->announced_step)
            console_note("saved   step %" PRId64, state->saved_step);
        break;
    case STC_RUN_STOPPED:
        console_note("stopped by %s after step %" PRId64 " of %" PRId64 "; saving",
                     signals_received() ? "a signal" : "--time-limit", last->step,
                     t->settings->steps);
        break;
    case STC_RUN_STOPPED_EARLY:
        show_early_stop(t);
        break;
    }
    t->evaluation_progress = (progress){0};
    if (event == STC_RUN_STOPPED || state->finished)
        answer_signals(t, "stopping: the steps have ended, and the run is writing its results");
}
