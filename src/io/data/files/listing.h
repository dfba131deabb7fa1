// The files that a list of paths stands for.
#ifndef STC_IO_DATA_FILES_LISTING_H
#define STC_IO_DATA_FILES_LISTING_H

#include <stagecoach/dataset.h>

#include "base/names.h"

// The files are sorted by the bytes of their paths, so that the order depends on neither the locale
// nor the disk. The hidden entries of folders are in neither list.
typedef struct stc_listing {
    stc_names files, left_out;
    bool is_also_held_out;
} stc_listing;

// Lists each file, and the data below each folder, less what the options hold out.
STC_MUST_USE stc_status stc_list_files(stc_heap *heap, const char *const *paths, int path_count,
                                       const stc_dataset_options *options,
                                       stc_listing *out_listing);

#endif
