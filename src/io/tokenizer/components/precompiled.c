// SentencePiece's normalizer, whose rules are compiled into a "charsmap". In little-endian order:
//
//   u32 bytes of the trie | the trie, a double array of u32 units | replacements, each ending in 0
//
// The children of the node at `place` lie in one block of 256 units, each at
// `place ^ offset ^ its byte`. Where a key ends, the unit for byte 0 has its replacement's offset.
#include "base/integer.h"
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/grapheme.h"

#include <inttypes.h>
#include <string.h>

// The package looks up a whole grapheme only if it is shorter than this.
enum { LONG_GRAPHEME_BYTES = 6 };

#define IS_VALUE 0x80000000u
enum { BYTE_MASK = 0xff, ENDS_KEY = 1 << 8, WIDE_OFFSET = 1 << 9, OFFSET_SHIFT = 10 };

// Once it is loaded, no walk can leave the units or the replacements.
typedef struct charsmap {
    const uint32_t *units;
    int64_t unit_count;
    const char *replacements;
    int64_t replacement_bytes;
    bool is_plain[256]; // a printable ASCII character that stays as it is
} charsmap;

static uint32_t children_of(const charsmap *self, uint32_t place) {
    uint32_t unit = self->units[place];
    return place ^ ((unit >> OFFSET_SHIFT) << (unit & WIDE_OFFSET ? 8 : 0));
}

// The replacement of the shortest key that starts the text, as in the package, or NULL.
static const char *look_up(const charsmap *self, const char *text, int64_t size) {
    uint32_t children = children_of(self, 0);
    for (int64_t at = 0; at < size && text[at]; at++) {
        uint32_t place = children ^ (uint8_t)text[at], unit = self->units[place];
        if ((unit & (IS_VALUE | BYTE_MASK)) != (uint8_t)text[at])
            break;
        children = children_of(self, place);
        if (unit & ENDS_KEY)
            return self->replacements + (self->units[children] & ~IS_VALUE);
    }
    return NULL;
}

// ---- Normalizing ----

// Moves `*end` and `*state` on to the end of the grapheme at `start`, or until that is long. Gives
// false if the next part must tell.
static bool follow_grapheme(stc_text_part part, int64_t start, int64_t *end, int *state) {
    while (*end - start < LONG_GRAPHEME_BYTES) {
        if (*end == part.size)
            return part.ends;
        int64_t next = *end;
        int next_state = *state;
        if (stc_grapheme_starts(&next_state, stc_utf8_next(part.text, &next)))
            break;
        *end = next;
        *state = next_state;
    }
    return true;
}

// A short grapheme that starts with a key is replaced whole. Others go a character at a time.
static stc_status rewrite(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const charsmap *self = instance->filter.settings;
    const uint8_t *bytes = (const uint8_t *)part.text;
    stc_buffer *out = &instance->scratch;
    int64_t at = 0, copied = 0;
    out->size = 0;
    while (at < part.size) {
        int64_t end = at;
        int state = instance->state.last_kind;
        bool starts = stc_grapheme_starts(&state, stc_utf8_next(part.text, &end));
        const char *replacement = NULL;
        if (self->is_plain[bytes[at]] && end < part.size && self->is_plain[bytes[end]]) {
            while (end + 1 < part.size && self->is_plain[bytes[end + 1]])
                end++;
        } else {
            int64_t whole_end = end;
            int whole_state = state;
            if (starts && !follow_grapheme(part, at, &whole_end, &whole_state))
                break;
            if (whole_end > end && whole_end - at < LONG_GRAPHEME_BYTES)
                replacement = look_up(self, part.text + at, whole_end - at);
            if (replacement) {
                end = whole_end;
                state = whole_state;
            } else {
                replacement = look_up(self, part.text + at, end - at);
            }
        }
        if (replacement) {
            STC_TRY(stc_buffer_append(out, part.text + copied, at - copied));
            STC_TRY(stc_buffer_append(out, replacement, (int64_t)strlen(replacement)));
            copied = end;
        }
        instance->state.last_kind = state;
        at = end;
    }
    *used = at;
    STC_TRY(stc_buffer_append(out, part.text + copied, at - copied));
    return stc_filter_emit(instance, out->bytes, 0, out->size, part.ends);
}

