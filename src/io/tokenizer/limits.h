// How large a tokenizer and its input may be. docs/reference/limits.md states these.
#ifndef STC_IO_TOKENIZER_LIMITS_H
#define STC_IO_TOKENIZER_LIMITS_H

enum {
    STC_MOST_TOKENS = 1 << 24,
    STC_MOST_TOKEN_BYTES = 4096,
    STC_MOST_FRAME_TOKENS = 256,
    STC_MOST_PATTERN_BYTES = 4096,
    STC_MOST_NESTED_SEQUENCES = 16,
    STC_MOST_FILTERS = 64,
    STC_MOST_GROWTH = 4096,         // bytes that a file's own replacements may make of one
    STC_MOST_WORD_BYTES = 16 << 20, // of a text in which the tokenizer finds no break
};

#endif
