// Queues the streams' work, and runs it in an order that the seed picks.
//
// Streams have random priorities, which change now and then, so one may lag far behind the others.
// Work runs on a thread that asks whether it has ended, and for some seeds also as it is queued.
#include "device/cuda/standin/state.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct entry {
    struct entry *next;
    task *task;   // NULL for a wait
    mark awaited; // by a wait
} entry;

struct CUstream_st standin_streams[MOST_STREAMS];
vector_clock standin_host_clock;
_Thread_local bool standin_runs_ahead;

static int peer_operations[MOST_GPUS]; // that are queued
static int all_peer_operations;
static bool helper_runs;
static bool host_has_polled;

void standin_merge(vector_clock *into, const vector_clock *other) {
    for (int slot = 0; slot < standin_stream_slots; slot++)
        if (other->ticks[slot] > into->ticks[slot])
            into->ticks[slot] = other->ticks[slot];
}

// ---- Tasks ----

static void *duplicate(const void *data, size_t bytes) {
    return bytes ? memcpy(standin_allocate(bytes), data, bytes) : NULL;
}

task *standin_task(const standin_work *work) {
    task *t = standin_allocate(sizeof *t);
    *t = (task){.work = *work, .users = 1};
    t->work.closure = duplicate(work->closure, work->closure_bytes);
    t->work.accesses = duplicate(work->accesses, work->access_count * sizeof *work->accesses);
    return t;
}

void standin_task_release(task *t) {
    if (--t->users)
        return;
    if (t->destroy)
        t->destroy((void *)t->work.closure);
    free((void *)t->work.closure);
    free((void *)t->work.accesses);
    free(t);
}

// ---- Running ----

static bool has_ended(mark m) {
    return standin_streams[m.slot].done >= m.tick;
}

static void count_peer_operation(cudaStream_t stream, const task *t, int change) {
    if (t && t->work.waits_for_peers) {
        peer_operations[stream->gpu] += change;
        all_peer_operations += change;
    }
}

static bool poll_task(const task *t) {
    if (!t->work.poll)
        return true;
    standin_expose_memory(true);
    bool ended = t->work.poll((void *)t->work.closure);
    standin_expose_memory(false);
    return ended;
}

// Tries to end a stream's first entry. After a violation, all end without running.
static bool try_first(cudaStream_t stream) {
    entry *e = stream->first;
    if (!standin_violation() && !(e->task ? poll_task(e->task) : has_ended(e->awaited)))
        return false;
    stream->first = e->next;
    stream->done++;
    count_peer_operation(stream, e->task, -1);
    if (e->task)
        standin_task_release(e->task);
    free(e);
    if (standin_random() % 16 == 0)
        stream->priority = standin_random();
    return true;
}

// Ends one entry, of the stream with the highest priority that can.
static bool step(void) {
    bool tried[MOST_STREAMS] = {0};
    for (;;) {
        cudaStream_t best = NULL;
        for (cudaStream_t s = standin_streams; s < standin_streams + standin_stream_slots; s++)
            if (s->first && !tried[s->slot] && (!best || s->priority > best->priority))
                best = s;
        if (!best || try_first(best))
            return best != NULL;
        tried[best->slot] = true;
    }
}

bool standin_advance(mark goal) {
    host_has_polled |= !has_ended(goal);
    while (!has_ended(goal) && step()) {
    }
    return has_ended(goal);
}

// The caller holds the lock once.
void standin_block(mark goal) {
    while (!standin_advance(goal)) {
        standin_unlock(NULL);
        usleep(100);
        standin_lock();
    }
}

// A GPU works while its host is busy or blocked, and peers count on that.
static void *help(void *unused) {
    for (bool needed = true; needed;) {
        usleep(1000);
        LOCKED;
        while (!host_has_polled && all_peer_operations && step()) {
        }
        host_has_polled = false;
        needed = helper_runs = all_peer_operations > 0;
    }
    return unused;
}

static void start_helper(void) {
    pthread_t helper;
    if (helper_runs || !all_peer_operations)
        return;
    if (pthread_create(&helper, NULL, help, NULL))
        abort();
    pthread_detach(helper);
    helper_runs = true;
}

// ---- Queueing ----

mark standin_end_of(cudaStream_t stream) {
    return (mark){stream->slot, stream->clock.ticks[stream->slot]};
}

static void append(cudaStream_t stream, task *t, mark awaited) {
    entry *e = standin_allocate(sizeof *e);
    *e = (entry){.task = t, .awaited = awaited};
    *(stream->first ? &stream->last->next : &stream->first) = e;
    stream->last = e;
    standin_merge(&stream->clock, &standin_host_clock);
    stream->clock.ticks[stream->slot]++;
    count_peer_operation(stream, t, 1);
    standin_runs_ahead = true;
}

void standin_queue_wait(cudaStream_t stream, mark awaited) {
    append(stream, NULL, awaited);
}

cudaError_t standin_submit(cudaStream_t stream, task *t) {
    task_list *capture = stream->capture;
    if (capture) {
        capture->tasks = realloc(capture->tasks, (capture->count + 1) * sizeof *capture->tasks);
        capture->tasks[capture->count++] = t;
    } else {
        standin_load_kernel(stream->gpu, t);
        append(stream, t, (mark){0});
    }
    for (int i = 0; i < t->work.access_count; i++)
        PASS_ON(standin_check_access(stream, t->work.name, t->work.accesses[i], !capture));
    start_helper();
    if (standin_settings.seed % 4 == 3)
        while (standin_random() % 2 && step()) {
        }
    return standin_violation() ? standin_refusal() : cudaSuccess;
}

cudaError_t standin_enqueue(cudaStream_t stream, const standin_work *work) {
    LOCKED;
    PASS_ON(standin_check_stream(stream, work->name));
    return standin_submit(stream, standin_task(work));
}

cudaError_t standin_check_quiet(int gpu, const char *call) {
    RULE(!peer_operations[gpu], "%s while an NCCL operation waits on GPU %d can deadlock", call,
         gpu);
    return cudaSuccess;
}
