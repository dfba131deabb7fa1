// The right to make one entry, so that of the processes that want it only one does the work.
//
// It is a lock on the entry's draft, which ends with its process. The owner also keeps writing its
// progress there, so that the others can show it, and can tell if the owner has been stopped. Two
// owners at once would only waste time, since every entry is checked before it is used.
#ifndef STC_IO_DATA_CACHE_CLAIM_H
#define STC_IO_DATA_CACHE_CLAIM_H

#include "io/data/cache/folder.h"

// What a draft starts with, until its header takes the place.
typedef struct stc_cache_heartbeat {
    int64_t count;
    int64_t done; // of the files' bytes
} stc_cache_heartbeat;

// Zero is none.
typedef struct stc_cache_claim {
    stc_path path;
    int descriptor;
    bool is_held;
    stc_cache_heartbeat heartbeat;
    double last_beat;
} stc_cache_claim;

// Waits while another process is at work on the entry. That may have made it, so look again. The
// claim is not held if the folder cannot be written, or if the other gave up and a third took over.
STC_MUST_USE stc_status stc_cache_claim_take(const stc_open_context *context,
                                             stc_cache_folder folder, stc_cache_key key,
                                             stc_cache_claim *out_claim);

// Call it several times a second.
void stc_cache_claim_beat(stc_cache_claim *claim, int64_t done);

// Each ends the claim, if it is held. The first gives the draft a name, and the second removes it.
void stc_cache_claim_publish(stc_cache_claim *claim, const char *path);
void stc_cache_claim_drop(stc_cache_claim *claim);

#endif
