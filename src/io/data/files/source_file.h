// A file of a data set, and what it was like when it was first opened.
#ifndef STC_IO_DATA_FILES_SOURCE_FILE_H
#define STC_IO_DATA_FILES_SOURCE_FILE_H

#include "base/file.h"

#include <sys/stat.h>

typedef struct stc_source_file {
    const char *path;
    struct stat opened;
    stc_reader reader; // stays open if its tokens are read in place, so that its name may change
} stc_source_file;

// The path must outlive the file.
STC_MUST_USE stc_status stc_source_file_open(const char *path, stc_source_file *out_file);

// Fails unless `reader` is of this very file, and nobody has written to it. A write changes the
// time before the bytes, so a check that follows a read vouches for what was read.
STC_MUST_USE stc_status stc_source_file_check(const stc_source_file *file,
                                              const stc_reader *reader);

// Whether its path still leads to it, and nobody has written to it.
bool stc_source_file_is_in_place(const stc_source_file *file);

#endif
