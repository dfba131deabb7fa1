#include "cli/commands/train/run_config.h"

#include "cli/options/allowed_changes.h"
#include "cli/options/config/config_value.h"
#include "cli/options/config/yaml_entries.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/escape.h"
#include "cli/output/output_file.h"
#include "cli/output/string_buffer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// ---- The options as they were asked for ----

// What differs among machines is left out, but for the device and an adapter's base, which the
// weights depend on.
static bool is_repeated(const option *of) {
    bool is_of_one_machine = of->local && of != OPTION_OF(device) && of != OPTION_OF(base_model);
    return of->commands & FOR_TRAIN && !of->is_of_one_start && !is_of_one_machine;
}

// A word that names nothing in `directory` is a hub name or the like, and stays.
static void make_absolute(const option *of, const char *directory, json_t *word) {
    stc_path typed = escape_restore_bytes(json_string_value(word)), path = {""};
    if (!typed.text[0] || typed.text[0] == '/' || !config_value_may_be_a_path(of, typed.text))
        return;
    stc_status_free(stc_path_join(directory, typed.text, &path));
    if (stc_path_look(path.text) != STC_PATH_MISSING)
        json_string_set(word, escape_stray_bytes(path.text).text);
}

// Takes `value`.
static void put(json_t *options, const option *of, json_t *value, const char *directory) {
    make_absolute(of, directory, value);
    for (size_t index = 0; index < json_array_size(value); index++)
        make_absolute(of, directory, json_array_get(value, index));
    if (json_is_null(value) && of->kind == OPTION_INTERVAL)
        value = json_string("never");
    if (!json_is_null(value))
        json_object_set_new(options, value_key(of).text, value);
}

// "cuda" must mean all the GPUs of the next machine too.
static json_t *value_as_asked(const option *of, const settings *s) {
    return of->kind == OPTION_DEVICE && !s->device.listed
               ? json_string(s->device.kind == STC_CPU ? "cpu" : "cuda")
               : value_as_json(of, s);
}

// A step that an older version saved has only the resolved values.
static json_t *options_of_step(const checkpoint_metadata *earlier) {
    if (json_is_object(earlier->config.options))
        return json_deep_copy(earlier->config.options);
    json_t *options = json_object();
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (metadata_value(earlier, each) && metadata_say_given(earlier, each) && is_repeated(each))
            put(options, each, json_deep_copy(metadata_value(earlier, each)),
                escape_restore_bytes(earlier->directory).text);
    }
    return options;
}

static void remove_excluded(json_t *options, const option *by, const settings *s) {
    for (int index = 0; option_at(index); index++)
        if (value_displaces(by, option_at(index), s))
            json_object_del(options, value_key(option_at(index)).text);
}

// Naming the count of steps that --epochs came to leaves the last step as short as it was.
static bool repeats_the_length(const option *of, const settings *s,
                               const checkpoint_metadata *earlier) {
    return of == OPTION_OF(steps) && earlier->end_row && !metadata_differ(earlier, of, s);
}

run_config run_config_gather(const settings *s, const checkpoint_metadata *earlier) {
    json_t *options = options_of_step(earlier);
    stc_path directory;
    if (!getcwd(directory.text, sizeof directory.text))
        directory.text[0] = '\0'; // it was removed, so no relative path leads anywhere
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (!is_repeated(each) || repeats_the_length(each, s, earlier))
            continue;
        bool was_found_again = s->resumed[index] && each->path == PATH_READ;
        if (s->given[index] && (!s->resumed[index] || was_found_again)) {
            remove_excluded(options, each, s);
            put(options, each, value_as_asked(each, s), directory.text);
        } else if (!s->given[index] && each->on_resume != RESUME_FORGETS) {
            json_object_del(options, value_key(each).text);
        }
    }
    return (run_config){options, earlier->config.changed_after};
}

// ---- What they came to ----

static bool changes_rounding(const option *of, const settings *s) {
    return !s->exact && (of == OPTION_OF(dp) || of == OPTION_OF(tp) || of == OPTION_OF(cp) ||
                         (of == OPTION_OF(shard) && s->dp * s->cp > 1) ||
                         (of == OPTION_OF(shard_size) && s->shard_size));
}

// The scores so far were taken and judged by the earlier options.
static bool chooses_the_step(const option *of, const settings *s) {
    return (settings_export_best(s) || s->early_stopping_patience) &&
           (of == OPTION_OF(eval_every) || of == OPTION_OF(early_stopping_patience) ||
            of == OPTION_OF(early_stopping_threshold) ||
            (of == OPTION_OF(val_data) && TYPED(s, val_data)));
}

