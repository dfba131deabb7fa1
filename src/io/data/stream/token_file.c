#include "io/data/stream/token_file.h"

#include "base/integer.h"
#include "base/status.h"
#include "io/text/magic.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tokens are read as they lie");

enum { PROBED_BYTES = 4096, LEAST_PROBED_BYTES = 256, HEADER_WORDS = 16, LEAST_COUNT = 16 };

typedef struct header {
    int32_t magic, version, count;
    int32_t unused[253];
} header;

typedef struct header_version {
    int32_t magic, version;
    int width;
} header_version;

static const header_version versions[] = {{20240520, 1, 2}, {20240801, 7, 4}};

// ---- Reading ----

// The version is NULL for a file with no header.
static stc_status read_header(const stc_reader *file, header *out_header,
                              const header_version **out_version) {
    *out_header = (header){0};
    *out_version = NULL;
    STC_TRY(stc_reader_read(file, 0, stc_min(file->size, sizeof *out_header), out_header));
    for (int index = 0; index < STC_COUNT(versions); index++)
        if (versions[index].magic == out_header->magic)
            *out_version = &versions[index];
    return STC_OK;
}

stc_status stc_token_file_detect(const stc_reader *file, bool *out_has_header) {
    header found;
    const header_version *kind = NULL;
    STC_TRY(read_header(file, &found, &kind));
    *out_has_header = kind != NULL;
    return STC_OK;
}

static stc_status check_header(const stc_reader *file, const header *found,
                               const header_version *kind) {
    STC_REQUIRE(file->size >= (int64_t)sizeof *found,
                "%s is cut off at byte %" PRId64 ", within its llm.c header; copy it again",
                file->path, file->size);
    STC_REQUIRE(found->version == kind->version,
                "%s is an llm.c token file of version %d (at byte 4), but its magic number %d goes "
                "with version %d; write it again",
                file->path, found->version, kind->magic, kind->version);
    STC_REQUIRE(found->count > 0, "%s holds no tokens: its header counts %d, at byte 8", file->path,
                found->count);
    int64_t size = (int64_t)sizeof *found + (int64_t)found->count * kind->width;
    STC_REQUIRE(file->size == size,
                "%s %s: it ends at byte %" PRId64 ", but its header counts %d tokens, which end at "
                "byte %" PRId64 "; copy it again",
                file->path, file->size < size ? "is cut off" : "is too long", file->size,
                found->count, size);
    return STC_OK;
}

// Whether an int32 near the start counts just what would follow a header, in tokens or in bytes.
static bool counts_the_rest(const int32_t *words, int64_t file_size) {
    static const int sizes[] = {4, 8, 12, 16, 20, 24, 32, 64, 128, 256, 512, 1024, 2048, 4096};
    for (int index = 0; index < STC_COUNT(sizes); index++)
        for (int at = 0; at < stc_min(HEADER_WORDS, sizes[index] / 4); at++)
            for (int64_t width = 1; width <= 4; width *= 2)
                if (words[at] >= LEAST_COUNT && words[at] * width == file_size - sizes[index])
                    return true;
    return false;
}

// As llm.c's is: a magic number, a small version, a few more words, and then zeros for a kilobyte.
static bool is_laid_out_as_a_header(const int32_t *words, int64_t file_size) {
    enum { WORDS = sizeof(header) / sizeof *words };
    bool is_dated = words[0] >= 20000101 && words[0] <= 20991231;
    bool is_padded = file_size > (int64_t)sizeof(header) && words[0] && words[WORDS];
    for (int at = HEADER_WORDS; at < WORDS; at++)
        is_padded &= !words[at];
    return (uint32_t)words[1] < 256 && (is_padded || (is_dated && words[1]));
}

// Four capitals, and soon a number that has zero bytes in it.
static bool is_named(const uint8_t *bytes) {
    for (int at = 0; at < 4; at++)
        if (bytes[at] < 'A' || bytes[at] > 'Z')
            return false;
    return memmem(bytes + 4, 16, "\0", 2);
}

static stc_status refuse_unknown_header(const stc_reader *file) {
    int32_t words[sizeof(header) / sizeof(int32_t) + 1] = {0};
    if (file->size < 3 * (int64_t)sizeof *words)
        return STC_OK;
    STC_TRY(stc_reader_read(file, 0, stc_min(file->size, sizeof words), words));
    STC_REQUIRE(
        !counts_the_rest(words, file->size) && !is_laid_out_as_a_header(words, file->size) &&
            !is_named((const uint8_t *)words),
        "%s seems to have a header that we do not know, which starts with the int32s %d, %d "
        "and %d; write the tokens alone as uint16, or with llm.c's header",
        file->path, words[0], words[1], words[2]);
    return STC_OK;
}

