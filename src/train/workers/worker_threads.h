// This process's ranks, as worker threads: all of a run's, or its one rank of a world. Each is
// bound to its share of the processors, and has a device and an executor. The caller's thread hands
// out tasks, and is their watchdog.
#ifndef STC_TRAIN_WORKERS_WORKER_THREADS_H
#define STC_TRAIN_WORKERS_WORKER_THREADS_H

#include "base/machine/topology.h"
#include "pipe/executor/executor.h"

typedef struct stc_worker_threads stc_worker_threads;

typedef struct stc_worker_threads_options {
    const stc_backend *backend;
    int gpu; // for an accelerator
    stc_topology *topology;
    stc_group *world; // or NULL
    int ranks;        // of the whole run
    int threads;      // for each rank
    bool steals_work; // a rank that waits takes a share of another's kernels; never in a world
    double timeout;
} stc_worker_threads_options;

// The caller destroys the workers even if this fails, unless `*out_workers` is still NULL.
STC_MUST_USE stc_status stc_worker_threads_start(const stc_worker_threads_options *options,
                                                 stc_worker_threads **out_workers);

// Ends the threads, frees them, and calls `clean_up` if there is one. If a rank has been abandoned,
// this returns at once, and all that happens on that rank's thread if it ever comes back.
void stc_worker_threads_destroy(stc_worker_threads *workers, void (*clean_up)(void *context),
                                void *context);

// A copy of the failure that has stopped the workers, or success. NULL is a failure.
STC_MUST_USE stc_status stc_worker_threads_status(const stc_worker_threads *workers);

stc_group *stc_worker_threads_world(const stc_worker_threads *workers); // or NULL
int stc_worker_threads_first_rank(const stc_worker_threads *workers);

// To read, between tasks. NULL for a rank of another process.
const stc_executor *stc_worker_threads_executor(const stc_worker_threads *workers, int rank);

// ---- Tasks ----

// One that may take long counts up its executor's `progress` as it goes.
typedef stc_status stc_worker_task(stc_executor *executor, void *context);

// Has every rank run the task, and waits until all have. The first failure stops them all, and is
// the result of this call and of every later one. A rank that makes no progress until the timeout
// is abandoned, so `context` must last until the workers' clean-up.
STC_MUST_USE stc_status stc_worker_threads_run(stc_worker_threads *workers, stc_worker_task *task,
                                               void *context);

// The task of running a chain of invocations, of which the workers keep a copy.
STC_MUST_USE stc_status stc_worker_threads_invoke(stc_worker_threads *workers,
                                                  const stc_invocation *chain);

// The tasks of copying between the host and one rank's memory, which do nothing for a rank of
// another process. Writing outdates the weights that all ranks have gathered or prepacked.
STC_MUST_USE stc_status stc_worker_threads_read(stc_worker_threads *workers, int rank,
                                                stc_buffer_slice slice, void *out_data);
STC_MUST_USE stc_status stc_worker_threads_write(stc_worker_threads *workers, int rank,
                                                 stc_buffer_slice slice, const void *data);

// ---- Between tasks ----

// These bring to this process what ranks of other processes know, and with none do nothing.
// `all` has `bytes` for each rank, and those of this process's ranks are in place.
STC_MUST_USE stc_status stc_worker_threads_gather(stc_worker_threads *workers, const char *what,
                                                  void *all, int64_t bytes);
STC_MUST_USE stc_status stc_worker_threads_broadcast(stc_worker_threads *workers, const char *what,
                                                     int root, void *data, int64_t bytes);

// As in collectives/host_collectives.h.
STC_MUST_USE stc_status stc_worker_threads_gather_pieces(stc_worker_threads *workers,
                                                         const char *what, void *all,
                                                         const int64_t *offsets, bool *any);
STC_MUST_USE stc_status stc_worker_threads_send_to_rank_0(stc_worker_threads *workers,
                                                          const char *what, int origin, void *data,
                                                          int64_t bytes);

#endif
