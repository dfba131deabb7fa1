#include "io/text/text.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/text/decompressor.h"
#include "io/text/magic.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <string.h>

enum { STRIDE_BYTES = 1 << 20, PROBED_BYTES = 4096 };

void stc_text_close(stc_text *text) {
    stc_decompressor_destroy(text->decompressor);
    if (!text->borrows_file)
        stc_reader_close(&text->file);
    stc_free(text->bytes);
    *text = (stc_text){0};
}

int64_t stc_count_line_ends(const uint8_t *bytes, int64_t size) {
    int64_t count = 0;
    for (int64_t at = 0; at < size; count++) {
        const uint8_t *found = memchr(bytes + at, '\n', (size_t)(size - at));
        if (!found)
            break;
        at = found + 1 - bytes;
    }
    return count;
}

// ---- Decoding ----

// Appends `*size` bytes of UTF-16 to the window, which has capacity for them. It lessens `*size` by
// the part of a character at their end, if the file goes on.
static stc_status decode_utf16(stc_text *text, char *units, int64_t *size) {
    iconv_t converter = iconv_open("UTF-8", text->utf16);
    if ((intptr_t)converter == -1)
        return stc_fail(STC_FAILED, "cannot convert %s from UTF-16: %s; save it as UTF-8",
                        text->file.path, strerror(errno));
    char *out = (char *)text->bytes + text->size;
    size_t left = (size_t)*size, capacity = (size_t)(units - out);
    bool is_valid = iconv(converter, &units, &left, &out, &capacity) != (size_t)-1 ||
                    (errno == EINVAL && !text->ended);
    iconv_close(converter);
    text->size = out - (char *)text->bytes;
    *size -= (int64_t)left;
    STC_REQUIRE(is_valid, "%s has half a UTF-16 character at byte %" PRId64 "; save it as UTF-8",
                text->file.path, text->position + *size);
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

// Copies `*size` bytes of the contents from the position on, or as many as there are.
static stc_status read_contents(stc_text *text, int64_t *size, void *out_bytes) {
    if (!text->decompressor) {
        int64_t left = text->file.size - text->position;
        text->ended = left <= *size;
        *size = stc_min(left, *size);
        text->offset = text->position + *size;
        return stc_reader_read(&text->file, text->position, *size, out_bytes);
    }
    stc_decompressed part;
    STC_TRY(stc_decompressor_read(text->decompressor, text->position, *size, &part));
    memcpy(out_bytes, part.bytes, (size_t)part.size);
    *size = part.size;
    text->ended = part.ended;
    text->offset = part.file_offset;
    return STC_OK;
}

// It at least doubles a large window, so that waiting for the end of something takes linear time.
static stc_status read_more(stc_text *text) {
    int64_t amount = stc_max(STRIDE_BYTES, stc_round_up(text->size, 2));
    if (!text->decompressor)
        amount = stc_min(amount, text->file.size - text->position);
    int64_t start = text->size;
    int64_t gap = text->utf16 ? amount / 2 * 3 : 0; // for the UTF-8 that it becomes
    STC_TRY(reserve(text, start + gap + amount));
    char *raw = (char *)text->bytes + start + gap;
    STC_TRY(read_contents(text, &amount, raw));
    if (text->utf16)
        STC_TRY(decode_utf16(text, raw, &amount));
    else
        text->size += amount;

    // What a CR means depends on what follows it, so it waits for the next read.
    if (!text->ended && text->bytes[text->size - 1] == '\r') {
        text->size--;
        amount -= text->utf16 ? 2 : 1;
    }
    text->position += amount;

    // A CR alone ends a line only in a file that starts with no LF, as the classic Mac OS wrote.
    if (!text->line) {
        text->lone_returns = !memchr(text->bytes, '\n', (size_t)text->size);
        text->line = 1;
    }
    normalize_line_ends(text, start);
    return STC_OK;
}

static stc_status read_mark(stc_text *text, const uint8_t *start, int64_t size) {
    const stc_reader *file = &text->file;
    bool big = memcmp(start, "\xfe\xff", 2) == 0;
    if (big || (memcmp(start, "\xff\xfe", 2) == 0 && (start[2] || start[3]))) {
        STC_REQUIRE(text->decompressor || file->size % 2 == 0,
                    "%s is UTF-16 but ends within a character, at byte %" PRId64 "; copy it again",
                    file->path, file->size);
        text->utf16 = big ? "UTF-16BE" : "UTF-16LE";
        text->position = 2;
        return STC_OK;
    }
    // No text holds a zero byte, but most binary formats soon do.
    const uint8_t *zero = memchr(start, 0, (size_t)size);
    STC_REQUIRE(!zero,
                "%s has a zero byte at offset %td, so it is binary, UTF-32, or UTF-16 without its "
                "byte-order mark; save it as UTF-8 text",
                file->path, zero - start);
    text->position = memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return STC_OK;
}

static stc_status read_start(const char *path, bool decompresses, stc_text *text) {
    STC_TRY(stc_reader_open(path, &text->file));
    if (decompresses)
        STC_TRY(stc_decompressor_create(&text->file, &text->decompressor));
    uint8_t start[PROBED_BYTES] = {1, 1, 1, 1};
    int64_t size = sizeof start;
    STC_TRY(read_contents(text, &size, start));
    STC_TRY(stc_refuse_foreign_start(path, start, size, text->decompressor));
    STC_TRY(read_mark(text, start, size));
    STC_REQUIRE(text->position < size, "%s is empty but for a byte-order mark", path);
    text->altered = text->position > 0 || text->decompressor;
    return read_more(text);
}

static stc_status begin(const char *path, bool decompresses, stc_text *out_text) {
    *out_text = (stc_text){0};
    stc_status status = read_start(path, decompresses, out_text);
    if (status)
        stc_text_close(out_text);
    return status;
}

stc_status stc_text_begin(const char *path, stc_text *out_text) {
    return begin(path, false, out_text);
}

stc_status stc_text_begin_decompressing(const char *path, stc_text *out_text) {
    return begin(path, true, out_text);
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
