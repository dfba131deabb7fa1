#include "io/data/csv/reader.h"

#include "base/status.h"
#include "io/data/records/splitter.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_CELLS = 1 << 14, GROWTH_BYTES = 64 << 10 };
enum { LAX = CSV_REPALL_NL, STRICT = LAX | CSV_STRICT | CSV_STRICT_FINI };

static int is_never_space(unsigned char byte) {
    (void)byte;
    return false;
}

static void add_cell(void *bytes, size_t size, void *context) {
    stc_csv_reader *reader = context;
    if (json_array_size(reader->cells) <= MOST_CELLS &&
        json_array_append_new(reader->cells, json_stringn_nocheck(size ? bytes : "", size)))
        reader->has_failed = true;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((stc_csv_reader *)context)->row_ended = true;
}

stc_status stc_csv_reader_open(stc_csv_reader *reader, const stc_text *text, int64_t start,
                               stc_csv_dialect dialect) {
    *reader = (stc_csv_reader){.text = text,
                               .used = start,
                               .line = text->line + stc_count_line_ends(text->bytes, start),
                               .cells = json_array(),
                               .row_ended = true};
    csv_init(&reader->parser, STRICT);
    csv_set_delim(&reader->parser, dialect.separator);
    csv_set_space_func(&reader->parser, dialect.is_padded ? NULL : is_never_space);
    csv_set_blk_size(&reader->parser, GROWTH_BYTES);
    return reader->cells ? STC_OK : stc_out_of_memory();
}

void stc_csv_reader_close(stc_csv_reader *reader) {
    csv_free(&reader->parser);
    json_decref(reader->cells);
    reader->cells = NULL;
}

size_t stc_csv_count_filled(const json_t *cells, size_t first) {
    size_t count = 0;
    for (size_t at = first; at < json_array_size(cells); at++) {
        const json_t *cell = json_array_get(cells, at);
        count += strspn(json_string_value(cell), " \t") < json_string_length(cell);
    }
    return count;
}

static stc_status refuse_quote(const stc_csv_reader *reader, const char *problem) {
    return stc_fail(STC_INVALID,
                    "%s, line %" PRId64
                    ": a cell that opens with a quote %s; put the whole cell in "
                    "quotes, and double each quote within it",
                    reader->text->file.path, reader->row_line, problem);
}

// A stray quote in a cell that has none around it is plain text, as in 5" disk. In one that has, it
// could swallow rows, and so is refused.
static stc_status parse(stc_csv_reader *reader, const uint8_t *bytes, size_t size) {
    struct csv_parser *parser = &reader->parser;
    for (size_t done = 0;;) {
        done += csv_parse(parser, bytes + done, size - done, add_cell, end_row, reader);
        if (done == size)
            return STC_OK;
        if (csv_error(parser) != CSV_EPARSE)
            return stc_out_of_memory();
        if (parser->quoted)
            return refuse_quote(reader, "goes on after the closing one");
        csv_set_opts(parser, LAX);
        done += csv_parse(parser, bytes + done, 1, add_cell, end_row, reader);
        csv_set_opts(parser, STRICT);
    }
}

// A line at a time, so that it never runs past the end of a row. Excel for the Mac ends rows with
// CR, and lines within a cell with LF.
static stc_status read_line(stc_csv_reader *reader) {
    const stc_text *text = reader->text;
    const uint8_t *start = text->bytes + reader->used;
    int64_t size = 0;
    bool has_ended = false;
    for (; !has_ended && reader->used + size < text->size; size++)
        has_ended = start[size] == '\n' || start[size] == '\r';
    STC_TRY(parse(reader, start, (size_t)size));
    reader->used += size;
    reader->row_bytes += size;
    reader->line += has_ended;
    return STC_OK;
}

static stc_status check_row(const stc_csv_reader *reader) {
    if (reader->has_failed)
        return stc_out_of_memory();
    STC_REQUIRE(reader->row_bytes <= stc_record_limits.bytes &&
                    json_array_size(reader->cells) <= MOST_CELLS,
                "%s, line %" PRId64 ": the row is past the limit of %" PRId64 " MiB or of %d "
                "cells; check its quotes",
                reader->text->file.path, reader->row_line, stc_record_limits.bytes >> 20,
                MOST_CELLS);
    return STC_OK;
}

stc_status stc_csv_reader_next(stc_csv_reader *reader, json_t **out_cells) {
    *out_cells = NULL;
    do {
        if (reader->row_ended) {
            json_array_clear(reader->cells);
            reader->row_ended = false;
            reader->row_line = reader->line;
            reader->row_bytes = 0;
        }
        if (reader->used < reader->text->size)
            STC_TRY(read_line(reader));
        else if (!reader->text->ended || !reader->row_bytes)
            return STC_OK;
        else if (csv_fini(&reader->parser, add_cell, end_row, reader))
            return refuse_quote(reader, "has no closing one, so the file may be cut off");
        else
            reader->row_ended = true;
        STC_TRY(check_row(reader));
    } while (!reader->row_ended || !stc_csv_count_filled(reader->cells, 0));
    *out_cells = reader->cells;
    return STC_OK;
}
