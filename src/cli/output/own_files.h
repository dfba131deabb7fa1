// Knows what the command itself wrote, which a folder of data may come to hold.
#ifndef STC_CLI_OUTPUT_OWN_FILES_H
#define STC_CLI_OUTPUT_OWN_FILES_H

#include "cli/options/options.h"

// Whether a path is a run's folder or one of the run's files in it, a model's folder, or a trace.
bool path_is_output(const char *path, const settings *s);

// Whether a path is, or lies in, such an output below `folder`, and so is none of its data.
bool path_is_output_within(const char *path, const char *folder, const settings *s);

#endif
