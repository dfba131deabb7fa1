#include "io/data/text.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/signature.h"

#include <inttypes.h>
#include <string.h>

// A process may hold only some 65,000 mappings, and a folder may hold more small files than that.
enum { SMALLEST_MAPPED_BYTES = 16 << 10 };

void stc_text_close(stc_text *text) {
    if (text->mapped_size)
        stc_unmap(text->storage, text->mapped_size);
    else
        stc_free((void *)text->storage);
    *text = (stc_text){0};
}

static void adopt_copy(stc_text *text, const uint8_t *copy, int64_t size) {
    stc_text_close(text);
    *text = (stc_text){.bytes = copy, .size = size, .storage = copy};
}

static stc_status load(const stc_reader *reader, stc_text *text) {
    STC_TRY(stc_refuse_foreign_file(reader));
    if (reader->size >= SMALLEST_MAPPED_BYTES) {
        STC_TRY(stc_reader_map(reader, &text->storage));
        text->bytes = text->storage;
        text->size = text->mapped_size = reader->size;
        return STC_OK;
    }
    uint8_t *copy = stc_allocate(reader->size, 1);
    if (!copy)
        return stc_out_of_memory();
    adopt_copy(text, copy, reader->size);
    return stc_reader_read(reader, 0, reader->size, copy);
}

static bool starts_with(const stc_text *text, const char *mark, int64_t size) {
    return text->size >= size && memcmp(text->bytes, mark, (size_t)size) == 0;
}

static uint8_t *put_utf8(uint8_t *out, uint32_t point) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (uint8_t)(leads[trailing] | point >> 6 * trailing);
    while (trailing--)
        *out++ = (uint8_t)(0x80 | (point >> 6 * trailing & 0x3f));
    return out;
}

// The code unit at an offset, or 0 past the end.
static uint32_t unit_at(const stc_text *text, int64_t offset, bool big_endian) {
    if (offset >= text->size)
        return 0;
    return (uint32_t)text->bytes[offset + !big_endian] << 8 | text->bytes[offset + big_endian];
}

static stc_status decode_utf16(const char *path, stc_text *text, bool big_endian) {
    STC_REQUIRE(text->size % 2 == 0,
                "%s is UTF-16 but ends within a character, at byte %" PRId64 "; copy it again",
                path, text->size);
    uint8_t *copy = stc_allocate(text->size / 2, 3);
    if (!copy)
        return stc_out_of_memory();
    uint8_t *out = copy;
    for (int64_t offset = 2; offset < text->size; offset += 2) {
        uint32_t point = unit_at(text, offset, big_endian);
        uint32_t next = unit_at(text, offset + 2, big_endian);
        if ((point & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            offset += 2;
        } else if ((point & 0xf800) == 0xd800) {
            stc_free(copy);
            return stc_fail(STC_INVALID,
                            "%s has half a UTF-16 character at byte %" PRId64 "; save it as UTF-8",
                            path, offset);
        }
        out = put_utf8(out, point);
    }
    adopt_copy(text, copy, out - copy);
    return STC_OK;
}

// No text holds a zero byte, but UTF-16 without its mark, UTF-32 and most binary formats soon do.
static stc_status refuse_binary(const char *path, const stc_text *text) {
    const uint8_t *zero = memchr(text->bytes, 0, (size_t)stc_min(text->size, 4096));
    STC_REQUIRE(!zero,
                "%s has a zero byte at offset %td, so it is binary, UTF-32, or UTF-16 without its "
                "byte-order mark; save it as UTF-8 text",
                path, zero - text->bytes);
    return STC_OK;
}

static stc_status decode(const char *path, stc_text *text) {
    bool utf32 = starts_with(text, "\xff\xfe\0\0", 4);
    bool big_endian = starts_with(text, "\xfe\xff", 2);
    if (big_endian || (starts_with(text, "\xff\xfe", 2) && !utf32))
        return decode_utf16(path, text, big_endian);
    STC_TRY(refuse_binary(path, text));
    if (starts_with(text, "\xef\xbb\xbf", 3)) {
        text->bytes += 3;
        text->size -= 3;
    }
    return STC_OK;
}

// A CR alone ends a line only in a file with no LF at all, as the classic Mac OS wrote them.
static stc_status normalize_line_ends(stc_text *text) {
    size_t size = (size_t)text->size;
    bool classic = !memchr(text->bytes, '\n', size);
    if (classic ? !memchr(text->bytes, '\r', size) : !memmem(text->bytes, size, "\r\n", 2))
        return STC_OK;
    uint8_t *copy = stc_allocate(text->size, 1);
    if (!copy)
        return stc_out_of_memory();
    int64_t kept = 0;
    for (size_t at = 0; at < size; at++) {
        uint8_t byte = text->bytes[at];
        if (byte != '\r' || at + 1 == size || text->bytes[at + 1] != '\n')
            copy[kept++] = classic && byte == '\r' ? '\n' : byte;
    }
    adopt_copy(text, copy, kept);
    return STC_OK;
}

static stc_status load_and_clean(const stc_reader *reader, stc_text *text) {
    STC_TRY(load(reader, text));
    STC_TRY(decode(reader->path, text));
    STC_REQUIRE(text->size > 0, "%s is empty but for a byte-order mark", reader->path);
    return normalize_line_ends(text);
}

stc_status stc_text_open(const char *path, stc_text *out_text) {
    *out_text = (stc_text){0};
    stc_reader reader;
    STC_TRY(stc_reader_open(path, &reader));
    stc_status status = load_and_clean(&reader, out_text);
    stc_reader_close(&reader);
    if (status)
        stc_text_close(out_text);
    return status;
}

int64_t stc_text_line_at(const stc_text *text, int64_t offset) {
    int64_t line = 1;
    for (int64_t at = 0; at < offset; at++)
        line += text->bytes[at] == '\n';
    return line;
}
