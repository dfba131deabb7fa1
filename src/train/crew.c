#include "train/crew_member.h"

#include "base/memory.h"
#include "collectives/threads.h"

#include <math.h>
#include <string.h>

// Waking a thread costs tens of microseconds, so a thread with a core to itself polls for a little
// longer than that first. Threads that share cores never poll.
static const double spin_seconds = 200e-6;

static void leave(stc_crew *crew) {
    if (atomic_fetch_sub(&crew->users, 1) > 1)
        return;
    for (int rank = 0; rank < crew->started; rank++) {
        stc_executor *executor = &crew->members[rank].executor;
        if (executor->device) {
            stc_executor_release(executor);
            executor->device->backend->close(executor->device);
        }
        if (crew->hub)
            stc_group_destroy(executor->world);
    }
    stc_thread_hub_destroy(crew->hub);
    stc_status_free(crew->failure);
    if (crew->clean_up)
        crew->clean_up(crew->clean_up_context);
    stc_free(crew);
}

static void bind_worker(void *context, int worker) {
    const stc_crew_member *self = context;
    const stc_crew *crew = self->crew;
    int thread = crew->first_thread + (int)(self - crew->members) * crew->options.threads + worker;
    stc_topology_bind(crew->options.topology, crew->options.backend->accelerator ? 0 : thread);
}

static stc_status open_device(stc_executor *executor, void *context) {
    stc_crew *crew = context;
    stc_crew_member *self = &crew->members[executor->rank - crew->first_rank];
    stc_pool_options threads = {.threads = crew->options.threads,
                                .spin = crew->spin,
                                .start = bind_worker,
                                .context = self};
    if (crew->options.steals_work) {
        threads.thieves = stc_thread_hub_thieves(crew->hub);
        threads.thief_count = crew->options.ranks;
    }
    stc_status status = crew->options.backend->open(
        &(stc_device_options){threads, crew->options.gpu}, &executor->device);
    bind_worker(self, 0);
    if (!status) {
        executor->device->watchdog = stc_watch_device;
        executor->device->watchdog_context = self;
    }
    return status;
}

static void *serve(void *argument) {
    stc_crew_member *self = argument;
    stc_crew *crew = self->crew;
    stc_executor *executor = &self->executor;
    for (uint64_t done = 0;;) {
        uint32_t seen = stc_event_count_read(&crew->ordered);
        if (atomic_load(&crew->dismissed))
            break;
        if (atomic_load(&crew->orders) == done) {
            stc_event_count_wait(&crew->ordered, seen, 0,
                                 INFINITY); // idle, so nobody is kept waiting
            continue;
        }
        stc_status status = crew->work(executor, crew->context);
        if (atomic_load(&executor->abandoned))
            stc_status_free(status);
        else
            stc_group_fail(executor->world, status);
        atomic_store(&self->orders_done, ++done);
        stc_event_count_notify(&crew->finished);
    }
    leave(crew);
    return NULL;
}

stc_status stc_crew_work(stc_crew *crew, stc_work *work, void *context) {
    STC_TRY(stc_crew_status(crew));
    crew->work = work;
    crew->context = context;
    atomic_fetch_add(&crew->orders, 1);
    stc_event_count_notify(&crew->ordered);
    crew->failure = stc_watch_crew(crew);
    return stc_crew_status(crew);
}

static stc_status run_invocation(stc_executor *executor, void *invocation) {
    return stc_executor_run(executor, invocation);
}

stc_status stc_crew_run(stc_crew *crew, const stc_invocation *invocation) {
    crew->invocation = invocation;
    return stc_crew_work(crew, run_invocation, (void *)invocation);
}

stc_status stc_crew_status(const stc_crew *crew) {
    STC_REQUIRE(crew, "this trainer was only planned; make one that runs with stc_trainer_create");
    return stc_status_copy(crew->failure);
}

const stc_executor *stc_crew_executor(const stc_crew *crew, int rank) {
    int index = crew ? rank - crew->first_rank : -1;
    return index >= 0 && index < crew->started ? &crew->members[index].executor : NULL;
}

