// The file in which one download gathers a blob's bytes. On Lustre, GPFS and some NFS mounts, flock
// succeeds on every machine at once. So nothing here relies on a lock: only the download that has a
// draft ever writes to it, and others read it or remove it.
#ifndef STC_IO_HUB_PARTIAL_BLOB_H
#define STC_IO_HUB_PARTIAL_BLOB_H

#include "io/hub/settings.h"

typedef struct stc_blob_draft {
    const char *blob; // borrowed
    stc_path path;
    int descriptor; // for appending
} stc_blob_draft;

// A new draft, which starts with what earlier downloads have left, if that is at most `most_bytes`.
// One that has begun must end.
STC_MUST_USE stc_status stc_blob_draft_begin(const char *blob, int64_t most_bytes,
                                             const stc_hub_settings *settings,
                                             stc_blob_draft *out_draft);

// Makes it the blob, and removes the blob's other drafts.
STC_MUST_USE stc_status stc_blob_draft_publish(const stc_blob_draft *draft);

// Leaves what was not published to a later download. Gives whether it was gone already.
bool stc_blob_draft_end(const stc_blob_draft *draft);

#endif
