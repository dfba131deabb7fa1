#include "train/workers/watchdog.h"

#include "base/memory.h"
#include "collectives/host_collectives.h"
#include "collectives/threads.h"

#include <math.h>
#include <string.h>

// Waking a thread costs tens of microseconds, so a thread with a core to itself polls for a little
// longer than that first. Threads that share cores never poll.
static const double spin_seconds = 200e-6;

static void release_reference(stc_worker_threads *workers) {
    if (atomic_fetch_sub(&workers->references, 1) > 1)
        return;
    for (int rank = 0; rank < workers->started; rank++) {
        stc_executor *executor = &workers->members[rank].executor;
        if (executor->device) {
            stc_executor_release(executor);
            executor->device->backend->close(executor->device);
        }
        if (workers->hub)
            stc_group_destroy(executor->world);
    }
    stc_thread_hub_destroy(workers->hub);
    stc_status_free(workers->failure);
    if (workers->clean_up)
        workers->clean_up(workers->clean_up_context);
    stc_free(workers);
}

static void bind_thread(void *context, int index) {
    const stc_worker *self = context;
    const stc_worker_threads *workers = self->workers;
    int thread =
        workers->first_thread + (int)(self - workers->members) * workers->options.threads + index;
    stc_topology_bind(workers->options.topology,
                      workers->options.backend->accelerator ? 0 : thread);
}

static stc_status open_device(stc_executor *executor, void *context) {
    stc_worker_threads *workers = context;
    stc_worker *self = &workers->members[executor->rank - workers->first_rank];
    stc_pool_options threads = {.threads = workers->options.threads,
                                .spin = workers->spin,
                                .start = bind_thread,
                                .context = self};
    if (workers->options.steals_work) {
        threads.thieves = stc_thread_hub_thieves(workers->hub);
        threads.thief_count = workers->options.ranks;
    }
    stc_status status = workers->options.backend->open(
        &(stc_device_options){threads, workers->options.gpu}, &executor->device);
    bind_thread(self, 0);
    if (!status) {
        executor->device->watchdog = stc_watchdog_check_device;
        executor->device->watchdog_context = self;
    }
    return status;
}

static stc_status run_invocation(stc_executor *executor, void *invocation) {
    return stc_executor_run(executor, invocation);
}

// NULL unless the ranks steal work.
static stc_thief *thief_of(const stc_worker *worker) {
    const stc_worker_threads *workers = worker->workers;
    return workers->options.steals_work
               ? &stc_thread_hub_thieves(workers->hub)[worker - workers->members]
               : NULL;
}

// An idle thief must hear of tasks to steal as well as of its own next one.
static stc_event_count *wakeup_of(const stc_worker *worker) {
    return thief_of(worker) ? thief_of(worker)->wakeup : &worker->workers->task_given;
}

static void wake_workers(stc_worker_threads *workers) {
    int wakeups = workers->options.steals_work ? workers->started : workers->started > 0;
    for (int rank = 0; rank < wakeups; rank++)
        stc_event_count_notify(wakeup_of(&workers->members[rank]));
}

// A rank that ends a program early steals work from the others until they end it too.
static void idle(stc_worker *self, uint32_t seen) {
    stc_worker_threads *workers = self->workers;
    stc_thief *thief = thief_of(self);
    bool stealing = thief && atomic_load(&thief->waiting) && atomic_load(&workers->busy) > 0;
    if (!stealing || !stc_thief_steal(thief))
        stc_event_count_wait(wakeup_of(self), seen, stealing ? workers->spin : 0, INFINITY);
}

static void *worker_main(void *argument) {
    stc_worker *self = argument;
    stc_worker_threads *workers = self->workers;
    stc_executor *executor = &self->executor;
    for (uint64_t done = 0;;) {
        uint32_t seen = stc_event_count_read(wakeup_of(self));
        if (atomic_load(&workers->stopping))
            break;
        if (atomic_load(&workers->tasks_given) == done) {
            idle(self, seen);
            continue;
        }
        stc_status status = workers->task(executor, workers->context);
        if (atomic_load(&executor->abandoned))
            stc_status_free(status);
        else
            stc_group_fail(executor->world, status);
        if (thief_of(self) && workers->task == run_invocation) // others have no scratch for a thief
            atomic_store(&thief_of(self)->waiting, true);
        atomic_fetch_sub(&workers->busy, 1);
        atomic_store(&self->tasks_done, ++done);
        stc_event_count_notify(&workers->task_done);
    }
    release_reference(workers);
    return NULL;
}