void run_config_note_changes(run_config *config, const settings *s,
                             const checkpoint_metadata *earlier, int64_t step) {
    for (int index = 0; earlier->root && option_at(index); index++) {
        const option *each = option_at(index);
        bool is_allowed = option_is_fixed_on_resume(each) && allowed_changes_include(s, each);
        bool counts = is_allowed || each == OPTION_OF(steps) || each == OPTION_OF(exact) ||
                      changes_rounding(each, s) || chooses_the_step(each, s);
        if (counts && (each->by_content || metadata_differ(earlier, each, s)))
            config->changed_after = step;
    }
}

// With --dp given, the command starts only as many processes for GPUs as the degrees ask for.
static bool must_be_fixed(const option *of, const run_config *config, const settings *s) {
    if (of == OPTION_OF(pp))
        return !s->exact && s->device.kind == STC_CUDA && s->device.count > 1;
    if (of == OPTION_OF(warmup_steps)) // a share was of the steps that the run had at first
        return config->changed_after && s->warmup_steps.count;
    return of == OPTION_OF(lr) || of == OPTION_OF(batch_size) || of == OPTION_OF(seed) ||
           changes_rounding(of, s);
}

// In the order of --help.
static json_t *options_to_write(const run_config *config, const settings *s,
                                const char *chat_date) {
    json_t *options = json_object();
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        stc_short_text key = value_key(each);
        json_t *asked = json_object_get(config->options, key.text);
        if (each == OPTION_OF(chat_date) && chat_date)
            json_object_set_new(options, key.text, value_of_word(chat_date));
        else if (must_be_fixed(each, config, s))
            json_object_set_new(options, key.text, value_as_json(each, s));
        else if (asked && each->commands & FOR_TRAIN)
            json_object_set(options, key.text, asked);
    }
    return options;
}

// ---- The file ----

// Its first line has a checksum of the others, which tells whether someone has edited them.
static stc_short_text first_line(const char *rest, size_t size) {
    stc_short_text line;
    snprintf(line.text, sizeof line.text, OUTPUT_CONFIG_MARK " Checksum %016" PRIx64 ".\n",
             (uint64_t)XXH3_64bits(rest, size));
    return line;
}

static stc_status print_rest(FILE *out, const void *subject) {
    const run_config *config = subject;
    if (config->changed_after)
        fprintf(out,
                "# The run was resumed with other options after step %" PRId64
                ". These are its last,\n# and one start with them may give other weights.\n",
                config->changed_after);
    return yaml_entries_print(out, config->options);
}

static stc_status print_whole(FILE *out, const void *subject) {
    string_buffer rest;
    stc_status status = string_buffer_print(print_rest, subject, &rest);
    if (!status)
        fprintf(out, "%s%s", first_line(rest.text, rest.size).text, rest.text);
    free(rest.text);
    return status;
}

// The caller frees it. NULL unless it is a file that a run wrote, and nobody has changed since.
static char *read_if_untouched(const char *path) {
    FILE *file = stc_path_look(path) == STC_PATH_FILE ? fopen(path, "re") : NULL;
    char *text = file ? calloc(CONFIG_MOST_BYTES + 1, 1) : NULL;
    size_t size = text ? fread(text, 1, CONFIG_MOST_BYTES, file) : 0;
    if (file)
        fclose(file);
    const char *end = text ? strchr(text, '\n') : NULL;
    size_t length = end ? (size_t)(end + 1 - text) : 0;
    if (length && strncmp(text, first_line(end + 1, size - length).text, length) == 0)
        return text;
    free(text);
    return NULL;
}

static bool may_write(const char *path, const char *text, const settings *s) {
    if (s->trace && stc_path_is_same_place(path, s->trace))
        return false;
    if (stc_path_look(path) == STC_PATH_MISSING)
        return true;
    char *former = read_if_untouched(path);
    bool is_read = s->config && stc_path_is_same_place(path, s->config);
    bool may = former && (!is_read || strcmp(former, text) == 0);
    free(former);
    return may;
}

static stc_status write_text(const string_buffer *text, const settings *s, const char *folder) {
    stc_path usual, path;
    STC_TRY(stc_path_join(folder, "config.yaml", &usual));
    path = usual;
    for (int number = 2; !may_write(path.text, text->text, s); number++)
        STC_TRY(stc_path_format(&path, "%s/config-%d.yaml", folder, number));
    if (strcmp(path.text, usual.text) != 0)
        console_note("config  %s stays as it is, and %s repeats this run", usual.text, path.text);
    return stc_file_write(path.text, text->text, text->size);
}

void run_config_write(const run_config *config, const settings *s, const char *chat_date,
                      const char *folder) {
    run_config whole = {options_to_write(config, s, chat_date), config->changed_after};
    string_buffer text;
    stc_status status = string_buffer_print(print_whole, &whole, &text);
    if (!status)
        status = write_text(&text, s, folder);
    if (status)
        console_warn("%s; the run goes on without its config", stc_status_message(status));
    stc_status_free(status);
    free(text.text);
    json_decref(whole.options);
}
