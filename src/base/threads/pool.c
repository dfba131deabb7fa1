#include "base/threads/pool.h"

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

    // The current call's, which are written only while no task is left or running.
    stc_pool_task *task;
    void *context;
    int64_t count;

    // A call is over when its tasks are, so it never waits for a helper that has yet to wake.
    _Atomic int64_t unclaimed;
    _Atomic int64_t unfinished;
    atomic_bool closing;
    atomic_bool has_thief; // one from an earlier call may come late
    stc_event_count started;
    stc_event_count finished;

    int helper_count;
    helper helpers[];
};

static bool take_task(stc_pool *pool, int worker) {
    int64_t left = atomic_load(&pool->unclaimed);
    while (left > 0 && !atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1)) {
    }
    if (left <= 0)
        return false;
    pool->task(pool->context, pool->count - left, worker);
    if (atomic_fetch_sub(&pool->unfinished, 1) == 1)
        stc_event_count_notify(&pool->finished);
    return true;
}

static void take_all_tasks(stc_pool *pool, int worker) {
    while (take_task(pool, worker)) {
    }
}

static void *run_helper(void *argument) {
    const helper *self = argument;
    stc_pool *pool = self->pool;
    if (pool->options.start)
        pool->options.start(pool->options.context, self->worker);
    for (;;) {
        uint32_t seen = stc_event_count_read(&pool->started);
        if (atomic_load(&pool->closing))
            return NULL;
        take_all_tasks(pool, self->worker);
        stc_event_count_wait(&pool->started, seen, pool->options.spin, INFINITY);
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
        int error = pthread_create(&next->thread, NULL, run_helper, next);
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
    stc_event_count_notify(&pool->started);
    for (int i = 0; i < pool->helper_count; i++)
        pthread_join(pool->helpers[i].thread, NULL);
    stc_free(pool);
}

static stc_thief *find_thief(const stc_pool *pool) {
    for (int i = 0; i < pool->options.thief_count; i++) {
        stc_thief *thief = &pool->options.thieves[i];
        if (atomic_load(&thief->waiting) && !atomic_load(&thief->victim))
            return thief;
    }
    return NULL;
}

static stc_thief *assign_thief(stc_pool *pool, stc_thief *thief) {
    stc_pool *nobody = NULL;
    return thief && atomic_compare_exchange_strong(&thief->victim, &nobody, pool) ? thief : NULL;
}

bool stc_thief_steal(stc_thief *thief) {
    stc_pool *pool = atomic_load(&thief->victim);
    if (!pool || atomic_exchange(&pool->has_thief, true))
        return false;
    bool stole = take_task(pool, pool->helper_count + 1);
    atomic_store(&pool->has_thief, false);
    return stole;
}

stc_workers stc_pool_find_workers(const stc_pool *pool) {
    stc_thief *thief = find_thief(pool);
    return (stc_workers){pool->helper_count + 1 + (thief != NULL), thief};
}

bool stc_pool_admits_thief(const stc_pool *pool) {
    return pool->options.thief_count > 0;
}

int stc_pool_workers(const stc_pool *pool) {
    return stc_pool_find_workers(pool).count;
}

void stc_pool_run(stc_pool *pool, int64_t count, stc_pool_task *task, void *context) {
    stc_pool_run_on(pool, stc_pool_find_workers(pool), count, task, context);
}

void stc_pool_run_on(stc_pool *pool, stc_workers workers, int64_t count, stc_pool_task *task,
                     void *context) {
    stc_thief *thief = count > 1 ? assign_thief(pool, workers.thief) : NULL;
    int64_t left = count;
    while (left > 0 && !thief && (count == 1 || pool->helper_count == 0)) {
        task(context, count - left, 0);
        if (--left > 1)
            thief = assign_thief(pool, find_thief(pool));
    }
    if (left <= 0)
        return;
    pool->task = task;
    pool->context = context;
    pool->count = count;
    atomic_store(&pool->unfinished, left);
    atomic_store(&pool->unclaimed, left);
    stc_event_count_notify(&pool->started);
    if (thief)
        stc_event_count_notify(thief->wakeup);
    take_all_tasks(pool, 0);

    // Tasks are our own kernels, which always end, so this wait needs no deadline of its own.
    uint32_t seen = stc_event_count_read(&pool->finished);
    for (; atomic_load(&pool->unfinished) > 0; seen = stc_event_count_read(&pool->finished))
        stc_event_count_wait(&pool->finished, seen, pool->options.spin, INFINITY);
    if (thief)
        atomic_store(&thief->victim, NULL);
}
