#include "io/tokenizer/components/byte_fallback.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPELLING_BYTES = sizeof "<0x00>" - 1 };

stc_byte_tokens stc_byte_tokens_find(const stc_vocabulary *vocabulary) {
    stc_byte_tokens tokens = {.complete = true};
    for (int byte = 0; byte < STC_COUNT(tokens.ids); byte++) {
        char spelling[SPELLING_BYTES + 1];
        snprintf(spelling, sizeof spelling, "<0x%02X>", (uint8_t)byte);
        tokens.ids[byte] = stc_vocabulary_find(vocabulary, spelling, SPELLING_BYTES);
        tokens.complete &= tokens.ids[byte] != STC_NO_TOKEN;
    }
    return tokens;
}

bool stc_byte_tokens_spell(const stc_byte_tokens *tokens, const char *text, int64_t size) {
    for (int64_t at = 0; at < size; at++)
        if (tokens->ids[(uint8_t)text[at]] == STC_NO_TOKEN)
            return false;
    return true;
}

int stc_byte_of_token(const char *spelling, int64_t size) {
    bool is_byte = size == SPELLING_BYTES && memcmp(spelling, "<0x", 3) == 0 &&
                   isxdigit((uint8_t)spelling[3]) && isxdigit((uint8_t)spelling[4]) &&
                   spelling[5] == '>';
    return is_byte ? (int)strtol(spelling + 3, NULL, 16) : -1;
}
