// Lists of words, as one string with spaces between, and the nearest one to a misspelling.
#ifndef STC_CLI_OPTIONS_CHOICES_H
#define STC_CLI_OPTIONS_CHOICES_H

#include <stagecoach/format.h>

// The list may be NULL.
bool choices_include(const char *list, const char *word);

// "a, b or c".
stc_short_text choices_format(const char *list);

// Starts as {typed}, and then holds the best of the words that it has considered.
typedef struct suggestion {
    const char *typed;
    stc_short_text word; // empty while none is near enough
    int distance;
} suggestion;

void suggestion_consider(suggestion *best, const char *list);

#endif
