#include "cli/options/config/config_file.h"

#include "cli/options/config/config_value.h"
#include "cli/options/config/yaml_entries.h"
#include "cli/options/names.h"
#include "cli/options/other_tools.h"
#include "cli/options/values.h"
#include "cli/output/results.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// ---- Reading ----

// A pipe would be empty for every rank but the first.
static stc_status read_text(const char *path, char *text, size_t *out_size) {
    stc_path_kind kind = stc_path_look(path);
    if (kind == STC_PATH_FOLDER || kind == STC_PATH_SPECIAL)
        return stc_fail(STC_INVALID, "--config %s is not a file; name one, as %s", path,
                        kind == STC_PATH_FOLDER ? "the config.yaml of a run" : "train.yaml");
    FILE *file = fopen(path, "re");
    if (!file)
        return stc_fail(STC_INVALID, "--config: cannot read %s: %s", path, strerror(errno));
    *out_size = fread(text, 1, CONFIG_MOST_BYTES + 1, file);
    stc_status status = ferror(file) ? stc_file_refusal("read", path) : STC_OK;
    fclose(file);
    if (!status && *out_size > CONFIG_MOST_BYTES)
        return stc_fail(STC_INVALID, "--config %s is larger than 1 MiB; is it a config?", path);
    return status;
}

static stc_status read_entries(const char *path, json_t **out_entries) {
    size_t size = 0;
    char *text = malloc(CONFIG_MOST_BYTES + 1);
    stc_status status = text ? read_text(path, text, &size) : stc_out_of_memory();
    if (!status)
        status = yaml_entries_parse(path, text, size, out_entries);
    free(text);
    return status;
}

// ---- One entry ----

typedef struct entry {
    const char *key, *flaw;
    json_t *value;
    int line;
    stc_short_text name; // the key, with dashes
} entry;

static entry entry_at(const json_t *entries, size_t index) {
    const json_t *object = json_array_get(entries, index);
    const char *key = json_string_value(json_object_get(object, "key"));
    return (entry){.key = key,
                   .flaw = json_string_value(json_object_get(object, "flaw")),
                   .value = json_object_get(object, "value"),
                   .line = (int)json_integer_value(json_object_get(object, "line")),
                   .name = names_with_dashes(key + strspn(key, "-"))};
}

typedef struct application {
    const command *chosen;
    settings *settings;
    const json_t *entries;
    bool typed[MOST_OPTIONS];
    int lines[MOST_OPTIONS]; // where the file has each option; 0 if not yet
    bool is_of_another_tool, is_of_train, has_model;
    bool holds_out; // a part of its data
} application;

// `cause` reads on from the key. The options that it names become keys.
static void add_mistake(const application *a, const entry *at, const char *cause) {
    char text[2 * sizeof(stc_path)];
    snprintf(text, sizeof text, "%s:%d: %.128s%s%s", a->settings->config, at->line, at->key,
             *cause == ':' ? "" : " ", names_as_keys(cause).text);
    json_array_append_new(a->settings->mistakes, result_string(text));
}

// Takes the status, whose message begins with the option.
static void add_bad_value(const application *a, const entry *at, stc_status status) {
    const char *message = stc_status_message(status);
    if (strncmp(message, "--", 2) == 0)
        message += strcspn(message, " :");
    if (status)
        add_mistake(a, at, message + (*message == ' '));
    stc_status_free(status);
}

static bool is_false(const json_t *value) {
    return json_is_string(value) && strcasecmp(json_string_value(value), "false") == 0;
}

static void add_unknown_key(const application *a, const entry *at) {
    const char *answer = other_tools_answer(at->name.text);
    stc_short_text nearest = names_suggest(at->name.text, a->chosen->mask);
    char cause[512];
    if (names_find(at->name.text, ~0).of)
        snprintf(cause, sizeof cause, "does not apply to '%s'; remove it", a->chosen->name);
    else if (answer && !at->flaw && config_value_is_empty(at->value))
        snprintf(cause, sizeof cause, "is another tool's, and is empty; remove it");
    else if (answer)
        snprintf(cause, sizeof cause, "is another tool's; %s%s",
                 is_false(at->value) && strncmp(answer, "use ", 4) == 0
                     ? "remove it, or to turn that on "
                     : "",
                 answer);
    else if (nearest.text[0])
        snprintf(cause, sizeof cause, "is no option; did you mean --%s?", nearest.text);
    else
        snprintf(cause, sizeof cause, "is no option; see 'stagecoach help %s'", a->chosen->name);
    add_mistake(a, at, cause);
}

// ---- Whose file it is ----

// A file of train's serves the others for the options that they share with it. Where they write,
// they write something else, so they never take that from a file.
static bool is_meant_for(const command *chosen, const option *of) {
    bool says_where_to_write =
        of->offset == offsetof(settings, out) || of->offset == offsetof(settings, overwrite);
    return of->commands & chosen->mask && (chosen->mask & FOR_TRAIN || !says_where_to_write);
}

static option_name find_option(const application *a, const entry *at) {
    option_name own = names_find(at->name.text, a->chosen->mask);
    return own.of && is_meant_for(a->chosen, own.of) ? own
                                                     : names_find(at->name.text, plan_command.mask);
}

// As generate's --batch-size, which counts prompts, and its --seq-len, which would cut them.
static bool is_namesake(const option *of) {
    const option *of_train = names_find(of->name, FOR_TRAIN).of;
    return of_train && of_train != of;
}

