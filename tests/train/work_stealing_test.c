// A rank that waits steals work from one that computes.
#include "support/cores.h"
#include "support/samples.h"

#include "base/integer.h"
#include "collectives/threads.h"
#include "device/cpu/cpu.h"
#include "train/trainer.h"
#include "train/workers/worker.h"

#include <sched.h>

static _Thread_local stc_pool_options own_pool;

static stc_status open_and_note_pool(const stc_device_options *options, stc_device **out_device) {
    own_pool = options->threads;
    return stc_cpu_backend.open(options, out_device);
}

// It ends only once both workers are inside it.
static void meet(void *present, int64_t task, int worker) {
    (void)task;
    atomic_fetch_or((atomic_int *)present, 1 << worker);
    while (atomic_load((atomic_int *)present) != 3)
        sched_yield();
}

static stc_status compute_on_rank_0(stc_executor *executor, void *pool) {
    if (executor->rank == 0) {
        STC_TRY(stc_pool_create(&own_pool, pool));
        while (stc_pool_workers(*(stc_pool **)pool) < 2)
            sched_yield();
        atomic_int present = 0;
        stc_pool_run(*(stc_pool **)pool, 2, meet, &present);
    }
    return stc_group_barrier(executor->world);
}

Test(work_stealing, a_rank_that_waits_for_another_takes_a_task_of_its_kernel, .timeout = 120) {
    stc_backend backend = stc_cpu_backend;
    backend.open = open_and_note_pool;
    stc_worker_threads_options options = {
        .backend = &backend, .ranks = 2, .threads = 1, .steals_work = true, .timeout = 30};
    EXPECT_OK(stc_topology_load_near(NULL, &options.topology));
    stc_worker_threads *workers = NULL;
    stc_pool *pool = NULL;
    EXPECT_OK(stc_worker_threads_start(&options, &workers));
    EXPECT_OK(stc_worker_threads_run(workers, compute_on_rank_0, &pool));
    cr_assert_eq(stc_pool_workers(pool), 1, "rank 1 still counts as waiting");
    stc_worker_threads_destroy(workers, NULL, NULL);
    stc_pool_destroy(pool);
    stc_topology_destroy(options.topology);
}

typedef struct last_rank {
    stc_worker_threads *workers;
    stc_pool *pool;
    atomic_int present;
} last_rank;

static void compute_once_rank_0_is_done(void *context, const stc_hook_event *event) {
    last_rank *last = context;
    if (event->rank == 0 || atomic_load(&last->present))
        return;
    while (atomic_load(&last->workers->members[0].tasks_done) !=
           atomic_load(&last->workers->tasks_given))
        sched_yield();
    stc_pool_run(last->pool, 2, meet, &last->present);
}

static stc_status expect_no_thief(stc_executor *executor, void *pool) {
    (void)executor;
    return stc_pool_workers(pool) == 1 ? STC_OK : stc_fail(STC_FAILED, "a thief is waiting");
}

Test(work_stealing, a_rank_that_has_ended_its_program_steals_until_the_next_task, .timeout = 120) {
    pretend_cores(2);
    last_rank last = {0};
    stc_trainer *trainer =
        net_trainer(transformer(STC_F32, 2), token_batch(1, 4, 1),
                    (stc_trainer_options){.ranks = 2,
                                          .threads = 1,
                                          .scheduler = stc_scheduler_find("gpipe"),
                                          .hook = {compute_once_rank_0_is_done, &last}});
    last.workers = trainer->workers;
    EXPECT_OK(stc_pool_create(
        &(stc_pool_options){.thieves = stc_thread_hub_thieves(last.workers->hub), .thief_count = 2},
        &last.pool));
    EXPECT_OK(stc_trainer_evaluate(trainer, token_batch(1, 4, 1), NULL));
    cr_assert_eq(atomic_load(&last.present), 3);
    EXPECT_OK(stc_worker_threads_run(last.workers, expect_no_thief, last.pool));
    stc_trainer_destroy(trainer);
    stc_pool_destroy(last.pool);
}

Test(work_stealing,
     it_is_on_and_a_thiefs_scratch_is_planned_only_with_a_core_for_each_single_thread) {
    pretend_cores(2);
    const struct {
        int ranks, threads, workers;
    } cases[] = {{2, 1, 2}, {1, 1, 1}, {3, 1, 1}, {2, 2, 2}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stc_trainer *trainer = net_trainer(
            transformer(STC_F32, 2), token_batch(4, 4, 1),
            (stc_trainer_options){.ranks = cases[i].ranks, .threads = cases[i].threads});
        cr_assert_eq(stc_steals_work(&trainer->cache.plan.layout), i == 0);
        cr_assert_eq(trainer->cache.plan.placement.options.workers, cases[i].workers);
        stc_trainer_destroy(trainer);
    }
}

Test(work_stealing, a_run_that_has_no_room_for_a_thief_does_without) {
    pretend_cores(2);
    const net *n = transformer(STC_F32, 2);
    stc_trainer_options options = {.ranks = 2, .threads = 1};
    stc_trainer *roomy = net_trainer(n, token_batch(4, 4, 1), options);
    options.scheduler = stc_trainer_layout(roomy).scheduler;
    options.layers_per_stage = stc_trainer_layout(roomy).layers_per_stage;
    options.stage_count = stc_trainer_layout(roomy).stages;
    options.memory_limit = stc_max(stc_trainer_memory(roomy, 0).planned_bytes,
                                   stc_trainer_memory(roomy, 1).planned_bytes) -
                           1;
    stc_trainer *tight = net_trainer(n, token_batch(4, 4, 1), options);
    cr_assert(stc_steals_work(&roomy->cache.plan.layout) &&
              !stc_steals_work(&tight->cache.plan.layout));
    cr_assert_eq(stc_trainer_memory(tight, 0).pack_bytes, stc_trainer_memory(roomy, 0).pack_bytes);
    stc_trainer_destroy(tight);
    stc_trainer_destroy(roomy);
}
