#include "io/text/text.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/text/magic.h"

#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

enum { STRIDE_BYTES = 1 << 20, PROBED_BYTES = 4096 };

void stc_text_close(stc_text *text) {
    if (!text->borrows_file)
        stc_reader_close(&text->file);
    stc_free(text->bytes);
    *text = (stc_text){0};
}

int64_t stc_count_line_ends(const uint8_t *bytes, int64_t size) {
    int64_t count = 0;
    for (int64_t at = 0; at < size; at++)
        count += bytes[at] == '\n';
    return count;
}

// ---- Cleaning ----

static int32_t unit_at(const stc_text *text, const uint8_t *bytes) {
    if (text->encoding == STC_EIGHT_BIT)
        return bytes[0];
    bool big = text->encoding == STC_UTF16_BIG;
    return bytes[!big] << 8 | bytes[big];
}

static bool is_leading_surrogate(int32_t unit) {
    return (unit & 0xfc00) == 0xd800;
}

// Appends to the window. The units lie far enough beyond it that it never catches up with them.
static stc_status decode_utf16(stc_text *text, const uint8_t *units, int64_t size) {
    for (int64_t at = 0; at < size; at += 2) {
        int32_t point = unit_at(text, units + at);
        int32_t next = at + 2 < size ? unit_at(text, units + at + 2) : 0;
        if (is_leading_surrogate(point) && (next & 0xfc00) == 0xdc00) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        STC_REQUIRE(utf8proc_codepoint_valid(point),
                    "%s has half a UTF-16 character at byte %" PRId64 "; save it as UTF-8",
                    text->file.path, text->offset + at);
        text->size += utf8proc_encode_char(point, text->bytes + text->size);
    }
    return STC_OK;
}

static void normalize_line_ends(stc_text *text, int64_t start) {
    uint8_t *end = text->bytes + text->size;
    uint8_t *kept = memchr(text->bytes + start, '\r', (size_t)(text->size - start));
    if (!kept)
        return;
    for (const uint8_t *at = kept; at < end; at++)
        if (*at != '\r' || at + 1 == end || at[1] != '\n')
            *kept++ = text->lone_returns && *at == '\r' ? '\n' : *at;
    text->altered |= text->lone_returns || kept < end;
    text->size = kept - text->bytes;
}

// ---- Reading ----

static stc_status reserve(stc_text *text, int64_t capacity) {
    if (capacity <= text->capacity)
        return STC_OK;
    uint8_t *larger = stc_allocate(capacity, 1);
    if (!larger)
        return stc_out_of_memory();
    if (text->size)
        memcpy(larger, text->bytes, (size_t)text->size);
    stc_free(text->bytes);
    text->bytes = larger;
    text->capacity = capacity;
    return STC_OK;
}

// It at least doubles a large window, so that waiting for the end of something takes linear time.
static stc_status read_more(stc_text *text) {
    int64_t left = text->file.size - text->offset;
    int64_t amount = stc_min(left, stc_max(STRIDE_BYTES, stc_round_up(text->size, 2)));
    int64_t start = text->size;
    bool wide = text->encoding != STC_EIGHT_BIT;
    STC_TRY(reserve(text, start + (wide ? 2 * amount : amount)));
    uint8_t *raw = text->bytes + start + (wide ? amount : 0);
    STC_TRY(stc_reader_read(&text->file, text->offset, amount, raw));

    // What a CR or a leading surrogate means depends on what follows it.
    text->ended = amount == left;
    int32_t last = unit_at(text, raw + amount - (1 + wide));
    if (!text->ended && (last == '\r' || is_leading_surrogate(last)))
        amount -= 1 + wide;
    if (wide)
        STC_TRY(decode_utf16(text, raw, amount));
    else
        text->size += amount;
    text->offset += amount;

    // A CR alone ends a line only in a file that starts with no LF, as the classic Mac OS wrote.
    if (!text->line) {
        text->lone_returns = !memchr(text->bytes, '\n', (size_t)text->size);
        text->line = 1;
    }
    normalize_line_ends(text, start);
    return STC_OK;
}

static stc_status read_mark(stc_text *text) {
    const stc_reader *file = &text->file;
    uint8_t start[PROBED_BYTES] = {1, 1, 1, 1};
    int64_t size = stc_min(file->size, sizeof start);
    STC_TRY(stc_reader_read(file, 0, size, start));
    bool big = memcmp(start, "\xfe\xff", 2) == 0;
    if (big || (memcmp(start, "\xff\xfe", 2) == 0 && (start[2] || start[3]))) {
        STC_REQUIRE(file->size % 2 == 0,
                    "%s is UTF-16 but ends within a character, at byte %" PRId64 "; copy it again",
                    file->path, file->size);
        text->encoding = big ? STC_UTF16_BIG : STC_UTF16_LITTLE;
        text->offset = 2;
        return STC_OK;
    }
    // No text holds a zero byte, but most binary formats soon do.
    const uint8_t *zero = memchr(start, 0, (size_t)size);
    STC_REQUIRE(!zero,
                "%s has a zero byte at offset %td, so it is binary, UTF-32, or UTF-16 without its "
                "byte-order mark; save it as UTF-8 text",
                file->path, zero - start);
    text->offset = memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return STC_OK;
}

static stc_status begin(const char *path, stc_text *text) {
    STC_TRY(stc_reader_open(path, &text->file));
    STC_TRY(stc_refuse_foreign_file(&text->file));
    STC_TRY(read_mark(text));
    STC_REQUIRE(text->offset < text->file.size, "%s is empty but for a byte-order mark", path);
    text->altered = text->offset > 0;
    return read_more(text);
}

stc_status stc_text_begin(const char *path, stc_text *out_text) {
    *out_text = (stc_text){0};
    stc_status status = begin(path, out_text);
    if (status)
        stc_text_close(out_text);
    return status;
}

stc_status stc_text_slide(stc_text *text, int64_t used) {
    text->line += stc_count_line_ends(text->bytes, used);
    text->size -= used;
    if (text->size)
        memmove(text->bytes, text->bytes + used, (size_t)text->size);
    return text->ended ? STC_OK : read_more(text);
}

stc_status stc_text_read_rest(stc_text *text) {
    while (!text->ended)
        STC_TRY(read_more(text));
    return STC_OK;
}

stc_text stc_text_lookahead(const stc_text *text) {
    stc_text ahead = *text;
    ahead.borrows_file = true;
    ahead.bytes = NULL;
    ahead.size = ahead.capacity = 0;
    return ahead;
}
