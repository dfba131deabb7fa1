// The lines of a text file as records, for a visitor.
#ifndef STC_IO_DATA_RECORDS_LINES_H
#define STC_IO_DATA_RECORDS_LINES_H

#include "io/data/records/record.h"
#include "io/text/text.h"

// The text is at its first window, and the rules have a visitor. It does nothing unless the
// options have a `line_key`.
STC_MUST_USE stc_status stc_visit_lines(stc_text *text, const stc_dataset_options *options,
                                        stc_record_rules *rules);

#endif
