#include "io/tokenizer/unicode/grapheme.h"

enum { FIRST_SYLLABLE = 0xac00, LAST_SYLLABLE = 0xd7a3, ENDINGS = 28 };

// A state is the last character's class, and how far an emoji sequence or a conjunct has come.
enum { CLASS_MASK = 15, IN_EMOJI = 16, AFTER_JOINER = 32, IN_CONJUNCT = 64, AFTER_LINKER = 128 };

static stc_grapheme_class class_of(int32_t point) {
    if (point < 0x80)
        return point == '\r'                  ? STC_GRAPHEME_CR
               : point < ' ' || point == 0x7f ? STC_GRAPHEME_CONTROL
                                              : STC_GRAPHEME_OTHER;
    if (point >= FIRST_SYLLABLE && point <= LAST_SYLLABLE)
        return (point - FIRST_SYLLABLE) % ENDINGS ? STC_GRAPHEME_CLOSED_SYLLABLE
                                                  : STC_GRAPHEME_OPEN_SYLLABLE;
    const stc_grapheme_range *range = stc_grapheme_ranges;
    for (int count = stc_grapheme_range_count; count > 1; count -= count / 2)
        range += point >= range[count / 2].first ? count / 2 : 0;
    return point <= range->last ? (stc_grapheme_class)range->kind : STC_GRAPHEME_OTHER;
}

static bool continues_syllable(stc_grapheme_class last, stc_grapheme_class next) {
    bool takes_vowel = last == STC_GRAPHEME_VOWEL || last == STC_GRAPHEME_OPEN_SYLLABLE;
    switch (next) {
    case STC_GRAPHEME_LEADING:
    case STC_GRAPHEME_OPEN_SYLLABLE:
    case STC_GRAPHEME_CLOSED_SYLLABLE:
        return last == STC_GRAPHEME_LEADING;
    case STC_GRAPHEME_VOWEL:
        return takes_vowel || last == STC_GRAPHEME_LEADING;
    case STC_GRAPHEME_TRAILING:
        return takes_vowel || last == STC_GRAPHEME_TRAILING || last == STC_GRAPHEME_CLOSED_SYLLABLE;
    default:
        return false;
    }
}

static bool continues(int state, stc_grapheme_class next, int32_t point) {
    stc_grapheme_class last = (stc_grapheme_class)(state & CLASS_MASK);
    if (last <= STC_GRAPHEME_CR || next <= STC_GRAPHEME_CR)
        return last == STC_GRAPHEME_CR && point == '\n';
    return next >= STC_GRAPHEME_EXTEND || last == STC_GRAPHEME_PREPEND ||
           (next == STC_GRAPHEME_PICTOGRAPH && state & AFTER_JOINER) ||
           (next == STC_GRAPHEME_CONSONANT && state & AFTER_LINKER) ||
           continues_syllable(last, next);
}

static int progress_after(int state, stc_grapheme_class next) {
    int emoji = state & IN_EMOJI, conjunct = state & (IN_CONJUNCT | AFTER_LINKER);
    switch (next) {
    case STC_GRAPHEME_PICTOGRAPH:
        return IN_EMOJI;
    case STC_GRAPHEME_CONSONANT:
        return IN_CONJUNCT;
    case STC_GRAPHEME_EXTEND:
        return emoji | conjunct;
    case STC_GRAPHEME_LINKER:
        return emoji | (conjunct ? AFTER_LINKER : 0);
    case STC_GRAPHEME_JOINER:
        return (emoji ? AFTER_JOINER : 0) | conjunct;
    case STC_GRAPHEME_NON_JOINER:
        return emoji;
    default:
        return 0;
    }
}

bool stc_grapheme_starts(int *state, int32_t point) {
    stc_grapheme_class next = class_of(point);
    bool starts = !continues(*state, next, point);
    *state = (int)next | progress_after(*state, next);
    return starts;
}