// Any bytes are uint16s, and text or wider numbers would even pass for tokens of a vocabulary.
static stc_status refuse_other_contents(const stc_reader *file) {
    uint8_t bytes[PROBED_BYTES];
    int64_t size = stc_min(file->size, sizeof bytes);
    STC_TRY(stc_reader_read(file, 0, size, bytes));
    bool text = size >= LEAST_PROBED_BYTES;
    bool wide = text && file->size % 4 == 0;
    bool trivial = true;
    for (int64_t at = 0; at < size; at++) {
        uint8_t byte = bytes[at];
        text &= (byte >= ' ' && byte < 0x7f) || byte == '\n' || byte == '\r' || byte == '\t';
        wide &= at % 4 < 2 || byte <= (at % 4 == 2 ? 3 : 0);
        trivial &= byte < 16;
    }
    STC_REQUIRE(!text, "%s holds text, but a .bin is read as tokens; rename it to .txt or .jsonl",
                file->path);
    STC_REQUIRE(!wide || trivial,
                "%s seems to hold numbers of 32 or 64 bits, but a .bin with no header is read as "
                "uint16; write it as that, or give it llm.c's header",
                file->path);
    return STC_OK;
}

stc_status stc_token_file_examine(const stc_reader *file, stc_token_array *out_array) {
    header found;
    const header_version *kind = NULL;
    STC_TRY(read_header(file, &found, &kind));
    if (kind) {
        *out_array = (stc_token_array){sizeof found, found.count, kind->width};
        return check_header(file, &found, kind);
    }
    STC_TRY(stc_refuse_foreign_numbers(file));
    STC_TRY(refuse_other_contents(file));
    STC_TRY(refuse_unknown_header(file));
    STC_REQUIRE(file->size % 2 == 0,
                "%s is cut off: it ends at byte %" PRId64 ", within a uint16 token; copy it again",
                file->path, file->size);
    *out_array = (stc_token_array){0, file->size / 2, 2};
    return STC_OK;
}

// ---- Writing ----

stc_status stc_token_file_create(const char *path, int64_t count, int width,
                                 stc_writer **out_writer) {
    STC_REQUIRE(count <= INT32_MAX,
                "%s would hold %" PRId64 " tokens, but its header can count only %d; make several "
                "files from parts of the data",
                path, count, INT32_MAX);
    const header_version *kind = &versions[width == versions[1].width];
    header written = {.magic = kind->magic, .version = kind->version, .count = (int32_t)count};
    STC_TRY(stc_writer_create(path, out_writer));
    stc_writer_write(*out_writer, &written, sizeof written);
    return STC_OK;
}

// ---- Widths ----

int stc_token_width(int64_t vocabulary) {
    return vocabulary <= 1 << 8 ? 1 : vocabulary <= 1 << 16 ? 2 : 4;
}

void stc_narrow_tokens(int32_t *ids, int64_t count, int width) {
    uint8_t *narrow = (uint8_t *)ids;
    for (int64_t at = 0; at < count; at++) {
        uint32_t id = (uint32_t)ids[at];
        for (int byte = 0; byte < width; byte++)
            *narrow++ = (uint8_t)(id >> 8 * byte);
    }
}

// A loop for each width, which the compiler turns into vectors.
#define WIDEN(type)                                                                                \
    do {                                                                                           \
        type most = 0;                                                                             \
        for (int64_t at = 0; at < count; at++) {                                                   \
            type id;                                                                               \
            memcpy(&id, (const char *)narrow + at * (int64_t)sizeof id, sizeof id);                \
            most = id > most ? id : most;                                                          \
            out_ids[at] = (int32_t)id;                                                             \
        }                                                                                          \
        largest = most;                                                                            \
    } while (0)

uint32_t stc_widen_tokens(const void *narrow, int64_t count, int width, int32_t *out_ids) {
    uint32_t largest = 0;
    if (width == 1)
        WIDEN(uint8_t);
    else if (width == 2)
        WIDEN(uint16_t);
    else
        WIDEN(uint32_t);
    return largest;
}
