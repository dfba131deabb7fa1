#include "cli/inputs/data.h"

#include "cli/inputs/chat_template.h"
#include "cli/inputs/consistency.h"
#include "cli/inputs/mixing.h"
#include "cli/output/console.h"
#include "cli/output/own_files.h"
#include "cli/output/paths.h"
#include "cli/output/progress.h"
#include "cli/output/string_buffer.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_NAMED = 32 };

static const double seconds_for_first_batches = 0.25;

static int usable_processors(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
}

// NULL for none. A relative XDG_CACHE_HOME does not count, by its specification.
static const char *cache_folder(const settings *s) {
    static _Thread_local stc_path usual;
    if (s->token_cache)
        return option_means_no_cache(s->token_cache) ? NULL : s->token_cache;
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool is_moved = caches && caches[0] == '/';
    if (!is_moved && !(home && home[0]))
        return NULL;
    int length = snprintf(usual.text, sizeof usual.text, "%s%s/stagecoach/tokens",
                          is_moved ? caches : home, is_moved ? "" : "/.cache");
    return length < (int)sizeof usual.text ? usual.text : NULL;
}

// A config or a schedule may well lie beside the data.
static bool is_no_data(const void *context, const char *path) {
    const settings *s = context;
    const char *inputs[] = {s->model, s->tokenizer, s->chat_template,
                            s->schedule_file ? s->schedule : NULL, cache_folder(s)};
    for (int index = 0; index < STC_COUNT(inputs); index++)
        if (inputs[index] && stc_path_is_same_place(path, inputs[index]))
            return true;
    return path_is_output(path, s);
}

stc_dataset_options data_file_options(const settings *s) {
    return (stc_dataset_options){
        .excludes = is_no_data,
        .excludes_context = s,
        .held_out_paths = s->val_data.items,
        .held_out_path_count = s->val_data.count,
        .held_out = s->only_scores || s->shows_held_out,
        .val_split = s->val_split,
        .other_task = stc_other_task,
        .columns = s->columns && strcmp(s->columns, "none") != 0 ? s->columns : NULL,
        .columns_name = "--columns",
        .threads = usable_processors(),
        .cache_folder = cache_folder(s),
        .cache_bytes = s->token_cache_limit};
}

stc_dataset_options data_options(const engine *e, const settings *s) {
    stc_overlong overlong = strcmp(s->overlong, "drop") == 0    ? STC_OVERLONG_DROP
                            : strcmp(s->overlong, "error") == 0 ? STC_OVERLONG_ERROR
                            : strcmp(s->overlong, "cut") == 0   ? STC_OVERLONG_CUT
                                                                : STC_OVERLONG_SPLIT;
    stc_dataset_options files = data_file_options(s);
    return (stc_dataset_options){
        .batch_rows = s->batch_size,
        .row_length = s->seq_len,
        .other_row_length = s->source_len,
        .positions = e->language_model.positions,
        .vocabulary = e->language_model.vocabulary,
        .overlong = overlong,
        .tokenizer = e->tokenizer,
        .why_no_tokenizer = stc_status_message(e->why_no_tokenizer),
        .chat = {.template_name = chat_template_name(s), .date = engine_chat_date(e)},
        .masked = e->language_model.masked,
        .seed = (uint64_t)s->seed,
        .threads = files.threads,
        .cache_folder = files.cache_folder,
        .cache_bytes = files.cache_bytes,
        .excludes = files.excludes,
        .excludes_context = files.excludes_context,
        .held_out_paths = files.held_out_paths,
        .held_out_path_count = files.held_out_path_count,
        .held_out = files.held_out,
        .val_split = files.val_split,
        .pack = s->pack,
        .format = engine_format(e),
        .format_context = &e->language_model,
        .other_task = e->ignores_task ? NULL : stc_other_task,
        .columns = files.columns,
        .columns_name = files.columns_name,
    };
}

static stc_status check_readable(const char *flag, path_list paths, bool resumed) {
    for (int index = 0; index < paths.count; index++)
        if (access(paths.items[index], R_OK))
            return stc_fail(STC_INVALID, "%s: cannot read %s: %s%s", flag, paths.items[index],
                            strerror(errno),
                            resumed ? "; the saved run had it there, so say where it is now" : "");
    return STC_OK;
}

