// The subcommand train: its beginning, and its ends.
#include "cli/commands/train/training.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "cli/report/summary.h"
#include "cli/signals.h"

#include <stdlib.h>

// As "tiny (gpt2, 445,184 parameters) on a.txt and 2 more".
static void describe(const training *t, char *out_text, size_t size) {
    const settings *s = t->settings;
    const stc_language_model *model = &t->engine.language_model;
    stc_short_text more = {""};
    if (s->data.count > 1)
        snprintf(more.text, sizeof more.text, " and %d more", s->data.count - 1);
    snprintf(out_text, size, "%s (%s, %s) on %s%s", s->model, model->family,
             stc_format_amount(model->parameter_elements, "parameter").text, s->data.items[0],
             more.text);
}

// As JSON, for free.
static char *list_options(const settings *s) {
    json_t *values = values_as_json(s, result_string);
    char *text = json_dumps(values, JSON_COMPACT);
    json_decref(values);
    if (!text)
        results_exit_for_no_memory();
    return text;
}

static stc_status print_results(const training *t) {
    if (t->settings->json)
        return result_print(json_loads(t->state->summary, 0, NULL));
    summary_print(t->settings, t->run, t->unit.text, t->export_val_loss);
    return STC_OK;
}

static void show_what_is_left(const training *t) {
    const settings *s = t->settings;
    if (t->has_written_model && settings_save_steps(s) && t->state->finished &&
        t->state->saved_step != t->state->totals.last.step)
        console_note("the trained model is in %s/model", stc_run_folder(t->run).text);
    if (s->overwrite)
        training_show_replaced_steps(t);
}

// A trace that could not be written fails a run that has its results all the same.
static stc_status train(training *t) {
    char description[3 * sizeof(stc_path)];
    describe(t, description, sizeof description);
    stc_loop_options options = training_loop_options(t);
    options.description = description;
    char *listed = list_options(t->settings);
    options.options_json = listed;
    stc_status status = stc_run_train(t->run, t->engine.trainer, &options);
    signals_answer(NULL); // a launcher signals the last ranks of a run that has failed
    free(listed);
    if (!t->state->summary) {
        if (t->has_started)
            show_what_is_left(t);
        return status;
    }
    stc_status unprinted = print_results(t);
    if (!unprinted)
        return status;
    stc_status_free(status);
    return unprinted;
}

// The run goes last, since the trainer may be writing until it is destroyed.
static stc_status run(settings *s, stc_group *world) {
    training t = {.settings = s, .engine.world = world};
    signals_ignore_failed_writes();
    stc_status status = training_prepare(&t);
    if (!status)
        status = train(&t);
    if (t.was_cut_short) {
        stc_status_free(status);
        status = training_end_before_steps(&t);
    }
    fingerprint_end_data(&t.digest_of_all);
    fingerprint_end_data(&t.data_digest);
    short_batch_release(&t.last_batch);
    references_close(&t.references);
    stc_dataset_close(t.held_out.dataset);
    stc_dataset_close(t.data);
    engine_close(&t.engine);
    resumption_close(&t.resumed);
    stc_run_close(t.run);
    json_decref(t.config.options);
    free(t.json);
    return status;
}

const command train_command = {
    .name = "train",
    .mask = FOR_TRAIN,
    .summary = "train a model, or fine-tune one",
    .usage = "--data PATH... [OPTION]...",
    .examples = "  stagecoach train --data book.txt --pp 2 --out runs/book\n"
                "  stagecoach train --config runs/book/config.yaml --lr 3e-4\n"
                "  stagecoach train --out runs/book --resume --pp 4\n"
                "  stagecoach train --model openai-community/gpt2 --data notes.jsonl --dp 2\n"
                "  stagecoach train --model small --data texts/ --val-data test.txt --epochs 3\n"
                "  stagecoach train --model runs/book/model --data letters.txt --lr 1e-4\n"
                "  stagecoach train --data book.txt --pp 4 --steps 4 --trace trace.json\n"
                "  mpirun -n 4 stagecoach train --data book.txt --pp 2 --dp 2 --shard full\n"
                "  mpirun -n 4 stagecoach train --data book.txt --tp 2 --cp 2\n",
    .run = run,
};
