// Options' names, as the command line and a config spell them.
#ifndef STC_CLI_OPTIONS_NAMES_H
#define STC_CLI_OPTIONS_NAMES_H

#include "cli/options/options.h"

typedef struct option_name {
    const option *of; // NULL for none
    bool is_negated;  // as "no-pack" is of --pack, and "shuffle" of --no-shuffle
} option_name;

// Among the options of the subcommands in `mask`. The second is empty if none is near.
option_name names_find(const char *name, int mask);
stc_short_text names_suggest(const char *name, int mask);

stc_short_text names_with_dashes(const char *key);

// The text, with "batch_size" for each "--batch-size".
stc_path names_as_keys(const char *text);

#endif
