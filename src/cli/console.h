// What the command says on stderr, and how it spells quantities for people.
#ifndef STC_CLI_CONSOLE_H
#define STC_CLI_CONSOLE_H

#include "words.h"

#include <stagecoach/api.h>

#include <stdint.h>

// Whether stderr is a terminal that can redraw a line, and whether it may be coloured too.
bool console_is_interactive(void);
bool console_has_colour(void);

// From now on only errors are printed, and never over a bar.
void console_mute(void);

// Each prints one whole line, over the progress bar if there is one.
void console_note(const char *format, ...) STC_PRINTF(1);
void console_warn(const char *format, ...) STC_PRINTF(1);
void console_error(const char *format, ...) STC_PRINTF(1);

// console_warn, as the library's callbacks have it.
void console_pass_on(void *context, const char *warning);

phrase spell_count(int64_t count);                    // 1,234,567
phrase spell_amount(int64_t count, const char *noun); // 1 rank, 2 ranks
phrase spell_bytes(int64_t bytes);                    // 1.5 GiB
phrase spell_duration(double seconds);                // 3m07s

// With the fewest digits, from 15 on, that read back as the same number.
phrase spell_exactly(double number);

#endif
