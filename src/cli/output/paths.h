// Checks that the command can write somewhere, and would lose nothing that it reads by doing so.
#ifndef STC_CLI_OUTPUT_PATHS_H
#define STC_CLI_OUTPUT_PATHS_H

#include "cli/options/options.h"

// The files that writing a model or an adapter into a folder replaces, but for the parts that an
// index names. The first is the config of the kind that is there now, and the last name is NULL.
typedef struct model_files {
    const char *names[32];
} model_files;

model_files path_model_files(const char *folder);

// The option through which the command reads `path`, or NULL.
const char *path_reader(const char *path, const settings *s);

// For the file that an option names. `example` is a name that would do.
STC_MUST_USE stc_status path_check_file(const char *flag, const char *path, const char *example,
                                        const settings *s);

#endif
