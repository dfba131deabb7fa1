#include "io/hub/name.h"

#include <stagecoach/file.h>
#include <stagecoach/hub.h>

#include "base/status.h"

#include <fnmatch.h>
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
    if (rest && *rest == '/') {
        rest = take_part(rest + 1, out_name->model);
    } else {
        out_name->owner[0] = '\0';
        rest = take_part(text, out_name->model);
    }
    if (!rest || (*rest && *rest != '@'))
        return false;
    const char *revision = *rest ? rest + 1 : "main";
    int length = snprintf(out_name->revision, sizeof out_name->revision, "%s", revision);
    return length < (int)sizeof out_name->revision && is_revision(revision);
}

bool stc_is_hexadecimal(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && !text[digits];
}

// Only the hub's first models go by a name with no owner, and it gives out no more of those. Any
// other word is a mistyped preset or a file of the user's, which the hub need not hear of.
static bool needs_no_owner(const char *model) {
    static const char *const patterns[] = {
        "gpt2?(-medium|-large|-xl)",
        "distilgpt2",
        "openai-gpt",
        "bert-base-?(multilingual-|german-dbmdz-)?(un)cased",
        "bert-base-@(chinese|german-cased|cased-finetuned-mrpc)",
        "bert-large-?(un)cased?(-whole-word-masking?(-finetuned-squad))",
        "distilbert-base-?(un)cased?(-distilled-squad)",
        "distilbert-base-@(german-cased|multilingual-cased|uncased-finetuned-sst-2-english)",
        "roberta-@(base|large)?(-openai-detector)",
        "@(roberta-large-mnli|distilroberta-base|camembert-base)",
        "xlm-roberta-@(base|large)",
        "albert-@(base|large|xlarge|xxlarge)-v[12]",
        "xlnet-@(base|large)-cased",
        "t5-@(small|base|large|3b|11b)",
    };
    for (int index = 0; index < STC_COUNT(patterns); index++)
        if (fnmatch(patterns[index], model, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

bool stc_hub_is_name(const char *name) {
    stc_hub_name parsed;
    const char *extension = strrchr(name, '.');
    if (!stc_hub_name_parse(name, &parsed) || (extension && strcmp(extension, ".json") == 0))
        return false;
    if (parsed.owner[0])
        return stc_path_look(parsed.owner) == STC_PATH_MISSING;
    return (strchr(name, '@') || needs_no_owner(name)) && stc_path_look(name) == STC_PATH_MISSING;
}
