// The subcommand train: its beginning, and its ends.
#include "cli/commands/train/training.h"
#include "cli/distributed.h"
#include "cli/failure.h"
#include "cli/inputs/data.h"
#include "cli/options/layout.h"
#include "cli/options/micro_batch.h"
#include "cli/output/console.h"
#include "cli/output/number_format.h"
#include "cli/output/results.h"
#include "cli/report/report.h"
#include "cli/report/summary.h"
#include "cli/run/score.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <math.h>

// ---- Before the steps ----

static void warn_of_idle_options(const engine *e, const settings *s) {
    bool sgd = strcmp(s->optimizer, "sgd") == 0;
    if (sgd && (TYPED(s, betas) || TYPED(s, eps)))
        console_warn("--betas and --eps do nothing under --optimizer sgd");
    if (TYPED(s, shard) && s->dp == 1)
        console_warn("--shard has only one replica to split the model among; add --dp");
    if (!sgd && s->momentum > 0)
        console_warn("--momentum does nothing under --optimizer adamw, which has --betas");
    if (s->time_limit > 0 && !settings_save_steps(s))
        console_warn("under --save-every never, a run that --time-limit stops cannot be resumed");
    micro_batch_warn_if_too_few(s, &e->language_model, stc_trainer_layout(e->trainer), e->gpus);
    if (!GIVEN(s, tokenizer) && !e->language_model.weights.read &&
        e->language_model.vocabulary - e->added_tokens > STC_BYTE_TOKENS)
        console_warn("the model has %s, but reads text as bytes and is saved so; add --tokenizer",
                     format_amount(e->language_model.vocabulary, "token").text);
}

static void announce(const training *t) {
    const settings *s = t->settings;
    warn_of_idle_options(&t->engine, s);
    resumption_warn(&t->resumed, s);
    data_warn("--data", s, t->data);
    if (t->held_out)
        data_warn("--val-data", s, t->held_out);
    if (s->warmup_steps > s->steps)
        console_warn("--warmup-steps %" PRId64
                     " is more than the run's %s, so the rate never reaches --lr",
                     s->warmup_steps, format_amount(s->steps, "step").text);
    if (t->model_step > t->totals.last.step)
        console_warn("the newest saved step is %" PRId64 ", but model/ holds step %" PRId64
                     ", and stays until the run is there again",
                     t->totals.last.step, t->model_step);
    if (s->resume)
        training_tell_of_replaced_steps(t);
    summary_announce(&t->engine, s, t->data);
    if (t->resumed.saved)
        console_note("resume  after step %" PRId64 ", from %s", t->totals.last.step,
                     stc_saved_path(t->resumed.saved));
    else if (s->resume)
        console_note("resume  no step has been saved, so the run starts afresh");
}

// ---- Afterwards ----

static stc_status score_narrowed_model(training *t) {
    const settings *s = t->settings;
    stc_dtype dtype = layout_dtype(s->export_dtype);
    if (dtype == STC_F32 || !t->held_out || !summary_is_finished(s, &t->totals))
        return STC_OK;
    score scored;
    STC_TRY(score_round_weights(&t->engine, dtype));
    STC_TRY(stc_status_wrap(score_dataset(&t->engine, t->held_out, s->batch_size, false, &scored),
                            "--val-data in --export-dtype %s", s->export_dtype));
    if (scored.tokens)
        t->totals.export_val_loss = scored.loss;
    return STC_OK;
}

// If a finished run cannot save its last step, the disk may still take the model, which is smaller.
static stc_status save_last_step(training *t) {
    stc_status unsaved = training_save_now(t);
    if (!unsaved || !summary_is_finished(t->settings, &t->totals))
        return unsaved;
    stc_status unwritten = training_write_model(t);
    if (!unwritten)
        console_note("the trained model is in %s/model", run_folder_name(&t->folder).text);
    stc_status_free(unwritten);
    return unsaved;
}

