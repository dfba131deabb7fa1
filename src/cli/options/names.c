#include "cli/options/names.h"

#include "cli/options/choices.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool negates(const char *name, const char *other) {
    return strncmp(name, "no-", 3) == 0 && strcmp(name + 3, other) == 0;
}

option_name names_find(const char *name, int mask) {
    option_name opposite = {0};
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (!(each->commands & mask))
            continue;
        if (strcmp(each->name, name) == 0)
            return (option_name){each, false};
        if (each->kind == OPTION_FLAG && (negates(name, each->name) || negates(each->name, name)))
            opposite = (option_name){each, true};
    }
    return opposite;
}

stc_short_text names_suggest(const char *name, int mask) {
    suggestion best = {.typed = name};
    for (int index = 0; option_at(index); index++)
        if (option_at(index)->commands & mask)
            suggestion_consider(&best, option_at(index)->name);
    return best.word;
}

stc_short_text names_with_dashes(const char *key) {
    stc_short_text name;
    snprintf(name.text, sizeof name.text, "%s", key);
    for (char *underscore; (underscore = strchr(name.text, '_'));)
        *underscore = '-';
    return name;
}

stc_path names_as_keys(const char *text) {
    stc_path keys = {""};
    bool is_in_name = false;
    for (size_t length = 0; *text && length + 1 < sizeof keys.text; text++) {
        if (length && text[-1] == ' ' && strncmp(text, "--", 2) == 0 &&
            islower((unsigned char)text[2])) {
            text += 2;
            is_in_name = true;
        }
        is_in_name &= isalnum((unsigned char)*text) || *text == '-';
        keys.text[length++] = (char)(is_in_name && *text == '-' ? '_' : *text);
    }
    return keys;
}
