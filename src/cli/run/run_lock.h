// Keeps two runs out of one folder, and one run in its own. The lock is the system's, so it ends
// with its holder however that ends. Every rank holds it, since one that outlives its leader may
// still be writing.
#ifndef STC_CLI_RUN_RUN_LOCK_H
#define STC_CLI_RUN_RUN_LOCK_H

#include "cli/options/choices.h"

#include <stagecoach/file.h>

// Zero is one that is not held.
typedef struct run_lock {
    bool held;
    int folder, file;
    short_text signature; // that the leader wrote into the file

    // Leads to the locked folder through its descriptor. So it follows the folder when that is
    // moved, and never leads to another that takes its name.
    stc_path path;
} run_lock;

// For the leader. It waits a moment for a holder that is on its way out, and then refuses.
STC_MUST_USE stc_status run_lock_take(run_lock *lock, const char *folder);

// For the other ranks, once the leader has it. It refuses a folder that is not the leader's.
STC_MUST_USE stc_status run_lock_join(run_lock *lock, const char *folder);

// For the leader. Fails if the folder has been removed, or if another run has got in, as one on
// another machine can where locks hold only on their own.
STC_MUST_USE stc_status run_lock_confirm(const run_lock *lock);

// Takes a status, and puts `name` wherever its message has the `path` of some rank's lock.
STC_MUST_USE stc_status run_lock_name_paths(stc_status status, const char *name);

void run_lock_release(run_lock *lock);

#endif
