// The caller's thread is the watchdog while the ranks work. It catches a rank that is stuck even if
// nobody is waiting for it, and tells other processes that a rank is only busy, and where.
#ifndef STC_TRAIN_WORKERS_WATCHDOG_H
#define STC_TRAIN_WORKERS_WATCHDOG_H

#include "train/workers/worker.h"

// Waits until the ranks have done the last task, and gives the first failure of any. Once none has
// made progress for the timeout, it stops those that still respond, and abandons the rest.
STC_MUST_USE stc_status stc_watchdog_wait(stc_worker_threads *workers);

// What a device calls while it waits, with its stc_worker as the context.
STC_MUST_USE stc_status stc_watchdog_check_device(void *worker, double waited_seconds);

#endif
