// How large a tokenizer and its input may be. docs/tokenizers.md states these.
#ifndef STC_IO_TOKENIZER_BOUNDS_H
#define STC_IO_TOKENIZER_BOUNDS_H

enum {
    STC_MOST_TOKENIZER_FILE_BYTES = 512 << 20,
    STC_MOST_TOKENS = 1 << 24,
    STC_MOST_ADDED_TOKEN_BYTES = 4096,
    STC_MOST_PATTERN_BYTES = 4096,
    STC_MOST_NESTED_SEQUENCES = 16,
    STC_MOST_FILTERS = 64,
    STC_MOST_WORD_BYTES = 64 << 20, // of a text in which the tokenizer finds no break
};

#endif
