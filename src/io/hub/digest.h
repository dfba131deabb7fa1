// The hashes by which the hub names files.
#ifndef STC_IO_HUB_DIGEST_H
#define STC_IO_HUB_DIGEST_H

#include "io/hub/settings.h"

// Whether an etag has the form of a hash: SHA-256 for a large file, or Git's SHA-1 for a small one.
bool stc_digest_is_hash(const char *etag);

// Finds whether the file at `path` has that hash. It reports `progress` while it reads.
STC_MUST_USE stc_status stc_digest_check(const char *path, const char *hash,
                                         const stc_hub_settings *settings,
                                         stc_hub_progress progress, bool *out_matches);

#endif
