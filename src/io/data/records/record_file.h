// Reads the records of a JSON or CSV file, on several threads.
#ifndef STC_IO_DATA_RECORDS_RECORD_FILE_H
#define STC_IO_DATA_RECORDS_RECORD_FILE_H

#include "io/data/records/store.h"

// The text is at its first window. If the rules have a visitor, nothing is stored.
STC_MUST_USE stc_status stc_record_file_read(stc_text *text, bool is_table,
                                             const stc_open_context *context, stc_records *records);

#endif
