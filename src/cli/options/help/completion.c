#include "cli/options/help/completion.h"

#include <string.h>

static void add_words(offer *to, const char *words) {
    size_t used = strlen(to->words);
    snprintf(to->words + used, sizeof to->words - used, "%s%s", used ? " " : "", words);
}

static void add_all(offer *to, const char *name_at(int index)) {
    for (int index = 0; name_at(index); index++)
        add_words(to, name_at(index));
}

static const char *scheduler_name(int index) {
    return stc_scheduler_at(index) ? stc_scheduler_at(index)->name : NULL;
}

static void add_guarded_options(offer *to) {
    for (int index = 0; option_at(index); index++)
        if (option_at(index)->commands & FOR_TRAIN && option_at(index)->on_resume == RESUME_FIXED)
            add_words(to, option_at(index)->name);
}

// Some options take a few known words beside other things, which the table does not list.
static void add_known_words(offer *to, const option *each) {
    if (each->choices)
        add_words(to, each->choices);
    else if (each->kind == OPTION_BALANCE)
        add_words(to, "cost profile memory");
    else if (each->kind == OPTION_DEVICE)
        add_words(to, "cpu cuda");
    else if (each->offset == offsetof(settings, tokenizer))
        add_words(to, "bytes");
    else if (each->offset == offsetof(settings, allow_change))
        add_guarded_options(to);
    else if (each->offset == offsetof(settings, save_every))
        add_words(to, "never");
    else if (each->kind == OPTION_DURATION)
        add_words(to, "none");
    else if (each->offset == offsetof(settings, model) && each->commands != FOR_EXPORT)
        add_all(to, stc_language_model_preset);
    else if (each->offset == offsetof(settings, schedule))
        add_all(to, scheduler_name);
    else if (each->offset == offsetof(settings, gpu))
        add_all(to, stc_gpu_kind);
}

offer offer_for_option(const option *each) {
    static const char *const paths[] = {"FILE", "PATH", "MODEL", "SOURCE"};
    const char *placeholder = each->placeholder ? each->placeholder : "";
    offer out = {.list = each->kind == OPTION_CHOICES, .several = each->kind == OPTION_PATHS};
    for (int index = 0; index < STC_COUNT(paths); index++)
        out.files |= strstr(placeholder, paths[index]) != NULL;
    out.folders = !out.files && (strstr(placeholder, "FOLDER") || strstr(placeholder, "RUN"));
    add_known_words(&out, each);
    return out;
}

int offer_count_operands(const command *chosen) {
    return chosen->takes_verb + chosen->takes_operand;
}

offer offer_for_operand(const command *chosen, int place) {
    offer out = {0};
    if (chosen->takes_verb && place == 0) { // the usage starts with the verbs, as "check|draw"
        snprintf(out.words, sizeof out.words, "%.*s", (int)strcspn(chosen->usage, " "),
                 chosen->usage);
        for (char *bar = strchr(out.words, '|'); bar; bar = strchr(bar, '|'))
            *bar = ' ';
        return out;
    }
    out.files = chosen != &download_command;
    if (chosen == &schedule_command)
        add_all(&out, scheduler_name);
    return out;
}

stc_status completion_print(FILE *stream, const char *shell) {
    if (strcmp(shell, "bash") == 0)
        completion_print_bash(stream);
    else if (strcmp(shell, "zsh") == 0)
        completion_print_zsh(stream);
    else
        return stc_fail(STC_INVALID, "--completion needs bash or zsh, not '%s'", shell);
    return STC_OK;
}
