#include "faults/inject.h"

#include "collectives/group.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

const fault_description fault_descriptions[FAULT_KINDS] = {
    [FAULT_NONE] = {"none", ""},
    [FAULT_ALLOCATION] = {"allocation", "memory"},
    [FAULT_EXHAUSTION] = {"exhaustion", "memory"},
    [FAULT_JSON_ALLOCATION] = {"json-allocation", "out of memory"},
    [FAULT_THREAD] = {"thread", "Resource temporarily unavailable"},
    [FAULT_OPEN] = {"open", "Input/output error"},
    [FAULT_READ] = {"read", "Input/output error"},
    [FAULT_WRITE] = {"write", "Input/output error"},
    [FAULT_SYNC] = {"sync", "Input/output error"},
    [FAULT_RENAME] = {"rename", "Input/output error"},
    [FAULT_TRANSFER] = {"transfer", "the wire was cut"},
    [FAULT_FULL_DISK] = {"full-disk", "No space left on device"},
    [FAULT_HICCUPS] = {"hiccups", ""},
};

static _Atomic fault_kind armed;
static atomic_long doomed;
static atomic_long count;
static _Atomic(const char *) victim;
static atomic_long blocks;
static atomic_long threads;
static atomic_long mappings;

static bool fail_with(int error, const char *function) {
    atomic_store(&victim, function);
    errno = error;
    return true;
}

static bool strikes(fault_kind kind, int error, const char *function) {
    return atomic_load(&armed) == kind && atomic_fetch_add(&count, 1) + 1 == atomic_load(&doomed) &&
           fail_with(error, function);
}

static bool denies_memory(fault_kind kind, const char *function) {
    if (atomic_load(&armed) != FAULT_EXHAUSTION)
        return strikes(kind, ENOMEM, function);
    return atomic_fetch_add(&count, 1) + 1 >= atomic_load(&doomed) && atomic_load(&doomed) &&
           fail_with(ENOMEM, function);
}

static void *counted(void *block) {
    atomic_fetch_add(&blocks, block != NULL);
    return block;
}

// Each of these may make `size` smaller, and gives whether the call fails.
static bool hiccups(size_t *size, const char *function) {
    static _Thread_local bool interrupted;
    if (atomic_load(&armed) != FAULT_HICCUPS)
        return false;
    *size = *size < (size_t)atomic_load(&doomed) ? *size : (size_t)atomic_load(&doomed);
    interrupted = !interrupted;
    return interrupted && fail_with(EINTR, function);
}

static bool fills_the_disk(size_t *size) {
    if (atomic_load(&armed) != FAULT_FULL_DISK)
        return false;
    long room = atomic_load(&doomed) - 1 - atomic_fetch_add(&count, (long)*size);
    if (!atomic_load(&doomed) || room >= (long)*size)
        return false;
    if (room <= 0)
        return fail_with(ENOSPC, "write");
    *size = (size_t)room;
    return false;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names
#define WRAPPER(result, name, parameters)                                                          \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters

#define WRAP(kind, error, failure, result, name, parameters, arguments)                            \
    WRAPPER(result, name, parameters) {                                                            \
        return strikes(kind, error, #name) ? (failure) : __real_##name arguments;                  \
    }

WRAP(FAULT_OPEN, EIO, NULL, DIR *, opendir, (const char *path), (path))
WRAP(FAULT_RENAME, EIO, -1, int, rename, (const char *from, const char *to), (from, to))
WRAP(FAULT_TRANSFER, EIO, stc_fail(STC_FAILED, "the wire was cut"), stc_status, stc_group_start,
     (const stc_group *group, stc_exchange *exchange), (group, exchange))
WRAP(FAULT_TRANSFER, EIO, stc_fail(STC_FAILED, "the wire was cut"), stc_status, stc_group_wait,
     (const stc_group *group, stc_exchange *exchange), (group, exchange))

WRAPPER(void *, malloc, (size_t size)) {
    return denies_memory(FAULT_ALLOCATION, "malloc") ? NULL : counted(__real_malloc(size));
}

WRAPPER(void *, realloc, (void *old, size_t size)) {
    if (denies_memory(FAULT_ALLOCATION, "realloc"))
        return NULL;
    return old ? __real_realloc(old, size) : counted(__real_malloc(size));
}

WRAPPER(FILE *, open_memstream, (char **out_text, size_t *out_size)) {
    return denies_memory(FAULT_ALLOCATION, "open_memstream")
               ? NULL
               : counted(__real_open_memstream(out_text, out_size));
}

WRAPPER(void *, calloc, (size_t n, size_t size)) {
    return denies_memory(FAULT_ALLOCATION, "calloc") ? NULL : counted(__real_calloc(n, size));
}

WRAPPER(char *, strdup, (const char *text)) {
    return denies_memory(FAULT_ALLOCATION, "strdup") ? NULL : counted(__real_strdup(text));
}

WRAPPER(int, posix_memalign, (void **out, size_t alignment, size_t size)) {
    int error = denies_memory(FAULT_ALLOCATION, "posix_memalign")
                    ? ENOMEM
                    : __real_posix_memalign(out, alignment, size);
    atomic_fetch_add(&blocks, !error);
    return error;
}

WRAPPER(void, free, (void *block)) {
    atomic_fetch_sub(&blocks, block != NULL);
    __real_free(block);
}

WRAPPER(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset)) {
    void *memory = denies_memory(FAULT_ALLOCATION, "mmap")
                       ? MAP_FAILED
                       : __real_mmap(at, size, access, flags, file, offset);
    atomic_fetch_add(&mappings, memory != MAP_FAILED);
    return memory;
}

WRAPPER(int, munmap, (void *memory, size_t size)) {
    atomic_fetch_sub(&mappings, 1);
    return __real_munmap(memory, size);
}

WRAPPER(int, pthread_create,
        (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *),
         void *context)) {
    int error = strikes(FAULT_THREAD, EAGAIN, "pthread_create")
                    ? EAGAIN
                    : __real_pthread_create(thread, attributes, run, context);
    atomic_fetch_add(&threads, !error);
    return error;
}

