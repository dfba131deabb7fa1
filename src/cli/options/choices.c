#include "cli/options/choices.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_WORD = 32 };

// Copies the list's first word and moves past it. False at the end.
static bool take_word(const char **list, stc_short_text *out_word) {
    if (!*list || !**list)
        return false;
    size_t length = strcspn(*list, " ");
    snprintf(out_word->text, sizeof out_word->text, "%.*s", (int)length, *list);
    *list += length + ((*list)[length] == ' ');
    return true;
}

bool choices_include(const char *list, const char *word) {
    for (stc_short_text each; take_word(&list, &each);)
        if (strcmp(each.text, word) == 0)
            return true;
    return false;
}

stc_short_text choices_format(const char *list) {
    stc_short_text joined = {""};
    for (stc_short_text each; take_word(&list, &each);) {
        size_t length = strlen(joined.text);
        const char *separator = !length ? "" : *list ? ", " : " or ";
        snprintf(joined.text + length, sizeof joined.text - length, "%s%.*s", separator,
                 LONGEST_WORD, each.text);
    }
    return joined;
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

// Insertions, deletions, changes and swaps of neighbours each count as one edit. Case is free.
static int edit_distance(const char *typed, const char *word) {
    int rows = (int)strnlen(typed, LONGEST_WORD);
    int columns = (int)strnlen(word, LONGEST_WORD);
    int edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            int change =
                edits[i - 1][j - 1] + (tolower((unsigned char)typed[i - 1]) != word[j - 1]);
            edits[i][j] = smaller(change, smaller(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == word[j - 2] && typed[i - 2] == word[j - 1])
                edits[i][j] = smaller(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[rows][columns];
}

void suggestion_consider(suggestion *best, const char *list) {
    size_t typed_length = strlen(best->typed);
    for (stc_short_text each; take_word(&list, &each);) {
        size_t length = strlen(each.text);
        size_t shorter = typed_length < length ? typed_length : length;
        bool one_starts_the_other = shorter >= 3 && strncmp(best->typed, each.text, shorter) == 0;
        int distance = edit_distance(best->typed, each.text);
        bool near = one_starts_the_other || distance <= ((int)length + 1) / 3;
        if (near && (!best->word.text[0] || distance < best->distance)) {
            best->word = each;
            best->distance = distance;
        }
    }
}
