#include "io/text/decompressor.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum { INPUT_BYTES = 1 << 17, MOST_OUTPUT_AT_ONCE = 1 << 20, GZIP_WINDOW_BITS = 16 + MAX_WBITS };

struct stc_decompressor {
    stc_reader file;
    ZSTD_DStream *zstd; // NULL for gzip
    z_stream gzip;
    bool is_within_frame; // or gzip's member, of which `cat` and parallel compressors make several

    int64_t file_offset; // of what follows `input`
    ZSTD_inBuffer input;
    uint8_t input_bytes[INPUT_BYTES];

    int64_t position; // in the contents, of `output`
    ZSTD_outBuffer output;
};

static const char *format_of(const stc_decompressor *d) {
    return d->zstd ? "Zstandard" : "gzip";
}

static int64_t used_of_file(const stc_decompressor *d) {
    return d->file_offset - (int64_t)(d->input.size - d->input.pos);
}

static stc_status refuse_damage(const stc_decompressor *d, const char *cause) {
    return stc_fail(STC_INVALID, "%s is a damaged %s file (%s); copy it again", d->file.path,
                    format_of(d), cause);
}

// ---- The two libraries ----

static stc_status advance_gzip(stc_decompressor *d, ZSTD_outBuffer *output) {
    // Zeros may pad a member to a block's end, and gunzip passes over them too.
    while (!d->is_within_frame && d->input.pos < d->input.size && !d->input_bytes[d->input.pos])
        d->input.pos++;
    if (!d->is_within_frame && d->input.pos == d->input.size)
        return STC_OK;
    z_stream *stream = &d->gzip;
    stream->next_in = d->input_bytes + d->input.pos;
    stream->avail_in = (uInt)(d->input.size - d->input.pos);
    stream->next_out = (Bytef *)output->dst + output->pos;
    stream->avail_out = (uInt)(output->size - output->pos);
    int result = inflate(stream, Z_NO_FLUSH);
    d->input.pos = d->input.size - stream->avail_in;
    output->pos = output->size - stream->avail_out;
    d->is_within_frame = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        result = inflateReset(stream);
    if (result == Z_MEM_ERROR)
        return stc_out_of_memory();
    if (result == Z_OK || result == Z_BUF_ERROR)
        return STC_OK;
    return refuse_damage(d, stream->msg ? stream->msg : zError(result));
}

static stc_status advance_zstd(stc_decompressor *d, ZSTD_outBuffer *output) {
    size_t result = ZSTD_decompressStream(d->zstd, output, &d->input);
    d->is_within_frame = result != 0;
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return stc_out_of_memory();
    STC_REQUIRE(ZSTD_getErrorCode(result) != ZSTD_error_frameParameter_windowTooLarge,
                "%s needs a Zstandard window past the limit of 128 MiB; unpack it with `unzstd "
                "--long=31`",
                d->file.path);
    return ZSTD_isError(result) ? refuse_damage(d, ZSTD_getErrorName(result)) : STC_OK;
}

// ---- Reading ----

static bool has_ended(const stc_decompressor *d) {
    return !d->is_within_frame && used_of_file(d) == d->file.size;
}

static stc_status refill_input(stc_decompressor *d) {
    int64_t size = stc_min(d->file.size - d->file_offset, INPUT_BYTES);
    STC_TRY(stc_reader_read(&d->file, d->file_offset, size, d->input_bytes));
    d->input = (ZSTD_inBuffer){d->input_bytes, (size_t)size, 0};
    d->file_offset += size;
    return STC_OK;
}

static stc_status advance(stc_decompressor *d) {
    if (d->input.pos == d->input.size)
        STC_TRY(refill_input(d));
    ZSTD_outBuffer output = d->output;
    output.size = (size_t)stc_min((int64_t)output.size, (int64_t)output.pos + MOST_OUTPUT_AT_ONCE);
    STC_TRY(d->zstd ? advance_zstd(d, &output) : advance_gzip(d, &output));
    STC_REQUIRE(d->input.size || output.pos > d->output.pos || !d->is_within_frame,
                "%s is cut off: its %s data stops short, at byte %" PRId64 "; copy it again",
                d->file.path, format_of(d), d->file.size);
    d->output.pos = output.pos;
    int64_t excess = d->position + (int64_t)output.pos - STC_FREE_EXPANSION_BYTES;
    STC_REQUIRE(excess / STC_MOST_EXPANSION <= used_of_file(d),
                "%s expands past the limit of %d times its size; if that is right, unpack it first",
                d->file.path, STC_MOST_EXPANSION);
    return STC_OK;
}

// Drops what lies before `position`, and leaves room for `capacity` bytes from there on.
static stc_status move_output(stc_decompressor *d, int64_t position, size_t capacity) {
    size_t dropped = (size_t)(position - d->position), kept = d->output.pos - dropped;
    uint8_t *old = d->output.dst;
    uint8_t *bytes = capacity > d->output.size ? stc_allocate((int64_t)capacity, 1) : old;
    if (!bytes)
        return stc_out_of_memory();
    if (kept)
        memmove(bytes, old + dropped, kept);
    if (bytes != old) {
        stc_free(old);
        d->output = (ZSTD_outBuffer){.dst = bytes, .size = capacity};
    }
    d->output.pos = kept;
    d->position = position;
    return STC_OK;
}

// One byte more than was asked for tells whether anything follows.
stc_status stc_decompressor_read(stc_decompressor *d, int64_t position, int64_t size,
                                 stc_decompressed *out_part) {
    STC_TRY(move_output(d, position, (size_t)size + 1));
    while ((int64_t)d->output.pos <= size && !has_ended(d))
        STC_TRY(advance(d));
    int64_t held = (int64_t)d->output.pos;
    *out_part = (stc_decompressed){.bytes = d->output.dst,
                                   .size = stc_min(held, size),
                                   .file_offset = used_of_file(d),
                                   .ended = held <= size};
    return STC_OK;
}

// ---- Opening ----

// pzstd starts with a frame that is to be skipped.
static bool starts_as_zstd(const uint8_t *start) {
    uint32_t magic = (uint32_t)(start[0] | start[1] << 8 | start[2] << 16) | (uint32_t)start[3]
                                                                                 << 24;
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

stc_status stc_decompressor_create(const stc_reader *file, stc_decompressor **out_decompressor) {
    *out_decompressor = NULL;
    uint8_t start[4] = {0};
    STC_TRY(stc_reader_read(file, 0, stc_min(file->size, sizeof start), start));
    bool is_zstd = starts_as_zstd(start);
    if (!is_zstd && memcmp(start, "\x1f\x8b", 2) != 0)
        return STC_OK;
    stc_decompressor *d = stc_allocate(1, sizeof *d);
    if (!d)
        return stc_out_of_memory();
    d->file = *file;
    d->zstd = is_zstd ? ZSTD_createDStream() : NULL;
    if (is_zstd ? !d->zstd : inflateInit2(&d->gzip, GZIP_WINDOW_BITS) != Z_OK) {
        stc_free(d);
        return stc_out_of_memory();
    }
    *out_decompressor = d;
    return STC_OK;
}

void stc_decompressor_destroy(stc_decompressor *d) {
    if (!d)
        return;
    if (d->zstd)
        ZSTD_freeDStream(d->zstd);
    else
        inflateEnd(&d->gzip);
    stc_free(d->output.dst);
    stc_free(d);
}
