// One file, from the hub into the cache.
#ifndef STC_IO_HUB_DOWNLOAD_H
#define STC_IO_HUB_DOWNLOAD_H

#include "io/hub/cache.h"
#include "io/hub/remote.h"

// Puts a file that exists into the snapshot of its commit. It downloads only what the cache lacks.
STC_MUST_USE stc_status stc_download(const stc_remote *remote, const stc_cache *cache,
                                     const stc_remote_file *file);

#endif
