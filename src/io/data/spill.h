// Bytes that are appended once and then read in any order. The last few megabytes stay in memory,
// and those before go to a file with no name, which the system removes however the process ends.
#ifndef STC_IO_DATA_SPILL_H
#define STC_IO_DATA_SPILL_H

#include "io/data/files/source_file.h"

// Zero is an empty one.
typedef struct stc_spill {
    int64_t size;
    stc_reader file; // holds the first file.size bytes
    uint8_t *rest;
    const stc_source_file *source; // in place of those two, holds all of them from `offset` on
    int64_t offset;
} stc_spill;

// Bytes that lie in a file, which must outlive it and stay open. Nothing can be appended, and
// reading fails once the file has been written to.
static inline stc_spill stc_spill_in_place(const stc_source_file *source, int64_t offset,
                                           int64_t size) {
    return (stc_spill){size, .source = source, .offset = offset};
}

STC_MUST_USE stc_status stc_spill_append(stc_spill *spill, const void *data, int64_t size);

// Several threads may call it at once.
STC_MUST_USE stc_status stc_spill_read(const stc_spill *spill, int64_t offset, int64_t size,
                                       void *out_data);

void stc_spill_clear(stc_spill *spill);

// Where that file goes.
const char *stc_temporary_folder(void);

#endif
