// Starting processes on this machine: a user's program, or this command again, once for each GPU.
//
// The calls that start them return when all have ended. They give the job's exit status, and an
// error only if no rank can have reported it.
#ifndef STC_CLI_COMMANDS_LAUNCH_H
#define STC_CLI_COMMANDS_LAUNCH_H

#include "cli/options/options.h"

// The subcommand, whose `words` are not in the table of options, since most are the program's.
STC_MUST_USE stc_status launch_program(char **words, int *out_exit_status);

// Resolves --device, and gives how many processes it asks for: 1 if this one does the work.
STC_MUST_USE stc_status launch_count_processes(const command *chosen, settings *s, int *out_count);

// `words` are this process's own, from its name on. The name is replaced with a path.
STC_MUST_USE stc_status launch_again(int count, char **words, int *out_exit_status);

#endif
