// One record's bytes as a JSON value.
#ifndef STC_IO_DATA_PARSER_H
#define STC_IO_DATA_PARSER_H

#include "io/data/splitter.h"

#include <jansson.h>

// Every number becomes a real, and the NaN and Infinity that Python writes become null. The caller
// releases the value. Errors do not name the file, or the line where the record starts.
STC_MUST_USE stc_status stc_parse_record(stc_raw_record raw, json_t **out_value);

#endif
