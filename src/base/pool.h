// A pool of threads that share the tasks of one kernel. The thread that calls it is worker 0.
#ifndef STC_BASE_POOL_H
#define STC_BASE_POOL_H

#include <stagecoach/status.h>

#include <stdint.h>

typedef struct stc_pool stc_pool;

typedef struct stc_pool_options {
    int threads; // 1
    double spin; // seconds that an idle worker polls before it sleeps

    // Runs first on each new thread, to place it. May be NULL.
    void (*start)(void *context, int worker);
    void *context;
} stc_pool_options;

// `worker` is below the pool's thread count, and picks scratch memory. It must not affect results.
typedef void stc_task(void *context, int64_t task, int worker);

STC_MUST_USE stc_status stc_pool_create(const stc_pool_options *options, stc_pool **out_pool);
void stc_pool_destroy(stc_pool *pool);
int stc_pool_threads(const stc_pool *pool);

// Runs tasks 0 to count - 1, in any order, and returns when all are done. It allocates nothing.
// One thread at a time may call it, and never from inside a task.
void stc_pool_run(stc_pool *pool, int64_t count, stc_task *task, void *context);

#endif
