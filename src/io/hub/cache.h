// One model's part of the cache, laid out as huggingface_hub lays it out:
//
//     .locks/models--OWNER--MODEL/ETAG.lock
//     models--OWNER--MODEL/blobs/ETAG              a whole file
//                         /blobs/ETAG.*incomplete  the start of one
//                         /refs/REVISION           holds a commit
//                         /snapshots/COMMIT/FILE   a link to a blob
//                         /.no_exist/COMMIT/FILE   empty: that commit has no such file
#ifndef STC_IO_HUB_CACHE_H
#define STC_IO_HUB_CACHE_H

#include "io/hub/http.h"
#include "io/hub/name.h"

typedef struct stc_cache {
    stc_path folder;
    stc_path locks;
} stc_cache;

STC_MUST_USE stc_status stc_cache_locate(const char *root, const stc_hub_name *name,
                                         stc_cache *out_cache);

// Whether the model's folder is there, and this user may not write in it.
bool stc_cache_is_read_only(const stc_cache *cache);

// The commit that a revision stood for when it was last fetched, or an empty word.
stc_http_word stc_cache_commit(const stc_cache *cache, const char *revision);
STC_MUST_USE stc_status stc_cache_set_commit(const stc_cache *cache, const char *revision,
                                             const char *commit);

bool stc_cache_has(const stc_cache *cache, const char *commit, const char *file);

// Whether a commit is known to have no such file. Noting that saves a question, so it cannot fail.
bool stc_cache_lacks(const stc_cache *cache, const char *commit, const char *file);
void stc_cache_note_lack(const stc_cache *cache, const char *commit, const char *file);

// A turn at making one blob. It saves a second download, but only where the disk honours locks.
typedef struct stc_blob_claim {
    stc_path blob;
    int lock;
} stc_blob_claim;

// Waits for whoever has the turn, for as long as their download moves.
STC_MUST_USE stc_status stc_cache_claim(const stc_cache *cache, const char *etag,
                                        const stc_hub_settings *settings, stc_hub_progress progress,
                                        stc_blob_claim *out_claim);
void stc_cache_release(const stc_blob_claim *claim);

STC_MUST_USE stc_status stc_cache_link(const stc_cache *cache, const stc_blob_claim *claim,
                                       const char *commit, const char *file);

#endif
