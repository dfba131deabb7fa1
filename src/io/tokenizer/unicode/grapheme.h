// Where extended grapheme clusters end, by the rules of Unicode's annex 29 and the classes that the
// tokenizers package has. Flags are left out: each of their two letters counts as a cluster.
#ifndef STC_IO_TOKENIZER_UNICODE_GRAPHEME_H
#define STC_IO_TOKENIZER_UNICODE_GRAPHEME_H

#include <stdbool.h>
#include <stdint.h>

typedef enum stc_grapheme_class {
    STC_GRAPHEME_CONTROL,
    STC_GRAPHEME_CR,
    STC_GRAPHEME_OTHER,
    STC_GRAPHEME_PREPEND,
    STC_GRAPHEME_PICTOGRAPH,
    STC_GRAPHEME_CONSONANT, // of an Indic conjunct

    // Hangul's letters, and its syllables without and with a last consonant.
    STC_GRAPHEME_LEADING,
    STC_GRAPHEME_VOWEL,
    STC_GRAPHEME_TRAILING,
    STC_GRAPHEME_OPEN_SYLLABLE,
    STC_GRAPHEME_CLOSED_SYLLABLE,

    // The rest belong to the character before them.
    STC_GRAPHEME_EXTEND,
    STC_GRAPHEME_LINKER, // a virama, between the consonants of a conjunct
    STC_GRAPHEME_JOINER,
    STC_GRAPHEME_NON_JOINER,
    STC_GRAPHEME_SPACING_MARK,
} stc_grapheme_class;

typedef struct stc_grapheme_range {
    int32_t first, last;
    int kind; // a stc_grapheme_class
} stc_grapheme_range;

// In order, and without ASCII and Hangul's syllables.
extern const stc_grapheme_range stc_grapheme_ranges[];
extern const int stc_grapheme_range_count;

// Whether `point` starts a cluster. `*state` is 0 before a text, and then stands for all of it so
// far.
bool stc_grapheme_starts(int *state, int32_t point);

#endif
