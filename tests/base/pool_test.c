#include "support/expect.h"

#include "base/event_count.h"
#include "base/pool.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

static void count_task(void *context, int64_t task, int worker) {
    (void)worker;
    ((int *)context)[task]++;
}

Test(pool, every_task_of_every_job_runs_once) {
    for (int threads = 1; threads <= 5; threads += 2) {
        stc_pool *pool = NULL;
        EXPECT_OK(stc_pool_create(&(stc_pool_options){.threads = threads}, &pool));
        int counts[10] = {0};
        for (int job = 0; job < 1100; job++)
            stc_pool_run(pool, job % 11, count_task, counts);
        for (int task = 0; task < 10; task++)
            cr_assert_eq(counts[task], 100 * (10 - task));
        stc_pool_destroy(pool);
    }
}

typedef struct meeting {
    stc_event_count bell;
    atomic_int present; // a bit for each worker
} meeting;

// It ends only once three different workers are inside it.
static void meet(void *context, int64_t task, int worker) {
    (void)task;
    meeting *m = context;
    atomic_fetch_or(&m->present, 1 << worker);
    stc_event_count_notify(&m->bell);
    for (uint32_t seen = stc_event_count_read(&m->bell); atomic_load(&m->present) != 7;
         seen = stc_event_count_read(&m->bell))
        stc_event_count_wait(&m->bell, seen, 0, INFINITY);
}

Test(pool, its_threads_work_at_the_same_time, .timeout = 60) {
    stc_pool *pool = NULL;
    EXPECT_OK(stc_pool_create(&(stc_pool_options){.threads = 3}, &pool));
    meeting m = {0};
    stc_pool_run(pool, 3, meet, &m);
    cr_assert_eq(atomic_load(&m.present), 7);
    stc_pool_destroy(pool);
}

enum { HOSTS = 2, GUESTS = 2 };

typedef struct party {
    stc_pool *pool;
    atomic_int inside[2]; // by worker
    atomic_int visits;
    atomic_bool crowded;
} party;

static void note_worker(void *context, int64_t task, int worker) {
    (void)task;
    party *p = context;
    if (atomic_fetch_add(&p->inside[worker], 1))
        atomic_store(&p->crowded, true);
    sched_yield();
    atomic_fetch_add(&p->visits, worker);
    atomic_fetch_sub(&p->inside[worker], 1);
}

static void *entertain(void *context) {
    party *p = context;
    while (atomic_load(&p->visits) < 500)
        stc_pool_run(p->pool, 3, note_worker, p);
    return NULL;
}

static atomic_bool over;

// It comes and goes, so that some invitations find it gone.
static void *visit(void *context) {
    stc_thief *guest = context;
    for (int turn = 0; !atomic_load(&over); turn++) {
        atomic_store(&guest->waiting, turn % 5 != 0);
        stc_thief_steal(guest);
        sched_yield();
    }
    return NULL;
}

Test(pool, guests_that_come_and_go_never_share_a_workers_scratch, .timeout = 60) {
    stc_event_count bell = {0};
    stc_thief thieves[GUESTS] = {{.bell = &bell}, {.bell = &bell}};
    party parties[HOSTS] = {{0}};
    pthread_t hosts[HOSTS], visitors[GUESTS];
    for (int i = 0; i < HOSTS; i++) {
        EXPECT_OK(stc_pool_create(&(stc_pool_options){.thieves = thieves, .thief_count = GUESTS},
                                  &parties[i].pool));
        cr_assert_eq(stc_pool_workers(parties[i].pool), 1, "no guest is waiting yet");
    }
    for (int i = 0; i < GUESTS; i++)
        cr_assert_eq(pthread_create(&visitors[i], NULL, visit, &thieves[i]), 0);
    for (int i = 0; i < HOSTS; i++)
        cr_assert_eq(pthread_create(&hosts[i], NULL, entertain, &parties[i]), 0);
    for (int i = 0; i < HOSTS; i++)
        pthread_join(hosts[i], NULL);
    atomic_store(&over, true);
    for (int i = 0; i < GUESTS; i++)
        pthread_join(visitors[i], NULL);
    for (int i = 0; i < HOSTS; i++) {
        cr_assert_not(atomic_load(&parties[i].crowded));
        stc_pool_destroy(parties[i].pool);
    }
}

Test(bell, a_wait_stops_polling_and_ends_at_its_deadline) {
    stc_event_count bell = {0};
    double deadline = stc_clock_seconds() + 0.3;
    clock_t before = clock();
    cr_assert_not(stc_event_count_wait(&bell, stc_event_count_read(&bell), 0.001, deadline));
    cr_assert_geq(stc_clock_seconds(), deadline);
    cr_assert_lt((double)(clock() - before) / CLOCKS_PER_SEC, 0.1, "it polled all the while");
}