// After a stop the saved step comes first, since whoever sent a signal may not wait for more.
static stc_status keep_results(training *t) {
    const settings *s = t->settings;
    if (!summary_is_finished(s, &t->totals)) {
        console_note("stopped by %s after step %" PRId64 " of %" PRId64 "; saving",
                     signals_received() ? "a signal" : "--time-limit", t->totals.last.step,
                     s->steps);
        STC_TRY(training_save_now(t));
    }
    STC_TRY(training_check_last_update(t));
    STC_TRY(save_last_step(t));
    STC_TRY(training_prune(t));
    STC_TRY(training_write_model(t));
    t->totals.best_step = t->monitor.best_step;
    t->totals.best_val_loss = t->monitor.best_val_loss;
    t->totals.export_val_loss = NAN;
    return score_narrowed_model(t);
}

// Takes the cause of a failure and gives it back. A report that cannot be written adds nothing to
// it.
static stc_status report_failure(const training *t, stc_status cause) {
    if (t->settings->overwrite && !t->has_lost_folder)
        training_tell_of_replaced_steps(t);
    if (t->writes && t->totals.last.step >= t->first_step && !t->has_lost_folder)
        stc_status_free(report_write(&t->engine, t->settings, &t->totals, &t->folder,
                                     stc_status_message(cause)));
    return cause;
}

// The summary is written last, so it vouches for the report, which has a timeline that a start with
// no steps could not draw again.
static bool has_final_report(const training *t) {
    json_t *earlier = json_load_file(t->folder.summary_path.text, 0, NULL);
    bool finished = json_is_true(json_object_get(earlier, "finished"));
    json_decref(earlier);
    return finished && stc_path_look(t->folder.report_path.text) == STC_PATH_FILE;
}

static stc_status report(const training *t) {
    const settings *s = t->settings;
    if (t->writes && !has_final_report(t))
        STC_TRY(report_write(&t->engine, s, &t->totals, &t->folder, NULL));
    json_t *summary = summary_as_json(&t->engine, s, t->data, &t->totals);
    stc_status status = t->writes ? result_write(summary, t->folder.summary_path.text) : STC_OK;
    if (!status && s->json)
        return result_print(summary);
    if (!status)
        summary_print(s, &t->totals, run_folder_name(&t->folder).text, t->first_step);
    json_decref(summary);
    return status;
}

static stc_status train(training *t) {
    signals_defer();
    announce(t);
    stc_status trace_status = STC_OK;
    stc_status status = training_take_steps(t, &trace_status);
    if (!status)
        status = keep_results(t);
    status = status ? report_failure(t, training_rescue(t, status)) : report(t);
    if (!status)
        return trace_status;
    stc_status_free(trace_status);
    return status;
}

// The lock goes last, since the trainer may be writing until it is destroyed.
static stc_status run(settings *s, stc_group *world) {
    training t = {.settings = s, .engine.world = world, .writes = is_rank_0(world)};
    signals_ignore_failed_writes();
    stc_status status = training_prepare(&t);
    if (!status)
        status = failure_while_running(run_folder_name_paths(&t.folder, train(&t)));
    fingerprint_end_data(&t.digest_of_all);
    fingerprint_end_data(&t.data_digest);
    short_batch_release(&t.last_batch);
    stc_dataset_close(t.held_out);
    stc_dataset_close(t.data);
    engine_close(&t.engine);
    resumption_close(&t.resumed);
    run_folder_close(&t.folder);
    return status;
}

const command train_command = {
    .name = "train",
    .mask = FOR_TRAIN,
    .summary = "train a model, or fine-tune one",
    .usage = "--data PATH... [OPTION]...",
    .examples = "  stagecoach train --data book.txt --pp 2 --out runs/book\n"
                "  stagecoach train --out runs/book --resume --pp 4\n"
                "  stagecoach train --model openai-community/gpt2 --data notes.jsonl --dp 2\n"
                "  stagecoach train --model small --data texts/ --val-data test.txt --epochs 3\n"
                "  stagecoach train --model runs/book/model --data letters.txt --lr 1e-4\n"
                "  stagecoach train --data book.txt --pp 4 --steps 4 --trace trace.json\n"
                "  mpirun -n 4 stagecoach train --data book.txt --pp 2 --dp 2 --shard full\n",
    .run = run,
};