// What a file of train's says of its own start or its own data, and another subcommand must not
// take for its own. The trained model has its tokenizer and template, with the tokens that were
// added.
static bool is_only_for_the_run(const application *a, const option *of) {
    const settings *s = a->settings;
    bool is_template = of == OPTION_OF(chat_template);
    if (!a->is_of_train)
        return false;
    if (a->chosen->mask & FOR_GENERATE)
        return is_namesake(of) || of == OPTION_OF(tokenizer) || is_template;
    if (a->chosen->mask & FOR_EVAL)
        return of == OPTION_OF(tokenizer) ||
               (of == OPTION_OF(val_split) && a->typed[OPTION_OF(data) - option_at(0)]);
    if (a->chosen->mask & FOR_TOKENIZE && s->prompt)
        return of->shapes_rows || of->task || of == OPTION_OF(task) || of == OPTION_OF(val_split) ||
               (is_template && !s->chat);
    return false;
}

static bool yields_to_command_line(const application *a, const option *of) {
    for (int index = 0; option_at(index); index++)
        if (a->typed[index] &&
            (option_at(index) == of || value_displaces(option_at(index), of, a->settings)))
            return true;
    return false;
}

// In a file of train's they are what a run starts from and learns, which few would want scored.
static bool must_be_typed(const application *a, const option *of) {
    bool is_input = of == OPTION_OF(model) || (of == OPTION_OF(data) && !a->holds_out);
    return a->is_of_train && is_input && a->chosen->mask & (FOR_EVAL | FOR_GENERATE) & of->commands;
}

static void survey(application *a) {
    for (size_t index = 0; index < json_array_size(a->entries); index++) {
        entry at = entry_at(a->entries, index);
        const option *of = find_option(a, &at).of;
        a->is_of_another_tool |= !of && other_tools_answer(at.name.text);
        a->is_of_train |= of && !(of->commands & a->chosen->mask);
        a->has_model |= of == OPTION_OF(model);
        if (of == OPTION_OF(val_split) && json_is_string(at.value))
            a->holds_out = strtod(json_string_value(at.value), NULL) > 0;
    }
    if (GIVEN(a->settings, val_split))
        a->holds_out = a->settings->val_split > 0;
}

// ---- The whole ----

// An option of ours may be there for what it means to another tool.
static const char *other_meaning(const application *a, const option *of) {
    const settings *s = a->settings;
    if (of == OPTION_OF(base_model) && (GIVEN(s, model) || s->resume || a->has_model))
        return NULL;
    return a->is_of_another_tool ? other_tools_meaning(of->name) : NULL;
}

// Messages may name a path or a name without its option.
static void note_place(settings *s, const option *of, const entry *at) {
    json_t *value = of->kind == OPTION_NAME || option_repeats(of) ? value_as_json(of, s) : NULL;
    json_object_set_new(s->config_places, of->name,
                        json_pack("{si ss so}", "line", at->line, "key", at->key, "words",
                                  value_as_words(of, value)));
    json_decref(value);
}

// A value that is not taken is checked all the same.
static void take_value(application *a, const entry *at, option_name found) {
    settings *s = a->settings, unused = {0};
    const option *of = found.of;
    bool is_taken = is_meant_for(a->chosen, of) && !is_only_for_the_run(a, of) &&
                    !yields_to_command_line(a, of);
    add_bad_value(a, at,
                  config_value_parse(of, found.is_negated, at->value, is_taken ? s : &unused));
    value_release(of, &unused);
    json_decref(unused.texts);
    if (!is_taken)
        return;
    s->given[of - option_at(0)] = true;
    note_place(s, of, at);

    char cause[512];
    if (must_be_typed(a, of))
        snprintf(cause, sizeof cause, "is what the run %s; give '%s' its own on the command line",
                 of == OPTION_OF(model) ? "starts from" : "trains on", a->chosen->name);
    else if (other_meaning(a, of))
        snprintf(cause, sizeof cause, "means something else here; %s", other_meaning(a, of));
    else
        return;
    add_mistake(a, at, cause);
}

static void apply_entry(application *a, const entry *at) {
    option_name found = find_option(a, at);
    if (!found.of) {
        add_unknown_key(a, at);
        return;
    }
    int *line = &a->lines[found.of - option_at(0)];
    stc_short_text twice;
    snprintf(twice.text, sizeof twice.text, "is set on line %d already; keep one", *line);
    if (*line)
        add_mistake(a, at, twice.text);
    else if (found.of == OPTION_OF(config) || found.of == OPTION_OF(help))
        add_mistake(a, at, "is for the command line alone; remove it");
    else if (at->flaw)
        add_mistake(a, at, at->flaw);
    else if (!config_value_is_empty(at->value))
        take_value(a, at, found);
    *line = *line ? *line : at->line;
}

stc_status config_file_apply(const command *chosen, settings *s) {
    json_t *entries = NULL;
    stc_status status = read_entries(s->config, &entries);
    application a = {.chosen = chosen, .settings = s, .entries = status ? NULL : entries};
    memcpy(a.typed, s->given, sizeof a.typed);
    s->config_places = json_object();
    survey(&a);
    for (size_t index = 0; index < json_array_size(a.entries); index++) {
        entry at = entry_at(entries, index);
        apply_entry(&a, &at);
    }
    json_decref(entries);
    return status;
}
