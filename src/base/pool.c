#include "base/pool.h"

#include "base/bell.h"
#include "base/memory.h"
#include "base/status.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

typedef struct helper {
    stc_pool *pool;
    pthread_t thread;
    int worker;
} helper;

struct stc_pool {
    stc_pool_options options;

    // The job, which is written only while no task is left or running.
    stc_task *task;
    void *context;
    int64_t count;

    // A job is over when its tasks are, so it never waits for a helper that has yet to wake.
    _Atomic int64_t unclaimed;
    _Atomic int64_t unfinished;
    atomic_bool closing;
    stc_bell posted;
    stc_bell finished;

    int helper_count;
    helper helpers[];
};

static void drain(stc_pool *pool, int worker) {
    int64_t left = atomic_load(&pool->unclaimed);
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1))
            continue;
        pool->task(pool->context, pool->count - left, worker);
        if (atomic_fetch_sub(&pool->unfinished, 1) == 1)
            stc_bell_ring(&pool->finished);
        left = atomic_load(&pool->unclaimed);
    }
}

static void *help(void *argument) {
    const helper *self = argument;
    stc_pool *pool = self->pool;
    if (pool->options.start)
        pool->options.start(pool->options.context, self->worker);
    for (;;) {
        uint32_t seen = stc_bell_peek(&pool->posted);
        if (atomic_load(&pool->closing))
            return NULL;
        drain(pool, self->worker);
        stc_bell_wait(&pool->posted, seen, pool->options.spin, INFINITY);
    }
}

stc_status stc_pool_create(const stc_pool_options *options, stc_pool **out_pool) {
    int helpers = options->threads > 1 ? options->threads - 1 : 0;
    stc_pool *pool = stc_allocate(1, sizeof *pool + (size_t)helpers * sizeof(helper));
    if (!pool)
        return stc_out_of_memory();
    pool->options = *options;
    for (; pool->helper_count < helpers; pool->helper_count++) {
        helper *next = &pool->helpers[pool->helper_count];
        *next = (helper){.pool = pool, .worker = pool->helper_count + 1};
        int error = pthread_create(&next->thread, NULL, help, next);
        if (error) {
            stc_pool_destroy(pool);
            return stc_fail(STC_FAILED, "cannot start %d threads (%s); use fewer", helpers + 1,
                            strerror(error));
        }
    }
    *out_pool = pool;
    return STC_OK;
}

void stc_pool_destroy(stc_pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->closing, true);
    stc_bell_ring(&pool->posted);
    for (int i = 0; i < pool->helper_count; i++)
        pthread_join(pool->helpers[i].thread, NULL);
    stc_free(pool);
}

int stc_pool_threads(const stc_pool *pool) {
    return pool->helper_count + 1;
}

void stc_pool_run(stc_pool *pool, int64_t count, stc_task *task, void *context) {
    if (pool->helper_count == 0 || count <= 1) {
        for (int64_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->count = count;
    atomic_store(&pool->unfinished, count);
    atomic_store(&pool->unclaimed, count);
    stc_bell_ring(&pool->posted);
    drain(pool, 0);

    // Tasks are our own kernels, which always end, so this wait needs no deadline of its own.
    uint32_t seen = stc_bell_peek(&pool->finished);
    for (; atomic_load(&pool->unfinished) > 0; seen = stc_bell_peek(&pool->finished))
        stc_bell_wait(&pool->finished, seen, pool->options.spin, INFINITY);
}