WRAPPER(int, pthread_join, (pthread_t thread, void **out_result)) {
    atomic_fetch_sub(&threads, 1);
    return __real_pthread_join(thread, out_result);
}

// Making a folder that is there fails anyway, and harms nobody.
WRAPPER(int, mkdir, (const char *path, mode_t mode)) {
    return access(path, F_OK) && strikes(FAULT_OPEN, EIO, "mkdir") ? -1 : __real_mkdir(path, mode);
}

// What is not there, or only tells about the machine, is done without.
WRAPPER(FILE *, fopen, (const char *path, const char *mode)) {
    bool is_needed = path[0] != '/' && (mode[0] != 'r' || access(path, F_OK) == 0);
    return is_needed && strikes(FAULT_OPEN, EIO, "fopen") ? NULL : __real_fopen(path, mode);
}

WRAPPER(int, open, (const char *path, int flags, ...)) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return strikes(FAULT_OPEN, EIO, "open") ? -1 : __real_open(path, flags, mode);
}

WRAPPER(ssize_t, pread, (int file, void *data, size_t size, off_t offset)) {
    bool fails = strikes(FAULT_READ, EIO, "pread") || hiccups(&size, "pread");
    return fails ? -1 : __real_pread(file, data, size, offset);
}

WRAPPER(ssize_t, write, (int file, const void *data, size_t size)) {
    bool fails =
        strikes(FAULT_WRITE, EIO, "write") || fills_the_disk(&size) || hiccups(&size, "write");
    return fails ? -1 : __real_write(file, data, size);
}

// The system call is out of reach, inside the C library. What cannot be written is lost.
WRAPPER(int, fflush, (FILE * file)) {
    size_t wanted = file && fileno(file) > STDERR_FILENO ? __fpending(file) : 0, size = wanted;
    if (!wanted || !(strikes(FAULT_WRITE, EIO, "fflush") || fills_the_disk(&size) || size < wanted))
        return __real_fflush(file);
    int error = size < wanted ? ENOSPC : errno;
    __fpurge(file);
    return fail_with(error, "fflush") ? EOF : 0;
}

// No test here cuts the power, and real syncs would take most of their time.
WRAPPER(int, fsync, (int file)) {
    (void)file;
    return strikes(FAULT_SYNC, EIO, "fsync") ? -1 : 0;
}

WRAPPER(int, fdatasync, (int file)) {
    return __wrap_fsync(file);
}

// Jansson 2.14 drops a character for which its token's buffer cannot grow, and reads on past the
// buffer if the next allocation succeeds. So a shortage lasts until its parser has returned.
static _Thread_local enum { ELSEWHERE, PARSING, STARVED } parser;

WRAPPER(json_t *, json_loadb, (const char *text, size_t size, size_t flags, json_error_t *error)) {
    parser = PARSING;
    json_t *value = __real_json_loadb(text, size, flags, error);
    parser = ELSEWHERE;
    return value;
}

static void *allocate_for_jansson(size_t size) {
    if (parser != STARVED && !denies_memory(FAULT_JSON_ALLOCATION, "malloc"))
        return counted(__real_malloc(size));
    parser = parser == ELSEWHERE ? ELSEWHERE : STARVED;
    errno = ENOMEM;
    return NULL;
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

void fault_arm(fault_kind kind, long nth) {
    json_set_alloc_funcs(allocate_for_jansson, free);
    atomic_store(&count, 0);
    atomic_store(&victim, NULL);
    atomic_store(&doomed, nth);
    atomic_store(&armed, kind);
}

fault_tally fault_disarm(void) {
    atomic_store(&armed, FAULT_NONE);
    return (fault_tally){atomic_load(&count), atomic_load(&victim)};
}

bool fault_has_struck(void) {
    return atomic_load(&victim);
}

holdings count_holdings(void) {
    holdings held = {atomic_load(&blocks), atomic_load(&threads), atomic_load(&mappings), 0};
    DIR *listing = opendir("/proc/self/fd");
    while (listing && readdir(listing))
        held.descriptors++;
    if (listing)
        closedir(listing);
    return held;
}
