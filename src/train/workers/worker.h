// The inside of the worker threads, which the watchdog reads too.
#ifndef STC_TRAIN_WORKERS_WORKER_H
#define STC_TRAIN_WORKERS_WORKER_H

#include "base/threads/event_count.h"
#include "train/workers/progress_meter.h"
#include "train/workers/worker_threads.h"

#include <pthread.h>

typedef struct stc_worker {
    stc_worker_threads *workers;
    pthread_t thread;
    stc_executor executor;
    _Atomic uint64_t tasks_done;
    _Atomic double last_wait_for_gpu;
} stc_worker;

typedef struct stc_host_copy {
    int rank;
    stc_buffer_slice slice;
    void *host;
    bool writing;
} stc_host_copy;

struct stc_worker_threads {
    stc_worker_threads_options options;
    double spin;
    stc_thread_hub *hub;  // without a world
    stc_group *gpu_world; // the world over NCCL, if it computes on GPUs
    int first_rank;
    int first_thread;   // among those that share this process's processors
    stc_status failure; // the first cause, and what the watchdog has added to it

    stc_worker_task *task;
    void *context;
    _Atomic uint64_t tasks_given;
    atomic_int busy; // how many have yet to end the last of them
    atomic_bool stopping;
    stc_event_count task_given;
    stc_event_count task_done;
    stc_progress_meter *meter; // of the pass that is under way, or NULL

    // The contexts of the built-in tasks lie here, where they outlast a rank that is abandoned.
    stc_invocation chain[STC_LONGEST_CHAIN];
    stc_host_copy copy;

    atomic_int references; // of the threads and the caller; the last one frees all this
    void (*clean_up)(void *context);
    void *clean_up_context;

    int started;
    stc_worker members[];
};

#endif
