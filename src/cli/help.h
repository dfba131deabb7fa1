// The text of --help, made from the tables in options.h.
#ifndef STC_CLI_HELP_H
#define STC_CLI_HELP_H

#include "options.h"

#include <stdio.h>

void help_print_overview(FILE *stream);
void help_print_command(FILE *stream, const command *chosen);

#endif
