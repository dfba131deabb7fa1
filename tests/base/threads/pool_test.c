#include "support/expect.h"

#include "base/threads/event_count.h"
#include "base/threads/pool.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

static void count_task(void *context, int64_t task, int worker) {
    (void)worker;
    ((int *)context)[task]++;
}

Test(pool, every_task_of_every_call_runs_once) {
    for (int threads = 1; threads <= 5; threads += 2) {
        stc_pool *pool = NULL;
        EXPECT_OK(stc_pool_create(&(stc_pool_options){.threads = threads}, &pool));
        int counts[10] = {0};
        for (int call = 0; call < 1100; call++)
            stc_pool_run(pool, call % 11, count_task, counts);
        for (int task = 0; task < 10; task++)
            cr_assert_eq(counts[task], 100 * (10 - task));
        stc_pool_destroy(pool);
    }
}

typedef struct meeting {
    stc_event_count wakeup;
    atomic_int present; // a bit for each worker
} meeting;

// It ends only once three different workers are inside it.
static void meet(void *context, int64_t task, int worker) {
    (void)task;
    meeting *m = context;
    atomic_fetch_or(&m->present, 1 << worker);
    stc_event_count_notify(&m->wakeup);
    for (uint32_t seen = stc_event_count_read(&m->wakeup); atomic_load(&m->present) != 7;
         seen = stc_event_count_read(&m->wakeup))
        stc_event_count_wait(&m->wakeup, seen, 0, INFINITY);
}

Test(pool, its_threads_work_at_the_same_time, .timeout = 60) {
    stc_pool *pool = NULL;
    EXPECT_OK(stc_pool_create(&(stc_pool_options){.threads = 3}, &pool));
    meeting m = {0};
    stc_pool_run(pool, 3, meet, &m);
    cr_assert_eq(atomic_load(&m.present), 7);
    stc_pool_destroy(pool);
}

enum { VICTIMS = 2, THIEVES = 2 };

typedef struct victim {
    stc_pool *pool;
    atomic_int inside[2]; // by worker
    atomic_int stolen;
    atomic_bool crowded;
} victim;

static void count_worker(void *context, int64_t task, int worker) {
    (void)task;
    victim *p = context;
    if (atomic_fetch_add(&p->inside[worker], 1))
        atomic_store(&p->crowded, true);
    sched_yield();
    atomic_fetch_add(&p->stolen, worker);
    atomic_fetch_sub(&p->inside[worker], 1);
}

static void *keep_running(void *context) {
    victim *p = context;
    while (atomic_load(&p->stolen) < 500)
        stc_pool_run(p->pool, 3, count_worker, p);
    return NULL;
}

static atomic_bool over;

// It comes and goes, so that it is sometimes gone by the time a pool has chosen it.
static void *keep_stealing(void *context) {
    stc_thief *thief = context;
    for (int turn = 0; !atomic_load(&over); turn++) {
        atomic_store(&thief->waiting, turn % 5 != 0);
        stc_thief_steal(thief);
        sched_yield();
    }
    return NULL;
}

Test(pool, thieves_that_come_and_go_never_share_a_workers_scratch, .timeout = 60) {
    stc_event_count wakeup = {0};
    stc_thief thieves[THIEVES] = {{.wakeup = &wakeup}, {.wakeup = &wakeup}};
    victim victims[VICTIMS] = {{0}};
    pthread_t victim_threads[VICTIMS], thief_threads[THIEVES];
    for (int i = 0; i < VICTIMS; i++) {
        EXPECT_OK(stc_pool_create(&(stc_pool_options){.thieves = thieves, .thief_count = THIEVES},
                                  &victims[i].pool));
        cr_assert_eq(stc_pool_workers(victims[i].pool), 1, "no thief is waiting yet");
    }
    for (int i = 0; i < THIEVES; i++)
        cr_assert_eq(pthread_create(&thief_threads[i], NULL, keep_stealing, &thieves[i]), 0);
    for (int i = 0; i < VICTIMS; i++)
        cr_assert_eq(pthread_create(&victim_threads[i], NULL, keep_running, &victims[i]), 0);
    for (int i = 0; i < VICTIMS; i++)
        pthread_join(victim_threads[i], NULL);
    atomic_store(&over, true);
    for (int i = 0; i < THIEVES; i++)
        pthread_join(thief_threads[i], NULL);
    for (int i = 0; i < VICTIMS; i++) {
        cr_assert_not(atomic_load(&victims[i].crowded));
        stc_pool_destroy(victims[i].pool);
    }
}

typedef struct late_thief {
    stc_thief thief;
    int runs[2][4]; // by worker and task
} late_thief;

// The thief starts to wait during the first task, and steals during the second.
static void run_beside_late_thief(void *context, int64_t task, int worker) {
    late_thief *late = context;
    late->runs[worker][task]++;
    if (task == 0)
        atomic_store(&late->thief.waiting, true);
    if (task == 1)
        cr_assert(stc_thief_steal(&late->thief));
}

Test(pool, a_thief_joins_a_call_that_began_without_it) {
    stc_event_count wakeup = {0};
    late_thief late = {.thief.wakeup = &wakeup};
    stc_pool *pool = NULL;
    EXPECT_OK(
        stc_pool_create(&(stc_pool_options){.thieves = &late.thief, .thief_count = 1}, &pool));
    stc_pool_run(pool, 4, run_beside_late_thief, &late);
    const int expected[2][4] = {{1, 1, 0, 1}, {0, 0, 1, 0}};
    cr_assert_arr_eq(late.runs, expected, sizeof expected);
    cr_assert_eq(stc_event_count_read(&wakeup), 1, "it must be woken");
    cr_assert_not(stc_thief_steal(&late.thief));
    stc_pool_destroy(pool);
}

Test(event_count, a_wait_stops_polling_and_ends_at_its_deadline) {
    stc_event_count wakeup = {0};
    double deadline = stc_clock_seconds() + 0.3;
    clock_t before = clock();
    cr_assert_not(stc_event_count_wait(&wakeup, stc_event_count_read(&wakeup), 0.001, deadline));
    cr_assert_geq(stc_clock_seconds(), deadline);
    cr_assert_lt((double)(clock() - before) / CLOCKS_PER_SEC, 0.1, "it polled all the while");
}
