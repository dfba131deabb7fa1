// A folder of Parquet or Arrow files may hold several data sets, as the hub's configs and the
// splits of a DatasetDict are, and the same one again in another format.
#ifndef STC_IO_DATA_FILES_SUBSETS_H
#define STC_IO_DATA_FILES_SUBSETS_H

#include "io/data/files/selection.h"

// Leaves out train.jsonl and train.arrow beside train.parquet, or beside
// data/train-00000-of-00002.parquet.
STC_MUST_USE stc_status stc_leave_out_converted_copies(stc_found_files files);

// Of several splits that are left, it keeps the one with the plain name. It refuses the folder if
// there is no such one, or if they are of several configs.
STC_MUST_USE stc_status stc_leave_out_other_subsets(stc_heap *heap, stc_found_files files,
                                                    const char *folder, bool held_out);

#endif
