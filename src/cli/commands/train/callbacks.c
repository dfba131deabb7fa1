// What the library's loop asks of the command: batches, metadata, and the model as an export.
#include "cli/commands/export.h"
#include "cli/commands/train/training.h"
#include "cli/inputs/chat_template.h"
#include "cli/inputs/data.h"
#include "cli/inputs/shapes.h"
#include "cli/report/plan_output.h"
#include "cli/report/summary.h"

#include <stdlib.h>

// ---- Batches ----

// Earlier starts may have had another --batch-size, so rows are counted from this one.
static int64_t first_row_of(const training *t, int64_t step) {
    int64_t row = t->first_row + (step - t->state->first_step) * t->settings->batch_size;
    return row > 0 ? row : 0;
}

// The last step of --epochs takes only the rows that are left.
static int64_t rows_of(const training *t, int64_t step) {
    const settings *s = t->settings;
    int64_t left = t->end_row - first_row_of(t, step);
    return step == s->steps && left > 0 && left < s->batch_size ? left : s->batch_size;
}

int64_t training_rows(const training *t) {
    return first_row_of(t, t->settings->steps) + rows_of(t, t->settings->steps);
}

// A short batch has its lengths changed, which decide a rank's rows, so that one is read whole.
static stc_status get_batch(void *context, int64_t step, stc_batch *out_batch) {
    training *t = context;
    int64_t first = first_row_of(t, step), rows = rows_of(t, step), size = t->settings->batch_size;
    if (rows == size)
        return stc_trainer_load_batch(t->engine.trainer, STC_TRAIN, t->data, first, size,
                                      out_batch);
    STC_TRY(stc_dataset_batch(t->data, first, size, out_batch));
    stc_record_format format = shapes_format(&t->engine);
    return short_batch_make(&t->last_batch, &format, rows, out_batch);
}

static stc_batch get_example(void *context, int64_t step) {
    const training *t = context;
    (void)step;
    return stc_dataset_example(t->data, t->settings->batch_size);
}

static int64_t count_input_tokens(void *context, int64_t step, stc_batch batch) {
    const training *t = context;
    return shapes_count_inputs(&t->engine, batch, rows_of(t, step));
}

// The resumed step had the batch size of its own start.
static bool ends_epoch(void *context, int64_t step) {
    const training *t = context;
    int64_t epoch_rows = stc_dataset_describe(t->data).rows;
    int64_t first = first_row_of(t, step), end = first + rows_of(t, step);
    if (step < t->state->first_step) {
        end = t->first_row;
        first =
            end - json_integer_value(metadata_value(&t->resumed.metadata, OPTION_OF(batch_size)));
    }
    return end / epoch_rows > first / epoch_rows;
}

static stc_status score_references(void *context) {
    training *t = context;
    STC_TRY(training_await_fingerprints(t)); // so that no thread is left when a signal ends this
    return references_score(&t->references, &t->engine, t->settings);
}

// ---- Saved steps and results ----

// Takes `value`.
static stc_status give_json(training *t, json_t *value, const char **out_json) {
    free(t->json);
    *out_json = t->json = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    return t->json ? STC_OK : stc_out_of_memory();
}

static stc_status describe_step(void *context, const char **out_json) {
    training *t = context;
    int64_t step = t->state->totals.last.step;
    if (stc_group_rank(t->engine.world) == 0 && !t->has_seen_other_data)
        t->has_seen_other_data = data_warn_of_change(t->data);
    STC_TRY(training_await_fingerprints(t));
    checkpoint_metadata metadata = {.chat_date = engine_chat_date(&t->engine),
                                    .config = t->config,
                                    .fingerprints = t->fingerprints,
                                    .rows = first_row_of(t, step) + rows_of(t, step),
                                    .end_row = t->end_row};
    return give_json(t, metadata_as_json(t->settings, &metadata), out_json);
}

static stc_status attach_model_files(void *context, const char *folder) {
    const training *t = context;
    stc_export_options options = {.tokenizer = t->engine.tokenizer,
                                  .chat_template = chat_template_name(t->settings)};
    STC_TRY(references_write(&t->references, folder, ""));
    return stc_language_model_attach(&t->engine.language_model, folder, &options);
}

// Opening an adapter's step would read all of its base again, which may be gone by now.
static stc_status write_model(void *context, const char *folder, const stc_saved *saved) {
    training *t = context;
    STC_TRY(saved && !t->settings->lora_rank
                ? export_step(t->engine.world, saved, t->settings, folder)
                : engine_save(&t->engine, t->settings, folder));
    t->has_written_model = true;
    return STC_OK;
}

static stc_status summarize(void *context, const char **out_json) {
    training *t = context;
    STC_TRY(training_evaluate_export(t));
    return give_json(t, summary_as_json(&t->engine, t->settings, t->data, t->export_val_loss),
                     out_json);
}

stc_loop_options training_loop_options(training *t) {
    const settings *s = t->settings;
    const stc_language_model *model = &t->engine.language_model;
    stc_evaluation evaluation =
        batches_as_evaluation(&t->held_out, t->engine.trainer, t->engine.world);
    // Under --save-every never, only the best step and the last are saved, and only to export one.
    bool has_interval = s->save_every.steps || s->save_every.seconds > 0 || s->save_every.epoch;
    return (stc_loop_options){
        .steps = s->steps,
        .data = {.get = get_batch, .context = t, .example = get_example},
        .rates = &t->rates,
        .eval_data = evaluation.data,
        .eval_batches = evaluation.batches,
        .eval_every = s->eval_every,
        .save_every = has_interval ? s->save_every : (stc_interval){.steps = s->steps},
        .keep = has_interval || GIVEN(s, keep) ? (int)s->keep : 1,
        .no_checkpoints = !settings_save_steps(s),
        .requests = evaluation.requests,
        .time_limit = s->time_limit,
        .started_at = s->began,
        .loss_limit = task_loss_limit(model),
        .data_since = t->fingerprints.data_since,
        .eval_data_since = t->fingerprints.val_since,
        .trace_first = s->trace_steps.first,
        .trace_last = s->trace_steps.last,
        .model_bytes = plan_output_model_bytes(&t->engine, s),
        .attachment_bytes = model->extra_elements * (int64_t)sizeof(float),
        .context = t,
        .on_event = training_show_event,
        .checkpoint_metadata = describe_step,
        .summarize = summarize,
        .attach = attach_model_files,
        .write_model = write_model,
        .count_input_tokens = count_input_tokens,
        .ends_epoch = ends_epoch,
        .before_steps = references_are_missing(&t->references, s) ? score_references : NULL,
        .on_progress = training_show_progress,
        .early_stopping_patience = s->early_stopping_patience,
        .early_stopping_threshold = s->early_stopping_threshold,
        .export_best = settings_export_best(s),
        .eval_on_start = true,
        .no_tensorboard = s->no_tensorboard,
    };
}
