// All that comes before a run's first step.
#include "cli/commands/export.h"
#include "cli/commands/train/training.h"
#include "cli/inputs/data.h"
#include "cli/inputs/remedies.h"
#include "cli/inputs/vocabulary.h"
#include "cli/options/allowed_changes.h"
#include "cli/options/resumed_options.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/output_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// ---- Options ----

static stc_status check_choice_of_step(const settings *s) {
    const char *chooser = s->early_stopping_patience ? "--early-stopping-patience"
                          : settings_export_best(s)  ? "--export-step best"
                                                     : NULL;
    if (TYPED(s, early_stopping_threshold) && s->early_stopping_threshold > 0 &&
        !s->early_stopping_patience)
        return stc_fail(STC_INVALID, "--early-stopping-threshold does nothing alone; add "
                                     "--early-stopping-patience");
    if (!chooser || s->eval_every.steps || s->eval_every.epoch)
        return STC_OK;
    if (s->eval_every.seconds > 0)
        return stc_fail(STC_INVALID,
                        "%s with --eval-every as a time would make the model depend on the "
                        "machine's speed; give a count of steps, or epoch",
                        chooser);
    return stc_fail(STC_INVALID, "%s compares held-out scores; add %s--eval-every", chooser,
                    settings_hold_out(s) ? "" : "--val-data and ");
}

static stc_status check_combinations(const settings *s) {
    if (GIVEN(s, steps) && GIVEN(s, epochs))
        return stc_fail(STC_INVALID, "--steps and --epochs both set the run's length; give one");
    if (GIVEN(s, eval_every) && !settings_hold_out(s))
        return stc_fail(STC_INVALID,
                        "--eval-every has nothing to score; add --val-data or --val-split");
    STC_TRY(check_choice_of_step(s));
    if (GIVEN(s, trace_steps) && !s->trace)
        return stc_fail(STC_INVALID, "--trace-steps has nowhere to write; add --trace FILE");
    if (s->out)
        STC_TRY(export_check_name(s->out));
    return allowed_changes_check(s);
}

static stc_status count_steps_of_epochs(training *t) {
    settings *s = t->settings;
    if (!GIVEN(s, epochs))
        s->epochs = 1;
    double rows = data_rows_of_epochs(s, t->data);
    double steps = (double)t->state->totals.last.step +
                   ceil((rows - (double)t->first_row) / (double)s->batch_size);
    if (steps > 1e12)
        return stc_fail(STC_INVALID, "--epochs %g makes %g steps, which is too many; use fewer",
                        s->epochs, steps);
    s->steps = (int64_t)fmax(steps, 1);
    t->end_row = (int64_t)fmin(rows, 9e18);
    return STC_OK;
}

static stc_status resolve_length(training *t) {
    const settings *s = t->settings;
    if (t->resumed.saved && metadata_differ(&t->resumed.metadata, OPTION_OF(steps), s))
        t->end_row = 0;
    if (!s->steps)
        STC_TRY(count_steps_of_epochs(t));
    return stc_run_check_steps(t->run, s->steps);
}

// By default the trace leaves out the first step, which pays for page faults.
static stc_status resolve_trace_steps(settings *s, int64_t first_step) {
    step_range *traced = &s->trace_steps;
    if (s->trace && !GIVEN(s, trace_steps))
        *traced = (step_range){first_step + (s->steps > first_step), first_step + 3};
    if (TYPED(s, trace_steps) && traced->first > s->steps)
        return stc_fail(STC_INVALID,
                        "--trace-steps starts at step %" PRId64 ", but the run has only %s; trace "
                        "earlier steps",
                        traced->first, stc_format_amount(s->steps, "step").text);
    if (traced->last > s->steps && traced->first <= s->steps)
        traced->last = s->steps;
    return STC_OK;
}

static double default_rate(const stc_language_model *model) {
    const stc_task *task = model->task;
    if (model->lora_rank)
        return task->adapter_rate > 0 ? task->adapter_rate : 2e-4;
    if (model->weights.read)
        return task->fine_tuning_rate > 0 ? task->fine_tuning_rate : 2e-5;
    return model->preset && strcmp(model->preset, "tiny") == 0 ? 1e-3 : 6e-4;
}

