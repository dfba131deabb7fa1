// The man page, made from the same tables as --help.
#ifndef STC_CLI_MANUAL_H
#define STC_CLI_MANUAL_H

#include <stdio.h>

// In roff, with the man macros.
void manual_print(FILE *stream);

#endif
