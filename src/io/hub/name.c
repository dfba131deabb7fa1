#include "io/hub/name.h"

#include <stagecoach/file.h>
#include <stagecoach/hub.h>

#include <stdio.h>
#include <string.h>

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { LONGEST_PART = 96 };

// Copies an owner or a model, and gives what follows it, or NULL if the hub would not allow it. In
// the cache, "--" stands for the slash.
static const char *take_part(const char *text, char *out_part) {
    size_t length = strspn(text, WORD_CHARACTERS "-.");
    if (!length || length > LONGEST_PART)
        return NULL;
    memcpy(out_part, text, length);
    out_part[length] = '\0';
    bool allowed = strchr(WORD_CHARACTERS, text[0]) && strchr(WORD_CHARACTERS, text[length - 1]) &&
                   !strstr(out_part, "--") && !strstr(out_part, "..");
    return allowed ? text + length : NULL;
}

// It may have slashes, as "refs/pr/1" does.
static bool is_revision(const char *text) {
    size_t length = strlen(text);
    return length && strspn(text, WORD_CHARACTERS "-.+/") == length && !strchr("./", text[0]) &&
           text[length - 1] != '/' && !strstr(text, "/.") && !strstr(text, "//");
}

bool stc_hub_name_parse(const char *text, stc_hub_name *out_name) {
    const char *rest = take_part(text, out_name->owner);
    rest = rest && *rest == '/' ? take_part(rest + 1, out_name->model) : NULL;
    if (!rest || (*rest && *rest != '@'))
        return false;
    const char *revision = *rest ? rest + 1 : "main";
    int length = snprintf(out_name->revision, sizeof out_name->revision, "%s", revision);
    return length < (int)sizeof out_name->revision && is_revision(revision);
}

bool stc_is_hexadecimal(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool stc_hub_is_name(const char *name) {
    stc_hub_name parsed;
    const char *extension = strrchr(name, '.');
    return stc_hub_name_parse(name, &parsed) && !(extension && strcmp(extension, ".json") == 0) &&
           stc_path_look(parsed.owner) == STC_PATH_MISSING;
}
