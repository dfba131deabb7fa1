// Finds the row of a table that names its columns, and with it the separator. It is the one whose
// names make a format of record.
#ifndef STC_IO_DATA_CSV_HEADER_H
#define STC_IO_DATA_CSV_HEADER_H

#include <stagecoach/dataset.h>

#include "io/data/csv/reader.h"

typedef struct stc_table_header {
    json_t *names; // an array of strings in lower case, which the caller releases; NULL for none
    int64_t end;   // in the window
    stc_csv_dialect dialect;
} stc_table_header;

// Looks at the first rows of a text's first window. Excel's "sep=;" and titles may come before it.
// Names that suit the options' format go before those that suit another, and those before
// names that its `columns` merely mention.
STC_MUST_USE stc_status stc_table_header_find(const stc_text *text,
                                              const stc_dataset_options *options, int most_rows,
                                              stc_table_header *out_header);

#endif
