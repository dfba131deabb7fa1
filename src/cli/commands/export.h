// A saved step as a Hugging Face folder. A run makes its own model/ so, and both have equal bytes.
#ifndef STC_CLI_COMMANDS_EXPORT_H
#define STC_CLI_COMMANDS_EXPORT_H

#include "cli/options/options.h"

// Refuses a new --out whose name promises one file, or another format, as x.gguf.
STC_MUST_USE stc_status export_check_name(const char *out);

// By --export-dtype and --max-shard-size. Every rank of the world, which may be
// NULL, calls it. Rank 0 does the work, and reads a slice at a time.
STC_MUST_USE stc_status export_step(stc_group *world, const stc_saved *saved, const settings *s,
                                    const char *folder);

#endif
