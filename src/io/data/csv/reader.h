// The rows of a CSV or TSV text, as libcsv finds them. Rows with nothing in them are skipped.
#ifndef STC_IO_DATA_CSV_READER_H
#define STC_IO_DATA_CSV_READER_H

#include "io/text/text.h"

#include <csv.h>
#include <jansson.h>

enum { STC_NO_SEPARATOR = 0xff }; // which UTF-8 never has

typedef struct stc_csv_dialect {
    uint8_t separator;
    bool is_padded; // spaces around a cell are no part of it
} stc_csv_dialect;

// Close it even if opening fails.
typedef struct stc_csv_reader {
    const stc_text *text;
    int64_t used; // of the window; set it to 0 when that has slid
    int64_t line; // of what follows
    int64_t row_line, row_bytes;

    struct csv_parser parser;
    json_t *cells;
    bool row_ended, has_failed;
} stc_csv_reader;

// It begins at the start of a line, `start` bytes into the window.
STC_MUST_USE stc_status stc_csv_reader_open(stc_csv_reader *reader, const stc_text *text,
                                            int64_t start, stc_csv_dialect dialect);
void stc_csv_reader_close(stc_csv_reader *reader);

// Gives an array of strings in any encoding, which lasts until the next call, or NULL if the window
// holds no more rows.
STC_MUST_USE stc_status stc_csv_reader_next(stc_csv_reader *reader, json_t **out_cells);

// Of the cells that hold more than white space.
size_t stc_csv_count_filled(const json_t *cells, size_t first);

#endif
