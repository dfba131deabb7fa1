// The man page, made from the same tables as --help.
#ifndef STC_CLI_OPTIONS_HELP_MAN_PAGE_H
#define STC_CLI_OPTIONS_HELP_MAN_PAGE_H

#include <stdio.h>

// In roff, with the man macros.
void man_page_print(FILE *stream);

#endif
