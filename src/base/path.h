// What the library's own code asks of paths, beyond the public header.
#ifndef STC_BASE_PATH_H
#define STC_BASE_PATH_H

#include <stagecoach/path.h>

bool stc_path_is_link(const char *path);

// The path if it exists, if only as a broken link, and otherwise the nearest above it that does.
stc_path stc_path_nearest(const char *path);

// The path if nothing has that name, and otherwise the first free one of PATH-2, PATH-3 and so on.
STC_MUST_USE stc_status stc_path_vacant(const char *path, stc_path *out_path);

#endif
