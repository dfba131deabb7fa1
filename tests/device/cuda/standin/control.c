// The lock, the options, planned faults and violations.
#include "device/cuda/standin/state.h"

#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

standin_options standin_settings;
standin_counts standin_counters;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool configured;
static uint64_t random_state;
static char violation[512];
static char failing_name[64];
static int64_t calls_to_failure, waits_to_drop;
static _Thread_local cudaError_t last_error;

static int64_t number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtoll(text, NULL, 10) : 0;
}

static void read_environment(void) {
    standin_reset((standin_options){
        .gpus = (int)number_in("STANDIN_GPUS"),
        .memory_bytes = number_in("STANDIN_MEMORY"),
        .seed = (uint64_t)number_in("STANDIN_SEED"),
        .capability = (int)number_in("STANDIN_CAPABILITY"),
        .name = getenv("STANDIN_NAME"),
        .driver = (int)number_in("STANDIN_DRIVER"),
        .cudnn = number_in("STANDIN_CUDNN"),
    });
    waits_to_drop = number_in("STANDIN_DROP_WAIT");
    const char *failure = getenv("STANDIN_FAIL");
    const char *colon = failure ? strchr(failure, ':') : NULL;
    if (colon)
        snprintf(failing_name, sizeof failing_name, "%.*s", (int)(colon - failure), failure);
    calls_to_failure = colon ? strtoll(colon + 1, NULL, 10) : number_in("STANDIN_FAIL");
}

int standin_lock(void) {
    pthread_mutex_lock(&lock);
    if (!configured) {
        configured = true;
        read_environment();
    }
    return 0;
}

void standin_unlock(const int *locked) {
    (void)locked;
    pthread_mutex_unlock(&lock);
}

void standin_reset(standin_options options) {
    LOCKED;
    for (int slot = 0; violation[0] && slot < standin_stream_slots; slot++)
        standin_advance(standin_end_of(&standin_streams[slot])); // which drops the work
    options.gpus = options.gpus ? options.gpus : 8;
    options.gpus = options.gpus < MOST_GPUS ? options.gpus : MOST_GPUS;
    options.memory_bytes = options.memory_bytes ? options.memory_bytes : (int64_t)16 << 30;
    options.capability = options.capability ? options.capability : 90;
    options.driver = options.driver ? options.driver : CUDART_VERSION;
    standin_settings = options;
    standin_counters = (standin_counts){.objects = standin_counters.objects,
                                        .device_bytes = standin_counters.device_bytes};
    random_state = options.seed;
    violation[0] = failing_name[0] = '\0';
    calls_to_failure = waits_to_drop = 0;
    last_error = cudaSuccess;
    standin_unload_kernels();
}

standin_counts standin_count(void) {
    LOCKED;
    return standin_counters;
}

// SplitMix64.
uint64_t standin_random(void) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

void *standin_allocate(size_t bytes) {
    void *memory = aligned_alloc(64, (bytes / 64 + 1) * 64);
    if (!memory)
        abort();
    return memset(memory, 0, bytes);
}

void *standin_create(const void *value, size_t bytes) {
    LOCKED;
    void *object = memcpy(standin_allocate(bytes), value, bytes);
    standin_counters.objects++;
#ifdef __SANITIZE_ADDRESS__
    __lsan_ignore_object(object);
#endif
    return object;
}

void standin_destroy(void *object) {
    LOCKED;
    standin_counters.objects--;
    free(object);
}

// ---- Violations ----

void standin_violate(const char *format, ...) {
    LOCKED;
    if (violation[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(violation, sizeof violation, format, arguments);
    va_end(arguments);
    if (!standin_settings.quiet)
        fprintf(stderr, "CUDA stand-in, seed %llu: %s\n", (unsigned long long)standin_settings.seed,
                violation);
}

const char *standin_violation(void) {
    LOCKED;
    return violation[0] ? violation : NULL;
}

// ---- Planned faults ----

void standin_fail_call(const char *name, int64_t nth) {
    LOCKED;
    snprintf(failing_name, sizeof failing_name, "%s", name ? name : "");
    calls_to_failure = nth;
}

void standin_drop_wait(int64_t nth) {
    LOCKED;
    waits_to_drop = nth;
}

static bool count_down(int64_t *left) {
    bool due = *left > 0 && --*left == 0;
    standin_counters.injected += due;
    return due;
}

bool standin_must_fail_by_name(const char *name) {
    return violation[0] || (strcmp(name, failing_name) == 0 && count_down(&calls_to_failure));
}

bool standin_must_fail(const char *name) {
    LOCKED;
    standin_counters.calls++;
    return standin_must_fail_by_name(name) || (!failing_name[0] && count_down(&calls_to_failure));
}

bool standin_must_drop_wait(void) {
    return count_down(&waits_to_drop);
}

// ---- Errors ----

cudaError_t standin_error(cudaError_t error) {
    return last_error = error;
}

cudaError_t standin_refusal(void) {
    return standin_error(violation[0] ? cudaErrorIllegalState : cudaErrorUnknown);
}

cudaError_t cudaPeekAtLastError(void) {
    return last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

#define ERRORS(X)                                                                                  \
    X(cudaSuccess, "no error")                                                                     \
    X(cudaErrorMemoryAllocation, "out of memory")                                                  \
    X(cudaErrorInsufficientDriver, "the driver is too old")                                        \
    X(cudaErrorNoDevice, "there is no GPU")                                                        \
    X(cudaErrorInvalidDevice, "there is no such GPU")                                              \
    X(cudaErrorNotReady, "the work has not ended")                                                 \
    X(cudaErrorIllegalState, violation)

#define NAME_OF(code, text) error == (code) ? #code:
#define TEXT_OF(code, text) error == (code) ? (text):

const char *cudaGetErrorName(cudaError_t error) {
    return ERRORS(NAME_OF) "cudaErrorUnknown";
}

const char *cudaGetErrorString(cudaError_t error) {
    return ERRORS(TEXT_OF) "a test has failed this call";
}
