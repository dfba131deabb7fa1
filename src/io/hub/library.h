// The system's libraries that only a download needs. Linked in, they and the dozens that they use
// would be loaded by every start of every program.
#ifndef STC_IO_HUB_LIBRARY_H
#define STC_IO_HUB_LIBRARY_H

#include <stagecoach/status.h>

typedef struct stc_library_function {
    const char *name;
    size_t offset; // of its pointer in the caller's table
} stc_library_function;

// Loads the first of `files` that there is, for good, and fills in a table. The last file is NULL.
STC_MUST_USE stc_status stc_hub_library_load(const char *const *files,
                                             const stc_library_function *functions, int count,
                                             void *out_table);

#endif
