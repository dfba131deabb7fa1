// Where a record lies, for messages.
#ifndef STC_IO_DATA_RECORDS_PLACE_H
#define STC_IO_DATA_RECORDS_PLACE_H

#include <stagecoach/file.h>

#include <stdint.h>

typedef struct stc_record_place {
    const char *path;
    int64_t line, number; // as in stc_raw_record
} stc_record_place;

typedef struct stc_place_text {
    char text[sizeof(stc_path) + 64];
} stc_place_text;

// As "chats.json, line 3, record 2", or "chats.parquet, row 2".
stc_place_text stc_record_place_describe(stc_record_place place);

// Takes an error, and puts the place before it.
STC_MUST_USE stc_status stc_locate_record_error(stc_record_place place, stc_status error);

#endif
