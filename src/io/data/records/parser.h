// One record's bytes as a JSON value. It takes all that Python's json module does.
#ifndef STC_IO_DATA_RECORDS_PARSER_H
#define STC_IO_DATA_RECORDS_PARSER_H

#include "io/data/records/splitter.h"
#include "io/json/python.h"

// The bytes must be within stc_record_limits. An integer beyond 64 bits becomes a real, and what
// else Jansson refuses is rewritten as python.h says. The caller releases the value. Errors do not
// name the file, or the record's first line.
STC_MUST_USE stc_status stc_parse_record(stc_raw_record raw, json_t **out_value);

#endif
