#include "cli/options/config/config_value.h"

#include "cli/options/help/completion.h"
#include "cli/options/values.h"
#include "cli/output/escape.h"
#include "cli/output/string_buffer.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool config_value_is_empty(const json_t *value) {
    return !json_is_string(value) && !json_array_size(value) && !json_object_size(value);
}

bool config_value_may_be_a_path(const option *of, const char *word) {
    offer offered = offer_for_option(of);
    return (offered.files || offered.folders) && !choices_include(offered.words, word);
}

// ---- One word ----

static stc_status parse_matches(const option *of, const char *pattern, settings *s) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found)) {
        globfree(&found);
        return value_parse_copy(of, pattern, s); // and whoever reads it says that it is missing
    }
    stc_status status = STC_OK;
    for (size_t index = 0; index < found.gl_pathc && !status; index++)
        status = value_parse_copy(of, found.gl_pathv[index], s);
    globfree(&found);
    return status;
}

// No shell has seen a path in a file, so its ~ and its wildcards are expanded here.
static stc_status parse_word(const option *of, const char *text, settings *s) {
    if (of->kind == OPTION_TEXT)
        return value_parse_copy(of, text, s);
    if (strlen(text) >= sizeof(stc_path))
        return stc_fail(STC_INVALID, "--%s has a value of more than %zu bytes", of->name,
                        sizeof(stc_path) - 1);
    stc_path word = escape_restore_bytes(text);
    const char *home = getenv("HOME");
    if (home && strncmp(text, "~/", 2) == 0 && config_value_may_be_a_path(of, text))
        STC_TRY(stc_path_join(home, escape_restore_bytes(text + 2).text, &word));
    if (of->kind == OPTION_PATHS && stc_path_look(word.text) == STC_PATH_MISSING)
        return parse_matches(of, word.text, s);
    return value_parse_copy(of, word.text, s);
}

static stc_status parse_flag(const option *of, bool is_negated, const char *word, settings *s) {
    static const char *const truths[] = {"false", "true", "no", "yes", "off", "on"};
    for (int index = 0; word && index < STC_COUNT(truths); index++) {
        if (strcasecmp(word, truths[index]) == 0) {
            value_set_flag(of, (index % 2 == 1) != is_negated, s);
            return STC_OK;
        }
    }
    return stc_fail(STC_INVALID, "--%s needs true or false, not '%s'", of->name,
                    word ? word : "[...]");
}

// ---- Lists and mappings ----

// An option's placeholder in --help tells whether its value has parts.
static bool has_pairs(const option *of) {
    return strchr(of->placeholder, '=');
}

static bool has_parts(const option *of) {
    const char *shown = of->placeholder;
    return has_pairs(of) || strpbrk(shown, ",:") || strstr(shown, "LIST") ||
           strstr(shown, "NAMES") || strstr(shown, "...");
}

typedef struct joining {
    const option *of;
    const json_t *items;
} joining;

static stc_status print_joined(FILE *out, const void *subject) {
    const joining *asked = subject;
    const char *separator = asked->of->kind == OPTION_STEPS ? ":" : ",";
    for (size_t index = 0; index < json_array_size(asked->items); index++) {
        const char *item = json_string_value(json_array_get(asked->items, index));
        if (strstr(item, separator))
            return stc_fail(STC_INVALID, "--%s cannot have '%s' within the item '%s'",
                            asked->of->name, separator, item);
        fprintf(out, "%s%s", index ? separator : "", item);
    }
    return STC_OK;
}

static stc_status parse_list(const option *of, const json_t *items, settings *s) {
    if (option_repeats(of) || (!has_parts(of) && json_array_size(items) == 1)) {
        for (size_t index = 0; index < json_array_size(items); index++)
            STC_TRY(parse_word(of, json_string_value(json_array_get(items, index)), s));
        return STC_OK;
    }
    if (!has_parts(of))
        return stc_fail(STC_INVALID, "--%s takes one value, and not a list", of->name);
    string_buffer joined;
    stc_status status = string_buffer_print(print_joined, &(joining){of, items}, &joined);
    if (!status)
        status = parse_word(of, joined.text, s);
    free(joined.text);
    return status;
}

static stc_status parse_mapping(const option *of, json_t *mapping, settings *s) {
    if (!has_pairs(of))
        return stc_fail(STC_INVALID, "--%s takes no mapping; give it %s, or unindent what follows",
                        of->name, option_repeats(of) || has_parts(of) ? "a list" : "one value");
    json_t *pairs = json_array();
    for (void *at = json_object_iter(mapping); at; at = json_object_iter_next(mapping, at))
        json_array_append_new(pairs, json_sprintf("%s=%s", json_object_iter_key(at),
                                                  json_string_value(json_object_iter_value(at))));
    stc_status status = parse_list(of, pairs, s);
    json_decref(pairs);
    return status;
}

stc_status config_value_parse(const option *of, bool is_negated, json_t *value, settings *s) {
    if (of->kind == OPTION_FLAG)
        return parse_flag(of, is_negated, json_string_value(value), s);
    if (json_is_string(value))
        return parse_word(of, json_string_value(value), s);
    return json_is_array(value) ? parse_list(of, value, s) : parse_mapping(of, value, s);
}