stc_status stc_worker_threads_run(stc_worker_threads *workers, stc_worker_task *task,
                                  void *context) {
    STC_TRY(stc_worker_threads_status(workers));
    workers->task = task;
    workers->context = context;
    for (int rank = 0; workers->options.steals_work && rank < workers->started; rank++)
        atomic_store(&thief_of(&workers->members[rank])->waiting, false);
    atomic_store(&workers->busy, workers->started);
    atomic_fetch_add(&workers->tasks_given, 1);
    wake_workers(workers);
    workers->failure = stc_watchdog_wait(workers);
    return stc_worker_threads_status(workers);
}

stc_status stc_worker_threads_invoke(stc_worker_threads *workers, const stc_invocation *chain) {
    STC_TRY(stc_worker_threads_status(
        workers)); // an abandoned rank may still be reading the last chain
    for (int i = 0; chain; chain = chain->next, i++) {
        workers->chain[i] = *chain;
        workers->chain[i].next = chain->next ? &workers->chain[i + 1] : NULL;
    }
    return stc_worker_threads_run(workers, run_invocation, workers->chain);
}

static stc_status copy_on_rank(stc_executor *executor, void *context) {
    const stc_host_copy *copy = context;
    stc_device *device = executor->device;
    executor->weights_current &= !copy->writing;
    if (executor->rank != copy->rank || !copy->slice.bytes)
        return STC_OK;
    char *address = stc_executor_address(executor, &copy->slice);
    device->backend->copy(device, copy->writing ? address : copy->host,
                          copy->writing ? copy->host : address, copy->slice.bytes);
    return device->backend->synchronize(device);
}

static stc_status run_copy(stc_worker_threads *workers, stc_host_copy copy) {
    STC_TRY(stc_worker_threads_status(workers));
    if (!stc_worker_threads_executor(workers, copy.rank))
        return STC_OK;
    workers->copy = copy;
    return stc_worker_threads_run(workers, copy_on_rank, &workers->copy);
}

stc_status stc_worker_threads_read(stc_worker_threads *workers, int rank, stc_buffer_slice slice,
                                   void *out_data) {
    return run_copy(workers, (stc_host_copy){rank, slice, out_data, false});
}

stc_status stc_worker_threads_write(stc_worker_threads *workers, int rank, stc_buffer_slice slice,
                                    const void *data) {
    return run_copy(workers, (stc_host_copy){rank, slice, (void *)data, true});
}

stc_status stc_worker_threads_status(const stc_worker_threads *workers) {
    STC_REQUIRE(workers,
                "this trainer was only planned; make one that runs with stc_trainer_create");
    return stc_status_copy(workers->failure);
}

stc_group *stc_worker_threads_world(const stc_worker_threads *workers) {
    return workers->options.world;
}

int stc_worker_threads_first_rank(const stc_worker_threads *workers) {
    return workers->first_rank;
}

const stc_executor *stc_worker_threads_executor(const stc_worker_threads *workers, int rank) {
    int index = workers ? rank - workers->first_rank : -1;
    return index >= 0 && index < workers->started ? &workers->members[index].executor : NULL;
}

// The rank's thread is idle between tasks, so the caller's can use its world. It is NULL where
// there is nothing to do.
static stc_group *idle_world(const stc_worker_threads *workers) {
    return workers->hub || workers->failure ? NULL : workers->members[0].executor.world;
}

stc_status stc_worker_threads_gather(stc_worker_threads *workers, const char *what, void *all,
                                     int64_t bytes) {
    if (idle_world(workers))
        workers->failure = stc_group_gather_bytes(idle_world(workers), what, all, bytes);
    return stc_worker_threads_status(workers);
}

