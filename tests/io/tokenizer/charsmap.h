// Small maps for the Precompiled normalizer, for tests and for fuzzing.
#ifndef STC_TESTS_IO_TOKENIZER_CHARSMAP_H
#define STC_TESTS_IO_TOKENIZER_CHARSMAP_H

#include <stddef.h>
#include <stdint.h>

enum { CHARSMAP_UNITS = 512 };

// Its first `size` bytes are the map.
typedef struct charsmap {
    uint32_t trie_bytes;
    uint32_t units[CHARSMAP_UNITS];
    char replacements[8192];
    size_t size;
} charsmap;

// Each rule is a key and its replacement.
void compile_charsmap(const char *const rules[][2], int count, charsmap *out_map);

// The JSON of a normalizer with these bytes as its map, with ' for ". The caller frees it.
char *precompiled_json(const void *map, size_t size);

#endif