static stc_status resolve_rates(training *t) {
    settings *s = t->settings;
    if (!GIVEN(s, lr) && !RESUMED(s, lr))
        s->lr = default_rate(&t->engine.language_model);
    if (s->min_lr > s->lr)
        return stc_fail(STC_INVALID, "--min-lr %g is above --lr %g; lower it, or raise --lr",
                        s->min_lr, s->lr);
    s->warmup_steps = value_resolve_count(s->warmup_steps, s->steps);
    stc_decay decay = strcmp(s->lr_schedule, "cosine") == 0   ? STC_DECAY_COSINE
                      : strcmp(s->lr_schedule, "linear") == 0 ? STC_DECAY_LINEAR
                                                              : STC_DECAY_CONSTANT;
    t->rates = (stc_rate_schedule){.decay = decay,
                                   .peak = s->lr,
                                   .minimum = s->min_lr,
                                   .warmup_steps = s->warmup_steps.count,
                                   .total_steps = s->steps};
    return STC_OK;
}

// ---- The run ----

static const char *find_reader(void *context, const char *path) {
    return path_reader(path, context);
}

// The run would remove that step sooner or later.
static stc_status check_model_is_no_step(const settings *s) {
    stc_path steps;
    if (!s->out || !TYPED(s, model))
        return STC_OK;
    STC_TRY(stc_path_join(s->out, STC_CHECKPOINTS_NAME, &steps));
    if (!stc_path_lies_within(s->model, steps.text))
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--out %s would replace %s, which --model reads; choose another folder", s->out,
                    s->model);
}

static stc_status open_run(training *t) {
    settings *s = t->settings;
    stc_group *world = t->engine.world;
    bool is_rank_0 = stc_group_rank(world) == 0;
    allowed_changes_list(s, t->allowed_changes);
    stc_path model_folder;
    STC_TRY(stc_path_join(s->out ? s->out : "", "model", &model_folder));
    t->model_files = path_model_files(model_folder.text);
    stc_run_options options = {
        .folder = s->out,
        .world = world,
        .resume = s->resume,
        .overwrite = s->overwrite,
        .allow_change = t->allowed_changes,
        .trace = s->trace,
        .model_files = t->model_files.names,
        .reader_of = find_reader,
        .warn = console_pass_on,
        .context = s,
        .wording = {.folder = "--out",
                    .resume = "--resume",
                    .overwrite = "--overwrite",
                    .allow_change = "--allow-change",
                    .trace = "--trace",
                    .steps = "--steps",
                    .learning_rate = "--lr",
                    .eval_data = data_held_out_flag(s),
                    .no_checkpoints = "--save-every never",
                    .keep = "--keep",
                    .length = GIVEN(s, epochs) ? "--epochs" : "--steps",
                    .setting_prefix = "--",
                    .save_request = "SIGUSR1",
                    .unit = t->unit.text,
                    .no_targets = t->no_targets.text,
                    .eval_every = "--eval-every"},
    };
    STC_TRY(stc_group_settle(world, is_rank_0 ? check_model_is_no_step(s) : STC_OK));
    STC_TRY(stc_run_open(&options, &t->run));
    t->state = stc_run_get_state(t->run);
    return stc_group_settle(
        world, is_rank_0 && s->trace ? output_check("--trace", s->trace, OUTPUT_TRACE, s) : STC_OK);
}

static stc_status find_starting_point(training *t) {
    settings *s = t->settings;
    stc_group *world = t->engine.world;
    STC_TRY(resumption_open(&t->resumed, t->run, world));
    t->first_row = t->resumed.metadata.rows;
    t->end_row = t->resumed.metadata.end_row;
    if (t->resumed.saved && world)
        resumed_options_fit_to_ranks(s, stc_group_size(world));
    if (t->resumed.saved || !s->resume || s->data.count)
        return STC_OK;
    training_show_replaced_steps(t);
    return stc_fail(STC_INVALID,
                    "--data is missing, and %s holds no saved step to take the options from; "
                    "correct --out, or give all the options to start afresh",
                    s->out);
}

