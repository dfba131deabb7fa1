#include "cli/options/allowed_changes.h"

#include "cli/options/choices.h"

#include <stdio.h>
#include <string.h>

// Calls `visit` with each name of --allow-change, which may have commas between them, until it
// gives true.
static bool any_allowed_change(const settings *s, bool (*visit)(const char *name, void *context),
                               void *context) {
    for (int index = 0; index < s->allow_change.count; index++) {
        for (const char *rest = s->allow_change.items[index]; *rest; rest += *rest == ',') {
            rest += strspn(rest, "-");
            stc_short_text name;
            int length = (int)strcspn(rest, ",");
            snprintf(name.text, sizeof name.text, "%.*s", length, rest);
            if (visit(name.text, context))
                return true;
            rest += length;
        }
    }
    return false;
}

static bool is_named(const char *name, void *wanted) {
    return strcmp(name, wanted) == 0;
}

bool allowed_changes_include(const settings *s, const option *of) {
    return any_allowed_change(s, is_named, (void *)of->name);
}

void allowed_changes_list(const settings *s, const char *out_names[MOST_OPTIONS + 1]) {
    int count = 0;
    for (int index = 0; option_at(index); index++)
        if (allowed_changes_include(s, option_at(index)))
            out_names[count++] = option_at(index)->name;
    out_names[count] = NULL;
}

static bool is_unknown(const char *name, void *out_refusal) {
    suggestion best = {.typed = name};
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (each->commands & FOR_TRAIN && strcmp(each->name, name) == 0)
            return false;
        if (option_is_fixed_on_resume(each))
            suggestion_consider(&best, each->name);
    }
    *(stc_status *)out_refusal =
        best.word.text[0]
            ? stc_fail(STC_INVALID, "--allow-change %s: there is no such option; did you mean %s?",
                       name, best.word.text)
            : stc_fail(STC_INVALID, "--allow-change %s: there is no such option; name one, as lr",
                       name);
    return true;
}

stc_status allowed_changes_check(const settings *s) {
    if (s->allow_change.count && !s->resume)
        return stc_fail(STC_INVALID, "--allow-change does nothing alone; add --resume");
    stc_status refusal = STC_OK;
    any_allowed_change(s, is_unknown, &refusal);
    return refusal;
}
