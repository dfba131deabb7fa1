#include "cli/options/help/completion.h"

#include <string.h>

static void add_words(offer *to, const char *words) {
    size_t used = strlen(to->words);
    snprintf(to->words + used, sizeof to->words - used, "%s%s", used ? " " : "", words);
}

static void add_known_words(offer *to, const option *each) {
    if (each->choices || each->known_words)
        add_words(to, each->choices ? each->choices : each->known_words);
    for (int index = 0; each->known_word_at && each->known_word_at(index); index++)
        add_words(to, each->known_word_at(index));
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
        add_known_words(&out, OPTION_OF(schedule));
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
