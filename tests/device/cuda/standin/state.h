// What the files of the runtime's stand-in share. One recursive lock guards all of it.
#ifndef STC_TESTS_STANDIN_STATE_H
#define STC_TESTS_STANDIN_STATE_H

#include "device/cuda/standin/standin.h"
#include "device/cuda/standin/work.h"

enum { MOST_GPUS = 64, MOST_STREAMS = 192 };

// ---- control.c ----

extern standin_options standin_settings; // with the defaults filled in
extern standin_counts standin_counters;

// Holds the lock until the end of the scope.
#define LOCKED __attribute__((cleanup(standin_unlock), unused)) int locked = standin_lock()
int standin_lock(void);
void standin_unlock(const int *locked);

// Begins a function of the runtime, which may have to fail.
#define RUNTIME_CALL                                                                               \
    LOCKED;                                                                                        \
    if (standin_must_fail(__func__))                                                               \
    return standin_refusal()

// The error of a call that must fail. The two below also leave theirs for cudaGetLastError.
cudaError_t standin_refusal(void);
cudaError_t standin_error(cudaError_t error);

// A rule, in a function that gives a cudaError_t.
#define RULE(condition, ...)                                                                       \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            standin_violate(__VA_ARGS__);                                                          \
            return standin_refusal();                                                              \
        }                                                                                          \
    } while (0)

#define PASS_ON(call)                                                                              \
    do {                                                                                           \
        cudaError_t passed = (call);                                                               \
        if (passed)                                                                                \
            return passed;                                                                         \
    } while (0)

// standin_must_fail for a call that is counted only by its name.
bool standin_must_fail_by_name(const char *name);
bool standin_must_drop_wait(void);
uint64_t standin_random(void);
void *standin_allocate(size_t bytes); // zeroed, on 64 bytes, and never NULL

// A library's object, with a copy of `value`. One that is left behind shows in the count of
// objects, and is no leak: the back end leaves them on a GPU that is stuck.
void *standin_create(const void *value, size_t bytes);
void standin_destroy(void *object);

// ---- gpus.c ----

int standin_current_gpu(void);

// ---- engine.c ----

// For each stream's slot, the last of its pieces of work that is known to come before.
typedef struct vector_clock {
    uint32_t ticks[MOST_STREAMS];
} vector_clock;

// Work with copies of all that it points to. A graph and its launches share one.
typedef struct task {
    standin_work work;
    void (*destroy)(void *closure);
    uint64_t kernel; // stands for the code that must be loaded first, if any
    int users;
} task;

typedef struct task_list {
    task **tasks;
    int count;
    int gpu;
} task_list;

struct CUstream_st {
    bool alive;
    int gpu, slot;
    vector_clock clock; // as of the last work that was queued
    uint32_t done;      // the tick of the last work that has ended
    struct entry *first, *last;
    uint64_t priority;

    task_list *capture; // NULL unless it is capturing
    enum cudaStreamCaptureMode capture_mode;
    const void *capturing_thread;
};

// A place in a stream.
typedef struct mark {
    int slot;
    uint32_t tick;
} mark;

extern struct CUstream_st standin_streams[MOST_STREAMS];
extern int standin_stream_slots; // that have ever been used

// What the host has seen end. Whatever it queues later comes after that.
extern vector_clock standin_host_clock;

// Whether this thread has queued work since it last asked if any had ended.
extern _Thread_local bool standin_runs_ahead;

void standin_merge(vector_clock *into, const vector_clock *other);

task *standin_task(const standin_work *work);
void standin_task_release(task *t);

// Queues a task, or adds it to the stream's capture. It takes over one use of the task.
cudaError_t standin_submit(cudaStream_t stream, task *t);

void standin_queue_wait(cudaStream_t stream, mark awaited);
mark standin_end_of(cudaStream_t stream);

// Runs work, in an order of its own, until `goal` has ended or nothing can run. Tells which.
bool standin_advance(mark goal);

// The same, but it waits for the peers of an NCCL operation.
void standin_block(mark goal);

// The rules for a call that may wait for the whole GPU.
cudaError_t standin_check_quiet(int gpu, const char *call);

// ---- streams.c ----

cudaError_t standin_check_stream(cudaStream_t stream, const char *call);

// ---- graphs.c ----

// The rules for a call that a capture forbids.
cudaError_t standin_check_not_capturing(const char *call);
cudaError_t standin_load_kernel(int gpu, const task *t);
void standin_unload_kernels(void);

// ---- memory.c ----

// Sets whether this thread may touch device memory.
void standin_expose_memory(bool exposed);

bool standin_is_pageable(const void *data);

// Checks bounds and owner. With `queued`, it also records the access as the stream's last, and
// looks for races.
cudaError_t standin_check_access(cudaStream_t stream, const char *name, standin_access access,
                                 bool queued);

#endif
