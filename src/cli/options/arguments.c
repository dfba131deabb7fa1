#include "cli/options/arguments.h"

#include "cli/options/choices.h"
#include "cli/options/config/config_file.h"
#include "cli/options/names.h"
#include "cli/options/other_tools.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/results.h"

#include <stdio.h>
#include <string.h>

stc_status arguments_find_command(const char *name, const command **out_command) {
    suggestion best = {.typed = name};
    for (int index = 0; (*out_command = command_at(index)); index++) {
        if (strcmp((*out_command)->name, name) == 0)
            return STC_OK;
        suggestion_consider(&best, (*out_command)->name);
    }
    if (name[0] == '-')
        return stc_fail(STC_INVALID, "%s must follow a subcommand; see 'stagecoach --help'", name);
    if (best.word.text[0])
        return stc_fail(STC_INVALID, "there is no subcommand '%s'; did you mean '%s'?", name,
                        best.word.text);
    return stc_fail(STC_INVALID, "there is no subcommand '%s'; see 'stagecoach --help'", name);
}

// ---- One option ----

// Of "--name" or "--name=value".
static stc_short_text name_in(const char *word) {
    stc_short_text name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    return name;
}

static const char *answer_for_other_tool(const command *chosen, const char *name) {
    return chosen->mask & (FOR_MODELS | FOR_TOKENIZE) ? other_tools_answer(name) : NULL;
}

static stc_status refuse_option(const command *chosen, const char *name) {
    if (names_find(name, ~0).of)
        return stc_fail(STC_INVALID, "--%s does not apply to '%s'; see 'stagecoach %s --help'",
                        name, chosen->name, chosen->name);
    stc_short_text dashed = names_with_dashes(name);
    bool is_ours = names_find(dashed.text, chosen->mask).of;
    const char *answer = is_ours ? other_tools_meaning(name) : answer_for_other_tool(chosen, name);
    if (answer && is_ours)
        return stc_fail(STC_INVALID,
                        "there is no option --%s; did you mean --%s? For Axolotl's, %s", name,
                        dashed.text, answer);
    if (answer)
        return stc_fail(STC_INVALID, "--%s is another tool's; %s", name, answer);
    stc_short_text nearest = is_ours ? dashed : names_suggest(name, chosen->mask);
    if (nearest.text[0])
        return stc_fail(STC_INVALID, "there is no option --%s; did you mean --%s?", name,
                        nearest.text);
    return stc_fail(STC_INVALID, "there is no option --%s; see 'stagecoach %s --help'", name,
                    chosen->name);
}

static stc_status check_dashes(const char *word) {
    if (word[0] != '-')
        return stc_fail(STC_INVALID,
                        "'%s' follows no option; put one before it, or quote a value with spaces",
                        word);
    if (word[1] != '-')
        return stc_fail(STC_INVALID, "there is no option %s; options start with two dashes", word);
    return STC_OK;
}

// One dash may start a value, as in a negative number.
static bool is_value(const char *word) {
    return word && strncmp(word, "--", 2) != 0;
}

// Parses the option at `*words` and moves past it and its values.
static stc_status parse_option(const command *chosen, char ***words, settings *s) {
    const char *word = *(*words)++;
    if (chosen->takes_operand && word[0] != '-' && !s->operand) {
        *(chosen->takes_verb && !s->verb ? &s->verb : &s->operand) = word;
        return STC_OK;
    }
    if (strcmp(word, "-h") == 0)
        word = "--help";
    STC_TRY(check_dashes(word));
    option_name named = names_find(name_in(word).text, chosen->mask);
    const option *found = named.of;
    if (!found)
        return refuse_option(chosen, name_in(word).text);
    if (found == OPTION_OF(config) && s->config)
        return stc_fail(STC_INVALID, "--config is given twice; put all the options in one file");
    s->given[found - option_at(0)] = true;

    const char *equals = strchr(word, '=');
    if (found->kind == OPTION_FLAG) {
        value_set_flag(found, !named.is_negated, s);
        return equals ? stc_fail(STC_INVALID, "--%s takes no value", name_in(word).text) : STC_OK;
    }
    if (!equals && !is_value(**words))
        return stc_fail(STC_INVALID, "--%s needs a value, as in --%s %s", found->name, found->name,
                        found->initial ? found->initial : found->placeholder);
    STC_TRY(value_parse(found, equals ? equals + 1 : *(*words)++, s));
    while (option_repeats(found) && **words && ***words != '-')
        STC_TRY(value_parse(found, *(*words)++, s));
    return STC_OK;
}

// ---- All of them ----

static bool is_unknown(const command *chosen, const char *word) {
    return strncmp(word, "--", 2) == 0 && !names_find(name_in(word).text, chosen->mask).of;
}

// A command line that was written for another tool gets all its answers at once.
static void list_options_of_other_tools(const command *chosen, char **words, settings *s) {
    bool has_any = false;
    for (char **word = words; *word; word++)
        has_any |= is_unknown(chosen, *word) && answer_for_other_tool(chosen, name_in(*word).text);
    for (; has_any && *words; words++) {
        if (!is_unknown(chosen, *words))
            continue;
        stc_status refusal = refuse_option(chosen, name_in(*words).text);
        json_array_append_new(s->mistakes, result_string(stc_status_message(refusal)));
        stc_status_free(refusal);
    }
}

static stc_status take_last_mistake(settings *s) {
    size_t count = json_array_size(s->mistakes);
    if (!count)
        return STC_OK;
    stc_status last =
        stc_fail(STC_INVALID, "%s", json_string_value(json_array_get(s->mistakes, count - 1)));
    json_array_remove(s->mistakes, count - 1);
    return last;
}

stc_status arguments_parse(const command *chosen, char **words, settings *out_settings) {
    *out_settings = (settings){.began = stc_clock_seconds(), .mistakes = json_array()};
    for (int index = 0; option_at(index); index++)
        if (option_at(index)->initial)
            STC_TRY(value_parse(option_at(index), option_at(index)->initial, out_settings));
    list_options_of_other_tools(chosen, words, out_settings);
    STC_TRY(take_last_mistake(out_settings));
    while (*words && !out_settings->help)
        STC_TRY(parse_option(chosen, &words, out_settings));
    if (out_settings->config && !out_settings->help)
        STC_TRY(config_file_apply(chosen, out_settings));
    return take_last_mistake(out_settings);
}

void arguments_tell_mistakes(const settings *s) {
    for (size_t index = 0; index < json_array_size(s->mistakes); index++)
        console_error("%s", json_string_value(json_array_get(s->mistakes, index)));
}

void arguments_release(settings *s) {
    for (int index = 0; option_at(index); index++)
        value_release(option_at(index), s);
    json_decref(s->texts);
    json_decref(s->config_places);
    json_decref(s->mistakes);
}
