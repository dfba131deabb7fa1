// Quantities as people read them.
#ifndef STC_CLI_OUTPUT_NUMBER_FORMAT_H
#define STC_CLI_OUTPUT_NUMBER_FORMAT_H

#include "cli/options/choices.h"

#include <stdint.h>

short_text format_count(int64_t count);                    // 1,234,567
short_text format_amount(int64_t count, const char *noun); // 1 rank, 2 ranks
short_text format_bytes(int64_t bytes);                    // 1.5 GiB
short_text format_duration(double seconds);                // 3m07s

// With the fewest digits, from 15 on, that read back as the same number.
short_text format_exact(double number);

#endif
