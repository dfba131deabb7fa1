// Keeps two runs out of one folder, and one run in its own. The lock is the system's, so it ends
// with its holder however that ends. Every rank holds it, since one that outlives rank 0 may
// still be writing.
#ifndef STC_RUN_FOLDER_LOCK_H
#define STC_RUN_FOLDER_LOCK_H

#include "run/options.h"

// Zero is one that is not held.
typedef struct stc_run_lock {
    bool held;
    int folder, file;
    stc_short_text signature; // that rank 0 wrote into the file

    // Leads to the locked folder through its descriptor. So it follows the folder when that is
    // moved, and never leads to another that takes its name.
    stc_path path;
} stc_run_lock;

// For rank 0. It waits a moment for a holder that is on its way out, and then refuses.
STC_MUST_USE stc_status stc_run_lock_take(stc_run_lock *lock, const char *folder,
                                          const stc_run_options *options);

// For the other ranks, once rank 0 has it. It refuses a folder that is not that of rank 0.
STC_MUST_USE stc_status stc_run_lock_join(stc_run_lock *lock, const char *folder,
                                          const stc_run_options *options);

// For rank 0. Fails if the folder has been removed, or if another run has got in, as one on
// another machine can where locks hold only on their own.
STC_MUST_USE stc_status stc_run_lock_confirm(const stc_run_lock *lock);

// Takes a status, and puts `name` wherever its message has the `path` of some rank's lock.
STC_MUST_USE stc_status stc_run_lock_name_paths(stc_status status, const char *name);

void stc_run_lock_release(stc_run_lock *lock);

#endif
