// The system's libraries that only a download needs. Linked in, they and the dozens that they use
// would be loaded by every start of every program.
#ifndef STC_IO_HUB_LIBRARY_H
#define STC_IO_HUB_LIBRARY_H

#include "base/library.h"

// Loads the library from its own file, or else from one of `other_files`, of which the last is
// NULL.
STC_MUST_USE stc_status stc_hub_library_load(stc_library library, const char *const *other_files,
                                             void *out_table);

#endif
