#include "charsmap.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define IS_VALUE 0x80000000u
enum { ENDS_KEY = 1 << 8, OFFSET_SHIFT = 10 };

typedef struct compiler {
    const char *const (*rules)[2];
    int count;
    charsmap *map;
    size_t replacement_bytes;
    bool is_taken[CHARSMAP_UNITS], is_base[CHARSMAP_UNITS];
} compiler;

static uint32_t free_base(const compiler *c, const char *const *const next[256]) {
    for (uint32_t base = 1; base < CHARSMAP_UNITS; base++) {
        bool fits = !c->is_base[base];
        for (uint32_t byte = 0; byte < 256; byte++)
            fits = fits && !(next[byte] && c->is_taken[base ^ byte]);
        if (fits)
            return base;
    }
    abort();
}

// The node at `place` stands for the first `depth` bytes of `key`.
static void place_children(compiler *c, uint32_t place, const char *key, size_t depth) {
    const char *const *next[256] = {0}; // a rule whose key goes on with each byte
    for (int rule = 0; rule < c->count; rule++)
        if (strncmp(c->rules[rule][0], key, depth) == 0)
            next[(uint8_t)c->rules[rule][0][depth]] = c->rules[rule];
    uint32_t base = free_base(c, next), *units = c->map->units;
    c->is_base[base] = true;
    units[place] |= (place ^ base) << OFFSET_SHIFT | (next[0] ? ENDS_KEY : 0);
    for (uint32_t byte = 0; byte < 256; byte++)
        c->is_taken[base ^ byte] |= next[byte] != NULL;
    if (next[0]) {
        char *text = c->map->replacements + c->replacement_bytes;
        units[base] = IS_VALUE | (uint32_t)c->replacement_bytes;
        c->replacement_bytes += (size_t)(stpcpy(text, next[0][1]) - text) + 1;
    }
    for (uint32_t byte = 1; byte < 256; byte++)
        if (next[byte]) {
            units[base ^ byte] = byte;
            place_children(c, base ^ byte, next[byte][0], depth + 1);
        }
}

void compile_charsmap(const char *const rules[][2], int count, charsmap *out_map) {
    compiler c = {rules, count, out_map, .is_taken = {true}};
    *out_map = (charsmap){.trie_bytes = sizeof out_map->units};
    place_children(&c, 0, "", 0);
    out_map->size = offsetof(charsmap, replacements) + c.replacement_bytes;
}

char *precompiled_json(const void *map, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *bytes = map;
    char *json = malloc(2 * size + 64);
    if (!json)
        abort();
    char *out = stpcpy(json, "{'type': 'Precompiled', 'precompiled_charsmap': '");
    for (size_t at = 0; at < size; at += 3) {
        uint32_t bits = 0;
        for (size_t index = 0; index < 3; index++)
            bits = bits << 8 | (at + index < size ? bytes[at + index] : 0);
        for (size_t index = 0; index < 4; index++)
            *out++ = (char)(at + index <= size ? digits[bits >> (18 - 6 * index) & 63] : '=');
    }
    stpcpy(out, "'}");
    return json;
}