stc_status data_check_paths(const engine *e, const settings *s) {
    if (!s->data.count)
        return stc_fail(STC_INVALID, "--data is missing; give it a file, several, or a folder");
    STC_TRY(mixing_check(s));
    STC_TRY(stc_group_settle(e->world, check_readable("--data", s->data, RESUMED(s, data))));
    return stc_group_settle(e->world,
                            check_readable("--val-data", s->val_data, RESUMED(s, val_data)));
}

typedef struct opening {
    const stc_group *world;
    const stc_task *task;
    const char *flag;
    path_list paths;
    stc_dataset_options options;
    stc_dataset **out_dataset;
    meter meter;
} opening;

static bool show_reading(void *context, int64_t done, int64_t total) {
    opening *asked = context;
    meter_show(&asked->meter, "reading", done, total);
    return !stc_group_has_failed(asked->world);
}

static stc_status open_files(void *context) {
    opening *asked = context;
    asked->options.progress = show_reading;
    asked->options.context = asked;
    stc_status status = stc_dataset_open(asked->paths.items, asked->paths.count, &asked->options,
                                         asked->out_dataset);
    meter_finish(&asked->meter);
    if (asked->options.format)
        return stc_status_wrap(status, "%s, for --task %s", asked->flag, asked->task->name);
    return stc_status_wrap(status, "%s", asked->flag);
}

stc_status data_open(const engine *e, const char *flag, path_list paths,
                     stc_dataset_options options, stc_dataset **out_dataset,
                     uint64_t *out_fingerprint) {
    opening asked = {e->world, e->language_model.task,    flag, paths,
                     options,  .out_dataset = out_dataset};
    STC_TRY(stc_group_run_patiently(e->world, "reading the data", open_files, &asked));
    return consistency_check_data(e->world, flag, *out_dataset, out_fingerprint);
}

stc_status data_open_given(const engine *e, const settings *s, stc_dataset **out_dataset,
                           uint64_t *out_fingerprint) {
    double *weights = NULL;
    stc_status status = stc_group_settle(e->world, mixing_parse_weights(s, &weights));
    stc_dataset_options options = data_options(e, s);
    options.shuffle = !s->no_shuffle && !s->only_scores;
    options.weights = weights;
    if (!status)
        status = data_open(e, "--data", s->data, options, out_dataset, out_fingerprint);
    free(weights);
    return status;
}

const char *data_held_out_flag(const settings *s) {
    return s->val_split > 0 ? "--val-split" : "--val-data";
}

// Without --seq-len, --val-data has a row length of its own, also once the run's has been resolved.
stc_status data_open_held_out(const engine *e, const settings *s, const stc_dataset *training,
                              stc_dataset **out_dataset, uint64_t *out_fingerprint) {
    if (s->val_split > 0) // ranks have compared it with the rest
        return stc_group_settle(
            e->world,
            stc_status_wrap(stc_dataset_open_held_out(training, out_dataset), "--val-split"));
    stc_dataset_options options = data_options(e, s);
    options.held_out = options.may_lack_columns = true;
    if (!GIVEN(s, seq_len))
        options.row_length = 0;
    return data_open(e, "--val-data", s->val_data, options, out_dataset, out_fingerprint);
}

// Rounding keeps 1.1 epochs of 10 rows from being a little more than 11.
double data_rows_of_epochs(const settings *s, const stc_dataset *dataset) {
    double epochs = GIVEN(s, epochs) ? s->epochs : 1;
    return fmax(1, round(epochs * (double)stc_dataset_describe(dataset).rows));
}

void data_adopt(engine *e, settings *s, const stc_dataset *dataset) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    s->seq_len = facts.row_length;
    e->ragged = facts.records > 0;
    e->row_statistics = facts.row_statistics;
    e->usual_row_length = facts.usual_row_length;
    e->usual_source_length = facts.usual_source_length;
    e->median_row_length = facts.median_row_length;
    e->has_positions = facts.has_positions;
    e->data_rows = facts.rows;
    e->widths = facts.widths;
}