// ---- Loading ----

// `out` has room for three bytes from every four characters, and two more.
static stc_status decode_base64(const char *text, uint8_t *out, int64_t *out_size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    int64_t count = (int64_t)strspn(text, digits);
    STC_REQUIRE(!text[count + (int64_t)strspn(text + count, "=")],
                "it is not base64 from character %" PRId64 " on", count);
    uint32_t bits = 0;
    int held = 0;
    *out_size = 0;
    for (int64_t at = 0; at < count; at++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, text[at]) - digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            out[(*out_size)++] = (uint8_t)(bits >> held);
        }
    }
    return STC_OK;
}

// Any unit that is no value may be reached, and so may the first.
static stc_status check_units(const charsmap *self) {
    for (uint32_t place = 0; place < self->unit_count; place++) {
        if (place && self->units[place] & IS_VALUE)
            continue;
        uint32_t children = children_of(self, place);
        STC_REQUIRE((children | BYTE_MASK) < self->unit_count,
                    "unit %" PRIu32 " points outside the trie", place);
        uint32_t start = self->units[children] & ~IS_VALUE;
        STC_REQUIRE(
            !(self->units[place] & ENDS_KEY) ||
                (start <= self->replacement_bytes && (self->replacements[start] & 0xc0) != 0x80),
            "unit %" PRIu32 " points to no replacement", place);
    }
    return STC_OK;
}

static int64_t longest_replacement(const charsmap *self) {
    int64_t longest = 0;
    for (int64_t at = 0, size = 0; at < self->replacement_bytes; at += size + 1) {
        size = (int64_t)strlen(self->replacements + at);
        longest = stc_max(longest, size);
    }
    return longest;
}

static stc_status read_charsmap(stc_tokenizer *tokenizer, const char *base64, charsmap *self) {
    // It is zeroed, so the last replacement ends in any case.
    uint32_t *words = STC_NEW(&tokenizer->heap, uint32_t, (int64_t)strlen(base64) * 3 / 16 + 2);
    int64_t size = 0;
    if (!words)
        return stc_out_of_memory();
    STC_TRY(decode_base64(base64, (uint8_t *)words, &size));
    STC_REQUIRE(words[0] >= 4 && words[0] <= size - 4,
                "its %" PRId64 " bytes do not hold a trie of %" PRIu32, size, words[0]);
    self->units = words + 1;
    self->unit_count = words[0] / 4;
    self->replacements = (const char *)(self->units + self->unit_count);
    self->replacement_bytes = size - 4 - 4 * self->unit_count;
    STC_REQUIRE(stc_utf8_valid_size(self->replacements, self->replacement_bytes) ==
                    self->replacement_bytes,
                "its replacements are not UTF-8");
    return check_units(self);
}

stc_status stc_precompiled_load(stc_tokenizer *tokenizer, const json_t *object) {
    const char *base64 = "";
    charsmap *self = STC_NEW(&tokenizer->heap, charsmap, 1);
    if (!self)
        return stc_out_of_memory();
    STC_TRY(stc_field_string(object, "precompiled_charsmap", &base64));
    STC_TRY(stc_status_wrap(read_charsmap(tokenizer, base64, self),
                            "\"precompiled_charsmap\" is damaged"));
    STC_TRY(stc_tokenizer_allow_growth(tokenizer, longest_replacement(self)));
    tokenizer->hides_start |= tokenizer->has_replace;
    for (int byte = ' '; byte <= '~'; byte++)
        self->is_plain[byte] = !look_up(self, &(char){(char)byte}, 1);
    return stc_tokenizer_add_filter(tokenizer, rewrite, self);
}
