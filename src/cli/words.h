// Lists of words, as one string with spaces between, and the nearest one to a misspelling.
#ifndef STC_CLI_WORDS_H
#define STC_CLI_WORDS_H

#include <stdbool.h>

// Returned by value, to be used in place.
typedef struct phrase {
    char text[128];
} phrase;

// The list may be NULL.
bool words_include(const char *list, const char *word);

// "a, b or c".
phrase words_as_alternatives(const char *list);

// Starts as {typed}, and then holds the best of the words that it has considered.
typedef struct suggestion {
    const char *typed;
    phrase word; // empty while none is near enough
    int distance;
} suggestion;

void suggestion_consider(suggestion *best, const char *list);

#endif
