// Checks all over the command and the library know options by their flags, and no file. So their
// messages are searched for the options that a file has set.
#include "cli/options/config/config_file.h"

#include "cli/options/config/config_value.h"
#include "cli/output/escape.h"

#include <ctype.h>
#include <string.h>

static bool continues_a_word(char character) {
    return isalnum((unsigned char)character) || character == '-' || character == '_';
}

// A file within a folder counts for the folder, and so a slash may follow.
static bool has_word(const char *message, const char *word) {
    size_t length = strlen(word);
    for (const char *at = message; length && (at = strstr(at, word)); at++) {
        bool starts = at == message || !(continues_a_word(at[-1]) || strchr("./", at[-1]));
        if (starts && (word[length - 1] == '/' || !continues_a_word(at[length])))
            return true;
    }
    return false;
}

// Such a path was most likely meant to lead from the file.
static bool lies_only_beside(const char *config, const char *path) {
    stc_path beside = {""};
    stc_status_free(stc_path_join(stc_path_parent(config).text, path, &beside));
    return path[0] != '/' && stc_path_look(path) == STC_PATH_MISSING &&
           stc_path_look(beside.text) != STC_PATH_MISSING;
}

static bool mentions(const char *message, const option *of, const settings *s,
                     bool *out_is_misled) {
    stc_short_text flag;
    snprintf(flag.text, sizeof flag.text, "--%s", of->name);
    bool is_mentioned = has_word(message, flag.text);
    const json_t *words = json_object_get(json_object_get(s->config_places, of->name), "words");
    for (size_t index = 0; index < json_array_size(words); index++) {
        stc_path word = escape_restore_bytes(json_string_value(json_array_get(words, index)));
        if (!has_word(message, word.text))
            continue;
        is_mentioned = true;
        *out_is_misled |=
            config_value_may_be_a_path(of, word.text) && lies_only_beside(s->config, word.text);
    }
    return is_mentioned;
}

stc_status config_file_locate(stc_status status, const settings *s) {
    if (stc_status_code(status) != STC_INVALID)
        return status;
    const char *message = stc_status_message(status);
    char places[1024] = "";
    bool is_misled = false;
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        const json_t *place = json_object_get(s->config_places, each->name);
        size_t used = strlen(places);
        if (place && s->given[index] && mentions(message, each, s, &is_misled))
            snprintf(places + used, sizeof places - used, "%s%s:%d: %s", used ? "; " : "",
                     s->config, (int)json_integer_value(json_object_get(place, "line")),
                     json_string_value(json_object_get(place, "key")));
    }
    if (!places[0])
        return status;
    stc_status located = stc_fail(
        STC_INVALID, "%s (%s)%s", message, places,
        is_misled ? ". A path in a config leads from the working directory, and not from the file"
                  : "");
    stc_status_free(status);
    return located;
}
