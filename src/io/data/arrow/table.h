// The rows of a Parquet or Arrow file as records, whose keys are the names of its columns.
#ifndef STC_IO_DATA_ARROW_TABLE_H
#define STC_IO_DATA_ARROW_TABLE_H

#include "io/data/arrow/module.h"
#include "io/data/open_context.h"
#include "io/data/records/splitter.h"
#include "io/text/buffer.h"

// By the file's first bytes, whatever its name.
STC_MUST_USE stc_status stc_arrow_detect(const stc_reader *file, stc_arrow_format *out_format);

// False if the module is not where the library or the command would have it.
bool stc_arrow_find_module(stc_path *out_path);

// A window that slides over the rows, as JSON. Zero is a closed one. Close it even if opening
// fails.
typedef struct stc_arrow_table {
    const stc_open_context *context;
    const stc_arrow_module *module;
    stc_arrow_input input;
    void *reader;
    json_t *classes; // as in stc_raw_record

    stc_buffer window;           // each row has a zero after it
    int64_t used;                // of the window
    int64_t given;               // rows
    stc_status beyond;           // of the row after the window
    int64_t rows, bytes, offset; // up to the window's end: in the table, as JSON, and in the file
    bool ended;
    bool is_measured; // all of it is known to be within the limits
} stc_arrow_table;

// Of the context's file. The window starts empty.
STC_MUST_USE stc_status stc_arrow_table_open(stc_arrow_table *table,
                                             const stc_open_context *context);
void stc_arrow_table_close(stc_arrow_table *table);

// Gives the next record, or none if the window holds no more. It lasts until the window slides.
STC_MUST_USE stc_status stc_arrow_table_next(stc_arrow_table *table, stc_raw_record *out_raw);
STC_MUST_USE stc_status stc_arrow_table_slide(stc_arrow_table *table);

#endif
