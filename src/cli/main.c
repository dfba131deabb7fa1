#include "cli/commands/launch.h"
#include "cli/distributed.h"
#include "cli/failure.h"
#include "cli/inputs/consistency.h"
#include "cli/options/arguments.h"
#include "cli/options/config/config_file.h"
#include "cli/options/help/completion.h"
#include "cli/options/help/help.h"
#include "cli/options/help/man_page.h"
#include "cli/options/resumed_options.h"
#include "cli/options/schedule_choice.h"
#include "cli/output/results.h"
#include "cli/signals.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What this process has become part of.
typedef struct role {
    char **words;     // all of them
    stc_group *world; // if it is a rank of a job
    int job_status;   // if it has started one
} role;

static bool is_either(const char *word, const char *one, const char *other) {
    return strcmp(word, one) == 0 || strcmp(word, other) == 0;
}

// Takes the outcome of parsing. Ranks join before they act on it, so that a mistake is told once.
static stc_status run_on_all_ranks(const command *chosen, settings *s, stc_status parsed,
                                   stc_group **out_world) {
    stc_status unjoined = ranks_join(s->timeout > 0 ? s->timeout : 0, out_world);
    if (unjoined) {
        stc_status_free(parsed);
        return unjoined;
    }
    STC_TRY(stc_group_settle(*out_world, parsed));
    STC_TRY(consistency_check_options(*out_world, chosen, s));
    return chosen->run(s, *out_world);
}

static stc_status run_command(const char *name, char **words, role *own) {
    const command *chosen = NULL;
    settings s = {0};
    int processes = 1;
    stc_status status = arguments_find_command(name, &chosen);
    if (chosen == &launch_command)
        return launch_program(words, &own->job_status);
    // hwloc would load these plugins, and a dozen libraries with them, for nothing that we ask.
    setenv("HWLOC_PLUGINS_BLACKLIST", "hwloc_gl,hwloc_opencl,hwloc_xml_libxml", false);
    if (!status)
        status = arguments_parse(chosen, words, &s);
    bool is_parsed = !status;
    if (!status && !s.help && s.resume)
        status = resumed_options_take_from_run(&s);
    if (!status && !s.help && chosen->mask & FOR_MODELS)
        status = schedule_choose(&s);
    if (!status && !s.help && chosen->mask & FOR_MODELS && !s.gpu)
        status = launch_count_processes(chosen, &s, &processes);
    if (!status && s.help)
        help_print_command(stdout, chosen);
    else if (!status && chosen->solitary)
        status = chosen->run(&s, NULL);
    else if (!status && processes > 1)
        status = launch_again(processes, own->words, &own->job_status);
    else
        status = run_on_all_ranks(chosen, &s, status, &own->world);
    if (is_parsed)
        status = config_file_locate(status, &s);
    else if (stc_group_rank(own->world) == 0)
        arguments_tell_mistakes(&s);
    schedule_release(&s);
    arguments_release(&s);
    return status;
}

static stc_status dispatch(char **words, role *own) {
    bool asks_for_help = is_either(words[0], "--help", "-h") || strcmp(words[0], "help") == 0;
    if (asks_for_help && words[1])
        return run_command(words[1], (char *[]){"--help", NULL}, own);
    if (asks_for_help)
        help_print_overview(stdout);
    else if (is_either(words[0], "--version", "-V"))
        printf("stagecoach %s\n", stc_version());
    else if (strcmp(words[0], "--manual") == 0)
        man_page_print(stdout);
    else if (strcmp(words[0], "--completion") == 0)
        return completion_print(stdout, words[1] ? words[1] : "");
    else if (strncmp(words[0], "--completion=", strlen("--completion=")) == 0)
        return completion_print(stdout, strchr(words[0], '=') + 1);
    else
        return run_command(words[0], words + 1, own);
    return STC_OK;
}

// A stream that was closed would leave its number to the next file that we open, and what is
// printed would go there.
static void fill_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            _exit(EXIT_FAILED);
}

int main(int count, char **words) {
    fill_closed_streams();
    if (count < 2) {
        help_print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    results_exit_on_no_memory();
    signals_install();
    role own = {.words = words};
    stc_status status = dispatch(words + 1, &own);
    if (!status && !signals_received() && (fflush(stdout) || ferror(stdout)))
        status = stc_file_refusal("write to", "stdout");
    int exit_status = ranks_finish(own.world, status);
    return own.job_status && exit_status != EXIT_BAD_INPUT ? own.job_status : exit_status;
}
