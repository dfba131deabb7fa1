// A tokenizer's regular expression, which is written for Oniguruma, run by PCRE2.
#ifndef STC_IO_TOKENIZER_UNICODE_PATTERN_H
#define STC_IO_TOKENIZER_UNICODE_PATTERN_H

#include "io/text/buffer.h"

// Any number of threads may share a pattern, each with a matcher of its own.
typedef struct stc_pattern stc_pattern;
typedef struct stc_matcher stc_matcher;

// Refuses what the two libraries would read differently, and whatever looks behind or matches
// nothing, so that a search may start anew wherever a match has ended.
STC_MUST_USE stc_status stc_pattern_compile(const char *source, bool literal,
                                            stc_pattern **out_pattern);
void stc_pattern_destroy(stc_pattern *pattern);

STC_MUST_USE stc_status stc_matcher_create(const stc_pattern *pattern, stc_matcher **out_matcher);
void stc_matcher_destroy(stc_matcher *matcher);

// No match starts before `start`. Where none is `found`, that is the text's end, or the place from
// which what follows the text will decide.
typedef struct stc_match {
    bool found;
    int64_t start, end;
} stc_match;

// Searches valid UTF-8 from `from` on. Unless the text `ends`, more of it will follow.
STC_MUST_USE stc_status stc_matcher_find(stc_matcher *matcher, const char *text, int64_t size,
                                         int64_t from, bool ends, stc_match *out_match);

// Appends to `out` the pattern of PCRE2 that matches as `source` does in Oniguruma.
STC_MUST_USE stc_status stc_pattern_translate(const char *source, stc_buffer *out);

#endif
