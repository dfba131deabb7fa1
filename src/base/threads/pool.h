// A pool of threads that share the tasks of one kernel. The thread that calls it is worker 0.
#ifndef STC_BASE_THREADS_POOL_H
#define STC_BASE_THREADS_POOL_H

#include <stagecoach/status.h>

#include "base/threads/event_count.h"

typedef struct stc_pool stc_pool;

// A thread with work of its own, which steals tasks from other threads' pools while it has to wait.
// It calls stc_thief_steal whenever `wakeup` is notified. Zero is a thief that is not waiting.
typedef struct stc_thief {
    atomic_bool waiting;        // the thief's to write, unless no pool is running
    _Atomic(stc_pool *) victim; // the pool that it may steal from, during one stc_pool_run
    stc_event_count *wakeup;
    char gap[64]; // so that no two share a cache line
} stc_thief;

typedef struct stc_pool_options {
    int threads; // 1
    double spin; // seconds that an idle worker polls before it sleeps

    // Runs first on each new thread, to place it. May be NULL.
    void (*start)(void *context, int worker);
    void *context;

    // Those who may steal its tasks, one at a time, as worker `threads`. They must all have stopped
    // before the pool is destroyed.
    stc_thief *thieves;
    int thief_count;
} stc_pool_options;

// `worker` picks scratch memory. It must not affect results.
typedef void stc_pool_task(void *context, int64_t task, int worker);

STC_MUST_USE stc_status stc_pool_create(const stc_pool_options *options, stc_pool **out_pool);
void stc_pool_destroy(stc_pool *pool);

// How many would share tasks now: its threads, and a thief if one is waiting.
int stc_pool_workers(const stc_pool *pool);

// Whether a thief may turn up. It can join or leave only between tasks, so they should be short.
bool stc_pool_admits_thief(const stc_pool *pool);

// Runs tasks 0 to count - 1, in any order, and returns when all are done. It allocates nothing.
// One thread at a time may call it, and never from inside a task. A caller that is alone looks for
// a thief again after each task.
void stc_pool_run(stc_pool *pool, int64_t count, stc_pool_task *task, void *context);

// Who would share tasks now. Looking for a thief reads other ranks' cache lines, so a caller that
// cuts its work by their count looks once, and runs it on what it found.
typedef struct stc_workers {
    int count;
    stc_thief *thief; // or NULL; it is left out if another pool has taken it since
} stc_workers;

stc_workers stc_pool_find_workers(const stc_pool *pool);
void stc_pool_run_on(stc_pool *pool, stc_workers workers, int64_t count, stc_pool_task *task,
                     void *context);

// Runs one task of the thief's victim, and gives whether there was one.
bool stc_thief_steal(stc_thief *thief);

#endif
