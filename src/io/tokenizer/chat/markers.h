// Stretches of a rendered chat, and the markers in them, such as <|im_end|> and [/INST]. A marker
// is known by its form, since the tokenizer need not have it.
#ifndef STC_IO_TOKENIZER_CHAT_MARKERS_H
#define STC_IO_TOKENIZER_CHAT_MARKERS_H

#include <stagecoach/tokenizer.h>

// Valid UTF-8 that lies elsewhere. One that was not found is zero.
typedef struct stc_view {
    const char *bytes;
    int64_t size;
} stc_view;

stc_view stc_view_of(const char *text);
stc_view stc_view_from(stc_view text, int64_t offset);
bool stc_view_starts_with(stc_view text, stc_view start);
bool stc_view_ends_with(stc_view text, stc_view end);

// Each goes by the first place at which `part` occurs.
stc_view stc_view_find(stc_view text, stc_view part);
stc_view stc_view_before(stc_view text, stc_view part);
stc_view stc_view_after(stc_view text, stc_view part);

// Each drops the white space that Python's strip would.
stc_view stc_view_trim_start(stc_view text);
stc_view stc_view_trim_end(stc_view text);

// It ends within no marker and no word of either.
stc_view stc_common_start(stc_view a, stc_view b);

stc_view stc_first_marker(stc_view text);
stc_view stc_last_marker(stc_view text);

// What follows a part that lies within the text.
stc_view stc_view_past(stc_view text, stc_view part);

// Whether a name occurs in the text as a whole word.
bool stc_view_has_word(stc_view text, const char *name);

#endif
