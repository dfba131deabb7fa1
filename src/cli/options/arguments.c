#include "cli/options/arguments.h"

#include "cli/options/choices.h"
#include "cli/options/values.h"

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

static stc_status refuse_option(const command *chosen, const char *name) {
    suggestion best = {.typed = name};
    for (int index = 0; option_at(index); index++)
        if (option_at(index)->commands & chosen->mask)
            suggestion_consider(&best, option_at(index)->name);
    if (best.word.text[0])
        return stc_fail(STC_INVALID, "there is no option --%s; did you mean --%s?", name,
                        best.word.text);
    return stc_fail(STC_INVALID, "there is no option --%s; see 'stagecoach %s --help'", name,
                    chosen->name);
}

// Finds the place in the table of the option that "--name" or "--name=value" means.
static stc_status find_option(const command *chosen, const char *word, int *out_index) {
    if (strcmp(word, "-h") == 0)
        word = "--help";
    if (word[0] != '-')
        return stc_fail(STC_INVALID,
                        "'%s' follows no option; put one before it, or quote a value with spaces",
                        word);
    if (word[1] != '-')
        return stc_fail(STC_INVALID, "there is no option %s; options start with two dashes", word);
    stc_short_text name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    bool known = false;
    for (*out_index = 0; option_at(*out_index); ++*out_index) {
        const option *each = option_at(*out_index);
        if (strcmp(each->name, name.text) != 0)
            continue;
        if (each->commands & chosen->mask)
            return STC_OK;
        known = true;
    }
    if (known)
        return stc_fail(STC_INVALID, "--%s does not apply to '%s'; see 'stagecoach %s --help'",
                        name.text, chosen->name, chosen->name);
    return refuse_option(chosen, name.text);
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
    int index = 0;
    STC_TRY(find_option(chosen, word, &index));
    const option *found = option_at(index);
    s->given[index] = true;

    const char *equals = strchr(word, '=');
    if (found->kind == OPTION_FLAG)
        return equals ? stc_fail(STC_INVALID, "--%s takes no value", found->name)
                      : value_parse(found, "", s);
    if (!equals && !is_value(**words))
        return stc_fail(STC_INVALID, "--%s needs a value, as in --%s %s", found->name, found->name,
                        found->initial ? found->initial : found->placeholder);
    STC_TRY(value_parse(found, equals ? equals + 1 : *(*words)++, s));
    while ((found->kind == OPTION_PATHS || found->kind == OPTION_GLOBS) && **words &&
           ***words != '-')
        STC_TRY(value_parse(found, *(*words)++, s));
    return STC_OK;
}

stc_status arguments_parse(const command *chosen, char **words, settings *out_settings) {
    *out_settings = (settings){.began = stc_clock_seconds()};
    for (int index = 0; option_at(index); index++)
        if (option_at(index)->initial)
            STC_TRY(value_parse(option_at(index), option_at(index)->initial, out_settings));
    while (*words && !out_settings->help)
        STC_TRY(parse_option(chosen, &words, out_settings));
    return STC_OK;
}

void arguments_release(settings *s) {
    for (int index = 0; option_at(index); index++)
        value_release(option_at(index), s);
    json_decref(s->resumed_texts);
}
