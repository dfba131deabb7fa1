// Checks on a single file that an option asks the command to write.
#ifndef STC_CLI_OUTPUT_OUTPUT_FILE_H
#define STC_CLI_OUTPUT_OUTPUT_FILE_H

#include "cli/options/options.h"

typedef enum output_kind {
    OUTPUT_TRACE,
    OUTPUT_DRAWING,
    OUTPUT_SCHEDULE,
    OUTPUT_TOKENS,
    OUTPUT_CONFIG,
} output_kind;

#define OUTPUT_CONFIG_MARK "# 'stagecoach train --config' repeats the run that wrote this file."

// Whether a file is a trace, a drawing or a config that the command wrote.
bool output_is_ours(const char *path, output_kind kind);

// Refuses a path that cannot be written, one that the command reads, and one within a saved step.
// Without --overwrite it also refuses a file that is there, unless that is an earlier trace or
// drawing of ours. It changes nothing.
STC_MUST_USE stc_status output_check(const char *flag, const char *path, output_kind kind,
                                     const settings *s);

#endif