// The rank's thread is idle between orders, so the caller's can use its groups.
stc_status stc_crew_gather(stc_crew *crew, const char *what, void *all, int64_t bytes) {
    if (crew->hub || crew->failure)
        return stc_crew_status(crew);
    const stc_mesh *mesh = &crew->members[0].executor.mesh;
    int64_t row_bytes = mesh->replicas->size * bytes;
    crew->failure = stc_group_gather_bytes(mesh->replicas, what,
                                           (char *)all + mesh->pipeline->rank * row_bytes, bytes);
    if (!crew->failure)
        crew->failure = stc_group_gather_bytes(mesh->pipeline, what, all, row_bytes);
    return stc_crew_status(crew);
}

stc_status stc_crew_broadcast(stc_crew *crew, const char *what, int root, void *data,
                              int64_t bytes) {
    if (!crew->hub && !crew->failure)
        crew->failure = stc_group_broadcast_bytes(crew->options.world, what, root, data, bytes);
    return stc_crew_status(crew);
}

static stc_status share_processors(stc_crew *crew) {
    const stc_crew_options *options = &crew->options;
    const stc_group *world = options->world;
    if (options->backend->accelerator) // its ranks only queue work, so any near core will do
        return stc_topology_share(options->topology, 1);
    if (world && !world->neighbours)
        return STC_OK; // who else is here is not known, so nobody is bound and nobody polls
    int threads = (world ? world->neighbours : options->ranks) * options->threads;
    crew->first_thread = world ? world->neighbour_index * options->threads : 0;
    crew->spin = threads <= stc_topology_machine(options->topology).cores ? spin_seconds : 0;
    return stc_topology_share(options->topology, threads);
}

static stc_status start_member(stc_crew *crew, stc_crew_member *m) {
    m->crew = crew;
    m->executor.world = crew->gpu_world ? crew->gpu_world : crew->options.world;
    m->executor.rank = crew->first_rank + crew->started;
    if (crew->hub) {
        STC_TRY(
            stc_group_create(stc_thread_hub_end(crew->hub, crew->started), 0, &m->executor.world));
        m->executor.world->timeout = INFINITY; // the watch can tell a silent peer from a busy one
    }
    int error = pthread_create(&m->thread, NULL, serve, m);
    if (!error) {
        atomic_fetch_add(&crew->users, 1);
        return STC_OK;
    }
    if (crew->hub)
        stc_group_destroy(m->executor.world);
    return stc_fail(STC_FAILED, "cannot start a thread for rank %d (%s); use fewer ranks",
                    crew->first_rank + crew->started, strerror(error));
}

stc_status stc_crew_start(const stc_crew_options *options, stc_crew **out_crew) {
    int count = options->world ? 1 : options->ranks;
    stc_crew *crew = stc_allocate(1, sizeof *crew + (size_t)count * sizeof(stc_crew_member));
    if (!crew)
        return stc_out_of_memory();
    *out_crew = crew;
    crew->options = *options;
    crew->first_rank = options->world ? options->world->rank : 0;
    atomic_store(&crew->users, 1);
    STC_TRY(share_processors(crew));
    if (!options->world)
        STC_TRY(stc_thread_hub_create(count, crew->spin, &crew->hub));
    else if (options->backend->accelerator)
        STC_TRY(stc_group_attach_gpu(options->world, options->gpu, &crew->gpu_world));
    for (; crew->started < count; crew->started++)
        STC_TRY(start_member(crew, &crew->members[crew->started]));
    return stc_crew_work(crew, open_device, crew);
}

void stc_crew_dismiss(stc_crew *crew, void (*clean_up)(void *context), void *context) {
    crew->clean_up = clean_up;
    crew->clean_up_context = context;
    atomic_store(&crew->dismissed, true);
    stc_event_count_notify(&crew->ordered);
    for (int rank = 0; rank < crew->started; rank++) {
        if (atomic_load(&crew->members[rank].executor.abandoned))
            pthread_detach(crew->members[rank].thread);
        else
            pthread_join(crew->members[rank].thread, NULL);
    }
    stc_group_destroy(crew->gpu_world); // now, while the caller's world is sure to be there
    leave(crew);
}
