// What the command says on stderr.
#ifndef STC_CLI_OUTPUT_CONSOLE_H
#define STC_CLI_OUTPUT_CONSOLE_H

#include <stagecoach/api.h>

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

// Whether stderr is a terminal that can redraw a line, and whether it may be coloured too.
bool console_is_interactive(void);
bool console_has_colour(void);

// From now on only errors are printed, and never over a bar.
void console_mute(void);

// vfprintf, but no control character gets through, in these or in the lines below.
void console_print(FILE *out, const char *format, va_list arguments);

// Each prints one whole line, over the progress bar if there is one.
void console_note(const char *format, ...) STC_PRINTF(1);
void console_warn(const char *format, ...) STC_PRINTF(1);
void console_error(const char *format, ...) STC_PRINTF(1);

// console_warn, as the library's callbacks have it.
void console_pass_on(void *context, const char *warning);

#endif