stc_status stc_worker_threads_gather_pieces(stc_worker_threads *workers, const char *what,
                                            void *all, const int64_t *offsets, bool *any) {
    if (idle_world(workers))
        workers->failure = stc_group_gather_pieces(idle_world(workers), what, all, offsets, any);
    return stc_worker_threads_status(workers);
}

stc_status stc_worker_threads_broadcast(stc_worker_threads *workers, const char *what, int root,
                                        void *data, int64_t bytes) {
    if (idle_world(workers))
        workers->failure =
            stc_group_broadcast_bytes(workers->options.world, what, root, data, bytes);
    return stc_worker_threads_status(workers);
}

stc_status stc_worker_threads_send_to_rank_0(stc_worker_threads *workers, const char *what,
                                             int origin, void *data, int64_t bytes) {
    if (idle_world(workers))
        workers->failure = stc_group_send_to_rank_0(idle_world(workers), what, origin, data, bytes);
    return stc_worker_threads_status(workers);
}

static stc_status share_processors(stc_worker_threads *workers) {
    const stc_worker_threads_options *options = &workers->options;
    const stc_group *world = options->world;
    if (options->backend->accelerator) // its ranks only queue work, so any near core will do
        return stc_topology_share(options->topology, 1);
    if (world && !world->neighbours)
        return STC_OK; // who else is here is not known, so nobody is bound and nobody polls
    int threads = (world ? world->neighbours : options->ranks) * options->threads;
    workers->first_thread = world ? world->neighbour_index * options->threads : 0;
    workers->spin = threads <= stc_topology_machine(options->topology).cores ? spin_seconds : 0;
    return stc_topology_share(options->topology, threads);
}

static stc_status start_worker(stc_worker_threads *workers, stc_worker *worker) {
    worker->workers = workers;
    worker->executor.world = workers->gpu_world ? workers->gpu_world : workers->options.world;
    worker->executor.rank = workers->first_rank + workers->started;
    if (workers->hub) {
        STC_TRY(stc_group_create(stc_thread_hub_end(workers->hub, workers->started), 0,
                                 &worker->executor.world));
        worker->executor.world->timeout =
            INFINITY; // the watchdog can tell a silent peer from a busy one
    }
    int error = pthread_create(&worker->thread, NULL, worker_main, worker);
    if (!error) {
        atomic_fetch_add(&workers->references, 1);
        return STC_OK;
    }
    if (workers->hub)
        stc_group_destroy(worker->executor.world);
    return stc_fail(STC_FAILED, "cannot start a thread for rank %d (%s); use fewer ranks",
                    workers->first_rank + workers->started, strerror(error));
}

stc_status stc_worker_threads_start(const stc_worker_threads_options *options,
                                    stc_worker_threads **out_workers) {
    int count = options->world ? 1 : options->ranks;
    stc_worker_threads *workers =
        stc_allocate(1, sizeof *workers + (size_t)count * sizeof(stc_worker));
    if (!workers)
        return stc_out_of_memory();
    *out_workers = workers;
    workers->options = *options;
    workers->first_rank = stc_group_rank(options->world);
    atomic_store(&workers->references, 1);
    STC_TRY(share_processors(workers));
    if (!options->world)
        STC_TRY(stc_thread_hub_create(count, workers->spin, &workers->hub));
    else if (options->backend->accelerator)
        STC_TRY(stc_group_attach_gpu(options->world, options->gpu, &workers->gpu_world));
    for (; workers->started < count; workers->started++)
        STC_TRY(start_worker(workers, &workers->members[workers->started]));
    return stc_worker_threads_run(workers, open_device, workers);
}

void stc_worker_threads_destroy(stc_worker_threads *workers, void (*clean_up)(void *context),
                                void *context) {
    workers->clean_up = clean_up;
    workers->clean_up_context = context;
    atomic_store(&workers->stopping, true);
    wake_workers(workers);
    for (int rank = 0; rank < workers->started; rank++) {
        if (atomic_load(&workers->members[rank].executor.abandoned))
            pthread_detach(workers->members[rank].thread);
        else
            pthread_join(workers->members[rank].thread, NULL);
    }
    stc_group_destroy(workers->gpu_world); // now, while the caller's world is sure to be there
    release_reference(workers);
}