void data_adopt_held_out(engine *e, const stc_dataset *held_out) {
    if (!held_out)
        return;
    e->most_evaluated_documents = stc_dataset_describe(held_out).row_statistics.most_documents;
    e->data_rows += stc_dataset_describe(held_out).rows;
}

stc_status data_check_start(const engine *e, const char *flag, stc_dataset *dataset,
                            int64_t first_row, int64_t batch_rows, int64_t batches) {
    double deadline = stc_clock_seconds() + seconds_for_first_batches;
    stc_status status = STC_OK;
    if (!stc_dataset_describe(dataset).unchecked_tokens)
        batches = 0;
    for (int64_t index = 0; index < batches && !status && stc_clock_seconds() < deadline; index++) {
        stc_batch batch;
        status = stc_dataset_batch(dataset, first_row + index * batch_rows, batch_rows, &batch);
    }
    return stc_group_settle(e->world, stc_status_wrap(status, "%s", flag));
}

// As "a, b and 3 more".
static stc_status print_list(FILE *out, const void *subject) {
    const char *const *names = subject;
    int64_t count = 0;
    for (; names[count]; count++)
        if (count < MOST_NAMED)
            fprintf(out, "%s%s", count ? ", " : "", names[count]);
    if (count > MOST_NAMED)
        fprintf(out, " and %s more", stc_format_count(count - MOST_NAMED).text);
    return STC_OK;
}

static void note_list(const char *flag, const char *verb, const char *const *names) {
    if (!*names)
        return;
    string_buffer list = {0};
    stc_status status = string_buffer_print(print_list, names, &list);
    console_note("%s: %s %s", flag, verb, status ? *names : list.text);
    stc_status_free(status);
    free(list.text);
}

void data_warn_of_contents(const char *flag, const settings *s, const stc_dataset *dataset) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    note_list(flag, "left out", facts.left_out);
    note_list(flag, "ignored", facts.ignored_keys);
    if (facts.is_also_held_out)
        console_warn("%s: every file is in --val-data too, so its loss is not a held-out one",
                     flag);
    if (facts.continued.count)
        console_note("%s: split %s that did not fit in a row, first at %s", flag,
                     stc_format_amount(facts.continued.count, "record").text,
                     facts.continued.first);
    bool dropped = strcmp(s->overlong, "drop") == 0;
    if (facts.overlong.count)
        console_warn("%s: %s %s that did not fit in a row, first at %s; see --seq-len%s and "
                     "--overlong",
                     flag, dropped ? "dropped" : "cut",
                     stc_format_amount(facts.overlong.count, "record").text, facts.overlong.first,
                     facts.widths.of[1] ? ", --source-len" : "");
    if (facts.unscored.count)
        console_warn("%s: found no token to score in %s, first at %s; such records count for "
                     "nothing%s",
                     flag, stc_format_amount(facts.unscored.count, "record").text,
                     facts.unscored.first,
                     facts.overlong.count && !dropped && !facts.widths.of[1]
                         ? ". If a prompt fills the row, raise --seq-len, or add --overlong drop"
                         : "");
}

void data_warn(const char *flag, const settings *s, const stc_dataset *dataset) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    data_warn_of_contents(flag, s, dataset);
    if (facts.has_positions && (s->pack || facts.prepacked.count))
        console_note("%s: %s packed in %s", flag,
                     stc_format_amount(facts.documents, "document").text,
                     stc_format_amount(facts.records, "row").text);
    else if (s->pack)
        console_note("%s: --pack has no records to join; text and tokens fill their rows anyway",
                     flag);
    if (facts.records && facts.records < facts.rows)
        console_note("%s: %s from records, and %s from text or token files", flag,
                     stc_format_amount(facts.records, "row").text,
                     stc_format_count(facts.rows - facts.records).text);
    if (facts.unchecked_tokens)
        console_note("%s: %s will be held against the vocabulary only as they are read", flag,
                     stc_format_amount(facts.unchecked_tokens, "token").text);
}

bool data_warn_of_change(const stc_dataset *dataset) {
    const char *changed = stc_dataset_changed_file(dataset);
    if (changed)
        console_warn("--data: %s has changed or moved since it was read; the run goes on with what "
                     "it held then, and --resume will need that, or --allow-change data",
                     changed);
    return changed != NULL;
}
