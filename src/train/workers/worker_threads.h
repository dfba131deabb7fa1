// A crew is this process's ranks, as threads: all of a run's, or its one rank of a world. Each is
// bound to its share of the processors, and has a device and an executor. The caller's thread gives
// orders and keeps watch.
#ifndef STC_TRAIN_WORKERS_WORKER_THREADS_H
#define STC_TRAIN_WORKERS_WORKER_THREADS_H

#include "base/machine/topology.h"
#include "pipe/executor/executor.h"

typedef struct stc_workers stc_workers;

typedef struct stc_workers_options {
    const stc_backend *backend;
    int gpu; // for an accelerator
    stc_topology *topology;
    stc_group *world; // or NULL
    int ranks;        // of the whole run
    int threads;      // for each rank
    bool steals_work; // a rank that waits takes a share of another's kernels; never in a world
    double timeout;
} stc_workers_options;

// Work for every rank. Work that may take long counts up its executor's `progress` as it goes.
typedef stc_status stc_worker_task(stc_executor *executor, void *context);

// The caller dismisses the crew even if this fails, unless `*out_crew` is still NULL.
STC_MUST_USE stc_status stc_workers_start(const stc_workers_options *options,
                                          stc_workers **out_crew);

// Has every rank do the work, and waits until all have. The first failure stops them all, and is
// the result of this call and of every later one. A rank that makes no progress until the timeout
// is abandoned, so `context` must last until the crew's clean-up.
STC_MUST_USE stc_status stc_workers_run(stc_workers *workers, stc_worker_task *work, void *context);

// stc_workers_run for an invocation, which lets it say where an abandoned rank is.
STC_MUST_USE stc_status stc_workers_invoke(stc_workers *workers, const stc_invocation *invocation);

// A copy of the failure that has stopped the crew, or success. Having no crew is a failure.
STC_MUST_USE stc_status stc_workers_status(const stc_workers *workers);

// To read, between orders. NULL for a rank of another process.
const stc_executor *stc_workers_executor(const stc_workers *workers, int rank);

// These bring to this process what ranks of other processes know, and with none do nothing.
// `all` has `bytes` for each rank, and those of this process's ranks are in place.
STC_MUST_USE stc_status stc_workers_gather(stc_workers *workers, const char *what, void *all,
                                           int64_t bytes);
STC_MUST_USE stc_status stc_workers_broadcast(stc_workers *workers, const char *what, int root,
                                              void *data, int64_t bytes);

// Ends the threads, frees the crew, and calls `clean_up` if there is one. If a rank has been
// abandoned, this returns at once, and all that happens on that rank's thread if it ever comes
// back.
void stc_workers_destroy(stc_workers *workers, void (*clean_up)(void *context), void *context);

#endif
