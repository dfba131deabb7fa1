// The text of --help, made from the tables in options.h.
#ifndef STC_CLI_OPTIONS_HELP_HELP_H
#define STC_CLI_OPTIONS_HELP_HELP_H

#include "cli/options/options.h"

#include <stdio.h>

void help_print_overview(FILE *stream);
void help_print_command(FILE *stream, const command *chosen);

// ---- What the man page and the completions share with it ----

extern const char help_examples[];
extern const char help_exit_status[];

// An option that stands in place of a subcommand.
typedef struct lone_option {
    const char *name, *placeholder, *help;
} lone_option;

enum { LONE_OPTIONS = 4 };
extern const lone_option help_lone_options[LONE_OPTIONS];

// Starts as {.of = a subcommand}, and visits its options in order.
typedef struct option_walk {
    const command *of;
    const option *current;
    const char *heading; // of the group that it is the first of, or NULL
    int next;
} option_walk;

bool help_next_option(option_walk *walk);

typedef struct option_text {
    char text[512];
} option_text;

// An option's help, with its choices and its default.
option_text help_describe(const option *each);

#endif
