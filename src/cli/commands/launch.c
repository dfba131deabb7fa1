#include "cli/commands/launch.h"

#include "cli/options/device.h"
#include "cli/options/help/help.h"
#include "cli/options/schedule_choice.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

// The driver starts threads when it is first asked. Those must never take a signal that this
// process should pass on, so they inherit a mask that blocks all.
static sigset_t block_signals(void) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

// ---- A user's program ----

static stc_status parse_count(const char *text, int *out_count) {
    char *end = NULL;
    long count = text ? strtol(text, &end, 10) : 0;
    if (count < 1 || count > STC_MAX_LAUNCHED_RANKS || *end)
        return stc_fail(STC_INVALID, "-n needs a number of processes from 1 to %d, not '%s'",
                        STC_MAX_LAUNCHED_RANKS, text ? text : "");
    *out_count = (int)count;
    return STC_OK;
}

static stc_status count_gpus(int *out_count) {
    sigset_t mask = block_signals();
    stc_status why_none = stc_gpu_count(out_count);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return stc_status_wrap(why_none, "add -n to say how many processes to start, as there are no "
                                     "GPUs to count");
}

stc_status launch_program(char **words, int *out_exit_status) {
    int count = 0;
    while (*words && **words == '-') {
        const char *word = *words++;
        if (strcmp(word, "--") == 0)
            break;
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            help_print_command(stdout, &launch_command);
            return STC_OK;
        }
        if (word[1] != 'n')
            return stc_fail(STC_INVALID,
                            "launch has no option %s; put the program's own after its name", word);
        STC_TRY(parse_count(word[2] ? word + 2 + (word[2] == '=') : *words++, &count));
    }
    if (!*words)
        return stc_fail(STC_INVALID,
                        "launch needs a program, as in 'stagecoach launch -- ./train'");
    if (!count)
        STC_TRY(count_gpus(&count));
    return stc_launch_ranks(count, words, out_exit_status);
}

const command launch_command = {
    .name = "launch",
    .summary = "start a program once for each GPU of this machine, or N times",
    .usage = "[-n N] -- PROGRAM [ARGUMENT]...",
    .examples = "  stagecoach launch -- ./my-trainer --steps 100\n"
                "  stagecoach launch -n 4 -- stagecoach train --data book.txt --device cpu\n",
};

// ---- This command ----

// Generating gains nothing from more GPUs than it was told to use.
static int64_t count_ranks(const command *chosen, const settings *s) {
    int64_t ranks = schedule_ranks(s), within = settings_tp_times_cp(s);
    if (ranks || s->dp || within > 1)
        return (ranks ? ranks : 1) * (s->dp ? s->dp : 1) * within;
    return chosen == &generate_command ? 1 : s->device.count;
}

stc_status launch_count_processes(const command *chosen, settings *s, int *out_count) {
    *out_count = 1;
    sigset_t mask = block_signals();
    stc_status status = device_resolve(s);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (status || s->device.count < 2 || chosen->solitary || stc_launcher_is_present())
        return status;
    int64_t ranks = count_ranks(chosen, s);
    if (ranks > s->device.count)
        return stc_fail(STC_INVALID,
                        "this layout has %" PRId64 " ranks, but there are %d GPUs; use fewer "
                        "ranks, or let all share one GPU with --device cuda:%d",
                        ranks, s->device.count, s->device.gpus[0]);
    *out_count = (int)ranks;
    return STC_OK;
}

stc_status launch_again(int count, char **words, int *out_exit_status) {
    static stc_path own;
    if (!realpath("/proc/self/exe", own.text))
        return stc_file_refusal("find", "/proc/self/exe");
    words[0] = own.text;
    return stc_launch_ranks(count, words, out_exit_status);
}
