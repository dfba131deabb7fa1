// Tells how far a long pass has come. The ranks only count, and the watchdog reads their counts
// when it wakes anyway, so a short pass costs nothing and nothing more is queued on a device.
#ifndef STC_TRAIN_WORKERS_PROGRESS_METER_H
#define STC_TRAIN_WORKERS_PROGRESS_METER_H

#include "train/loop_calls.h"
#include "train/workers/worker_threads.h"

typedef struct stc_progress_meter stc_progress_meter;

// stc_worker_threads_invoke, for a pass over `range` of a batch's `micro_batches`. The listener
// also hears of its end, unless that is the end of a step.
STC_MUST_USE stc_status stc_invoke_with_progress(stc_worker_threads *workers,
                                                 const stc_invocation *pass,
                                                 stc_progress_listener listener,
                                                 stc_micro_batch_range range,
                                                 int64_t micro_batches);

// For the watchdog. It does nothing unless such a pass is under way.
void stc_progress_meter_report(const stc_worker_threads *workers);

#endif
