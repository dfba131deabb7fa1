// The inside of a crew, which crew.c runs and watch.c watches.
#ifndef STC_TRAIN_WORKERS_WORKER_H
#define STC_TRAIN_WORKERS_WORKER_H

#include "base/threads/event_count.h"
#include "train/workers/worker_threads.h"

#include <pthread.h>

typedef struct stc_worker {
    stc_workers *workers;
    pthread_t thread;
    stc_executor executor;
    _Atomic uint64_t orders_done;
    _Atomic double last_wait_for_gpu;
} stc_worker;

struct stc_workers {
    stc_workers_options options;
    double spin;
    stc_thread_hub *hub;  // without a world
    stc_group *gpu_world; // the world over NCCL, if it computes on GPUs
    int first_rank;
    int first_thread;   // among those that share this process's processors
    stc_status failure; // the first cause, and what the watch has added to it

    stc_worker_task *work;
    void *context;
    const stc_invocation *invocation;
    _Atomic uint64_t orders;
    atomic_bool dismissed;
    stc_event_count ordered;
    stc_event_count finished;

    atomic_int users; // the threads and the caller; the last to leave frees the crew
    void (*clean_up)(void *context);
    void *clean_up_context;

    int started;
    stc_worker members[];
};

// Waits until the ranks have carried out the last order, and gives the first failure of any. Once
// none has made progress for the timeout, it stops those that can still hear, and abandons the
// rest.
STC_MUST_USE stc_status stc_watchdog_wait(stc_workers *workers);

// A device's `watch`, with its member as the context.
STC_MUST_USE stc_status stc_watchdog_check_device(void *member, double waited_seconds);

#endif
