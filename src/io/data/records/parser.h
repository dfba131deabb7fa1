// One record's bytes as a JSON value. It takes all that Python's json module does.
#ifndef STC_IO_DATA_RECORDS_PARSER_H
#define STC_IO_DATA_RECORDS_PARSER_H

#include "io/data/records/splitter.h"

// What is harmless under a key that nobody reads is marked with these noncharacters. They stand for
// half of a UTF-16 pair in a string. Before a key, they tell that the object has that key twice,
// and holds its last value.
#define STC_DEFECT_MARK "\xef\xbf\xbf\xef\xb7\x90\xef\xbf\xbe"

// Every number becomes a real, and one that is too large for that 1e308. NaN and Infinity become
// null. The caller releases the value. Errors do not name the file, or the record's first line.
STC_MUST_USE stc_status stc_parse_record(stc_raw_record raw, json_t **out_value);

#endif
