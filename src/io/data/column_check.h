// Holds the options' `columns` against a data set's files, once those have been read.
#ifndef STC_IO_DATA_COLUMN_CHECK_H
#define STC_IO_DATA_COLUMN_CHECK_H

#include <stagecoach/dataset.h>

#include "base/names.h"

// Refuses a column that no record has, and a key that is unknown and among the `ignored` ones,
// which end with NULL.
STC_MUST_USE stc_status stc_check_columns_in_files(const stc_dataset_options *options,
                                                   stc_names files, const char *const *ignored);

#endif
