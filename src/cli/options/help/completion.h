// Scripts that complete words in a shell, made from the same tables as --help.
#ifndef STC_CLI_OPTIONS_HELP_COMPLETION_H
#define STC_CLI_OPTIONS_HELP_COMPLETION_H

#include "cli/options/options.h"

#include <stdio.h>

// `shell` is "bash" or "zsh".
STC_MUST_USE stc_status completion_print(FILE *stream, const char *shell);

// ---- For each shell's writer ----

#define COMPLETED_SHELLS "bash zsh"

// What may be typed at one place.
typedef struct offer {
    char words[512]; // with spaces between
    bool files;
    bool folders; // and no files
    bool list;    // several of the words, with commas between
    bool several; // more values may follow, each a word of its own
} offer;

offer offer_for_option(const option *each);

// For the words that follow no option, counted from 0.
int offer_count_operands(const command *chosen);
offer offer_for_operand(const command *chosen, int place);

void completion_print_bash(FILE *stream);
void completion_print_zsh(FILE *stream);

#endif
