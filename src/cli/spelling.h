// Quantities as people read them.
#ifndef STC_CLI_SPELLING_H
#define STC_CLI_SPELLING_H

#include "words.h"

#include <stdint.h>

phrase spell_count(int64_t count);                    // 1,234,567
phrase spell_amount(int64_t count, const char *noun); // 1 rank, 2 ranks
phrase spell_bytes(int64_t bytes);                    // 1.5 GiB
phrase spell_duration(double seconds);                // 3m07s

// With the fewest digits, from 15 on, that read back as the same number.
phrase spell_exactly(double number);

#endif
