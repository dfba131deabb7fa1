// The files that a list of paths stands for.
#ifndef STC_IO_DATA_LISTING_H
#define STC_IO_DATA_LISTING_H

#include "base/names.h"

// Lists each file, and every file below each folder, sorted by the bytes of their paths so that
// the order depends on neither the locale nor the disk. Hidden entries of folders are left out.
STC_MUST_USE stc_status stc_list_files(stc_heap *heap, const char *const *paths, int path_count,
                                       stc_names *out_listing);

#endif
