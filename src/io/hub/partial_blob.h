// A partial blob is the file in which one download gathers a blob's bytes. On Lustre, GPFS and some
// NFS mounts, flock succeeds on every machine at once. So nothing here relies on a lock: only the
// download that made the file ever writes to it, and others read it or remove it.
#ifndef STC_IO_HUB_PARTIAL_BLOB_H
#define STC_IO_HUB_PARTIAL_BLOB_H

#include "io/hub/settings.h"

typedef struct stc_partial_blob {
    const char *blob; // borrowed
    stc_path path;
    int descriptor; // for appending
} stc_partial_blob;

// A new partial blob, which starts with what earlier downloads have left, if that is at most
// `most_bytes`. One that has begun must end.
STC_MUST_USE stc_status stc_partial_blob_begin(const char *blob, int64_t most_bytes,
                                               const stc_hub_settings *settings,
                                               stc_partial_blob *out_partial);

// Makes it the blob, and removes what other downloads of it have left.
STC_MUST_USE stc_status stc_partial_blob_publish(const stc_partial_blob *partial);

// Leaves what was not published to a later download. Gives whether it was gone already.
bool stc_partial_blob_end(const stc_partial_blob *partial);

#endif
