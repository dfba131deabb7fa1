// Finds where each record of a JSON file starts and ends, so that they can be parsed one by one, on
// several threads. The file is one array of objects, or objects with only white space between them.
#ifndef STC_IO_DATA_RECORDS_SPLITTER_H
#define STC_IO_DATA_RECORDS_SPLITTER_H

#include "io/json/cursor.h"

#include <jansson.h>

extern const stc_json_limits stc_record_limits;

// A record as it lies in the file.
typedef struct stc_raw_record {
    const char *bytes; // in the text's window
    int64_t size;
    int64_t line;          // 0 in a Parquet or Arrow file, which has none
    int64_t number;        // within an array or such a file, counting from 1; otherwise 0
    json_t *object;        // in place of the bytes, for the row of a table
    const json_t *classes; // NULL, or an object with the file's names for some keys' classes
} stc_raw_record;

typedef enum stc_split_state {
    STC_AT_START,
    STC_AMONG_LINES,
    STC_AFTER_BRACKET,
    STC_AFTER_COMMA,
    STC_AFTER_ELEMENT,
    STC_AFTER_ARRAY,
} stc_split_state;

// It starts as zero but for its cursor's text.
typedef struct stc_splitter {
    stc_json_cursor cursor;
    int64_t records;
    stc_split_state state;
} stc_splitter;

// Gives the next record, or a size of 0 if the window holds no more; it lasts until the cursor
// slides. One that is past the limits is refused. One whose brackets do not close is given as far
// as it goes, for the parser to say what is wrong with it.
STC_MUST_USE stc_status stc_splitter_next(stc_splitter *splitter, stc_raw_record *out_raw);

#endif
