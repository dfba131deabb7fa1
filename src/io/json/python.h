// Rewrites what Python's json module reads and Jansson refuses, for a second try at parsing it.
// Lines stay where they are, and so does any other mistake.
#ifndef STC_IO_JSON_PYTHON_H
#define STC_IO_JSON_PYTHON_H

#include "io/text/buffer.h"

// What is harmless under a key that nobody reads is marked with these noncharacters. They stand for
// half of a UTF-16 pair in a string. Before a key, they tell that the object has that key twice,
// and holds its last value.
#define STC_DEFECT_MARK "\xef\xbf\xbf\xef\xb7\x90\xef\xbf\xbe"

// A string that stands for a value of a kind that JSON lacks. The name of its type follows.
#define STC_FOREIGN_MARK STC_DEFECT_MARK "\xef\xb7\x91"

// Appends the text to `out` with the first marks, null for NaN and Infinity, and 1e308 for a number
// that no double holds.
STC_MUST_USE stc_status stc_rewrite_python_json(const char *bytes, int64_t size, stc_buffer *out);

// Turns each integer beyond 64 bits into a real, in place. transformers writes one of 31 digits for
// "any length". The text has a zero after it.
void stc_make_huge_integers_real(char *text, size_t size);

#endif
