#include "arguments.h"
#include "console.h"
#include "failure.h"
#include "help.h"
#include "signals.h"

static bool is_either(const char *word, const char *one, const char *other) {
    return strcmp(word, one) == 0 || strcmp(word, other) == 0;
}

static stc_status run_command(const char *name, char **words) {
    const command *chosen = NULL;
    STC_TRY(arguments_find_command(name, &chosen));
    settings s;
    stc_status status = arguments_parse(chosen, words, &s);
    if (!status && s.help)
        help_print_command(stdout, chosen);
    else if (!status)
        status = chosen->run(&s);
    arguments_release(&s);
    return status;
}

static stc_status dispatch(char **words) {
    bool asks_for_help = is_either(words[0], "--help", "-h") || strcmp(words[0], "help") == 0;
    if (asks_for_help && words[1])
        return run_command(words[1], (char *[]){"--help", NULL});
    if (asks_for_help)
        help_print_overview(stdout);
    else if (is_either(words[0], "--version", "-V"))
        printf("stagecoach %s\n", stc_version());
    else
        return run_command(words[0], words + 1);
    return STC_OK;
}

int main(int count, char **words) {
    if (count < 2) {
        help_print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    signals_install();
    stc_status status = dispatch(words + 1);
    if (!status && !signals_received() && (fflush(stdout) || ferror(stdout)))
        status = failure_to("write to", "stdout");
    if (!status)
        return signals_received() ? 128 + signals_received() : EXIT_DONE;

    console_error("%s", stc_status_message(status));
    int exit_status = failure_exit_status(status);
    stc_status_free(status);
    return exit_status;
}
