// What a file of data holds, by its name and by its start.
#ifndef STC_IO_DATA_FILES_FILE_KIND_H
#define STC_IO_DATA_FILES_FILE_KIND_H

#include <stagecoach/dataset.h>

#include "io/text/text.h"

typedef enum stc_file_kind {
    STC_UNKNOWN_FILE, // text, unless it starts as records do
    STC_TEXT_FILE,
    STC_TOKEN_FILE,
    STC_JSON_FILE,
    STC_TABLE_FILE,
    STC_ARROW_FILE, // or Parquet
} stc_file_kind;

stc_file_kind stc_file_kind_by_name(const char *path);

// Whether it is named as source code, a script or a configuration is. Such a file is text.
bool stc_file_is_code(const char *path);

// Of a text at its first window, where it stays. It is text, JSON or a table.
STC_MUST_USE stc_status stc_file_kind_by_start(stc_text *text, const stc_dataset_options *options,
                                               stc_file_kind *out_kind);

#endif