// ---- The model and the data ----

static stc_status open_model(training *t) {
    settings *s = t->settings;
    STC_TRY(resume_check_model(&t->resumed, s, &t->engine, &t->fingerprints.model));
    STC_TRY(engine_open(&t->engine, s, (stc_language_model_options){0}));
    snprintf(t->unit.text, sizeof t->unit.text, "%s", task_unit(t->engine.language_model.task));
    t->no_targets = task_format_no_targets(t->engine.language_model.task);
    if (s->lora_rank && !t->resumed.saved)
        engine_warn_if_fresh(&t->engine, s);
    STC_TRY(resume_check_tokenizer(&t->resumed, s, &t->engine));
    STC_TRY(engine_fix_chat_date(&t->engine, s,
                                 s->chat_date ? s->chat_date : t->resumed.metadata.chat_date));
    return training_fingerprint_model(t);
}

static stc_status open_data(training *t) {
    settings *s = t->settings;
    STC_TRY(data_open_given(&t->engine, s, &t->data, &t->fingerprints.data));
    training_begin_fingerprints(t);
    t->held_out.rows = s->batch_size;
    if (settings_hold_out(s))
        STC_TRY(data_open_held_out(&t->engine, s, t->data, &t->held_out.dataset,
                                   &t->fingerprints.val_data));
    data_adopt(&t->engine, s, t->data);
    data_adopt_held_out(&t->engine, t->held_out.dataset);
    if (stc_dataset_describe(t->data).has_chats && !t->engine.language_model.masked)
        STC_TRY(stc_group_settle(t->engine.world, vocabulary_check_end_of_turn(&t->engine, s)));
    if (!t->resumed.saved)
        return STC_OK;
    STC_TRY(training_resume_fingerprints(t));
    stc_status refusal = resume_check_data(&t->resumed, s, &t->engine, t->fingerprints);
    if (!refusal)
        return STC_OK;
    data_warn("--data", s, t->data); // what was left out of a folder may be the change
    resumption_warn_of_packed_rows(&t->resumed, t->data);
    return refusal;
}

// ---- The whole ----

static stc_status start_engine(training *t) {
    settings *s = t->settings;
    engine *e = &t->engine;
    stc_status status = engine_start(e, s, STC_TRAIN, stc_dataset_example(t->data, s->batch_size));
    STC_TRY(remedies_add(status, e, s, (engine_task){.purpose = STC_TRAIN, .data = t->data}));
    if (references_are_missing(&t->references, s))
        STC_TRY(references_prepare(e, s, t->held_out.dataset));
    if (!t->held_out.dataset)
        return STC_OK;
    stc_evaluation evaluation = batches_as_evaluation(&t->held_out, e->trainer, e->world);
    return remedies_add_for_held_out(stc_evaluation_prepare(e->trainer, &evaluation), e, s,
                                     t->held_out.dataset);
}

stc_status training_prepare(training *t) {
    settings *s = t->settings;
    STC_TRY(check_combinations(s));
    s->export_step = settings_export_best(s) ? "best" : "last";
    STC_TRY(open_run(t));
    STC_TRY(find_starting_point(t));
    t->config = run_config_gather(s, &t->resumed.metadata);
    STC_TRY(data_check_paths(&t->engine, s));
    STC_TRY(open_model(t));
    STC_TRY(open_data(t));

    int64_t taken = t->state->totals.last.step;
    STC_TRY(resolve_length(t));
    STC_TRY(data_check_start(&t->engine, "--data", t->data, t->first_row, s->batch_size,
                             s->steps - taken));
    STC_TRY(resolve_trace_steps(s, t->state->first_step));
    STC_TRY(resolve_rates(t));
    STC_TRY(training_open_references(t));
    return start_engine(t);
}
