// Reads the records of a JSON, CSV, Parquet or Arrow file, on several threads.
#ifndef STC_IO_DATA_RECORDS_RECORD_FILE_H
#define STC_IO_DATA_RECORDS_RECORD_FILE_H

#include "io/data/files/file_kind.h"
#include "io/data/records/store.h"

// Of the context's file, whose text is at its first window, or is NULL for STC_ARROW_FILE. If the
// rules have a visitor, nothing is stored.
STC_MUST_USE stc_status stc_record_file_read(stc_text *text, stc_file_kind kind,
                                             const stc_open_context *context, stc_records *records);

#endif
