// Keeps two runs out of one folder. The lock is the system's, so it ends with its holder however
// that ends. Every rank holds it, since one that outlives its leader may still be writing.
#ifndef STC_CLI_RUN_LOCK_H
#define STC_CLI_RUN_LOCK_H

#include <stagecoach/status.h>

#include <stdbool.h>

// Zero is one that is not held.
typedef struct run_lock {
    bool held;
    int file;
} run_lock;

// For the leader. It waits a moment for a holder that is on its way out, and then refuses.
STC_MUST_USE stc_status run_lock_take(run_lock *lock, const char *folder);

// For the other ranks, once the leader has it. It refuses a folder that is not the leader's.
STC_MUST_USE stc_status run_lock_join(run_lock *lock, const char *folder);

void run_lock_release(run_lock *lock);

#endif
