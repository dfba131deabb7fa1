#include "base/machine/quota.h"

#include <stagecoach/api.h>

#include "base/integer.h"

#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PATH_BYTES = 4096 };

// Finds the line that starts with `prefix`, and leaves the rest of it in `out_line`.
static bool read_line(const char *path, const char *prefix, char out_line[PATH_BYTES]) {
    FILE *file = fopen(path, "re");
    bool found = false;
    size_t skipped = strlen(prefix);
    while (file && !found && fgets(out_line, PATH_BYTES, file))
        found = strncmp(out_line, prefix, skipped) == 0;
    if (file)
        fclose(file);
    if (found) {
        out_line[strcspn(out_line, "\n")] = '\0';
        memmove(out_line, out_line + skipped, strlen(out_line + skipped) + 1);
    }
    return found;
}

// A limit is "max", -1, a number, or an allowance and the period that it is for.
static int64_t read_limit(const char *path, const char *prefix) {
    char line[PATH_BYTES];
    if (!read_line(path, prefix, line))
        return STC_TOO_MANY;
    char *rest = NULL;
    int64_t limit = strtoll(line, &rest, 10);
    int64_t period = strtoll(rest, NULL, 10);
    return limit > 0 ? stc_min(stc_divide_up(limit, stc_max(period, 1)), STC_TOO_MANY)
                     : STC_TOO_MANY;
}

// ---- Control groups ----

static int64_t read_group(const char *folder, const char *name, const char *prefix) {
    char path[2 * PATH_BYTES];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path
               ? read_limit(path, prefix)
               : STC_TOO_MANY;
}

// The two versions name their files differently, so a folder can be asked for both.
static void tighten(stc_quota *quota, const char *folder) {
    int64_t allowance = read_group(folder, "cpu.cfs_quota_us", "");
    if (allowance < STC_TOO_MANY)
        quota->cores = stc_min(
            quota->cores, stc_divide_up(allowance, read_group(folder, "cpu.cfs_period_us", "")));
    quota->cores = stc_min(quota->cores, read_group(folder, "cpu.max", ""));
    const int64_t limits[] = {
        read_group(folder, "memory.max", ""), read_group(folder, "memory.limit_in_bytes", ""),
        read_group(folder, "memory.stat",
                   "hierarchical_memory_limit "), // also of groups out of sight
    };
    for (int i = 0; i < STC_COUNT(limits); i++)
        quota->memory_bytes = stc_min(quota->memory_bytes, limits[i]);
}

// A container may have only its own group mounted, which then stands for the start of the path.
static void climb(stc_quota *quota, const char *mount, const char *controllers, const char *group) {
    char folder[2 * PATH_BYTES];
    int root = snprintf(folder, PATH_BYTES, "%s/%s", mount, controllers);
    if (root >= PATH_BYTES)
        return;
    for (;; group += 1 + strcspn(group + 1, "/")) {
        snprintf(folder + root, PATH_BYTES, "%s", group);
        if (!*group || access(folder, F_OK) == 0)
            break;
    }
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + root, '/')) {
        *end = '\0';
        tighten(quota, folder);
    }
}

stc_quota stc_quota_read(const char *membership, const char *mount) {
    stc_quota quota = {STC_TOO_MANY, STC_TOO_MANY};
    FILE *file = fopen(membership, "re");
    // As "4:memory:/job". Version 1 has a folder for each list of controllers, and version 2 no
    // list.
    for (char line[PATH_BYTES]; file && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group)
            climb(&quota, mount, controllers, group);
    }
    if (file)
        fclose(file);
    return quota;
}

// ---- ulimit ----

static int64_t soft_limit(unsigned resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur >= STC_TOO_MANY ? STC_TOO_MANY
                                                                         : (int64_t)limit.rlim_cur;
}

int64_t stc_ulimit_bytes(void) {
    return stc_min(soft_limit(RLIMIT_AS), soft_limit(RLIMIT_DATA));
}

static int64_t stack_bytes(void) {
    pthread_attr_t defaults;
    size_t bytes = 0;
    if (pthread_attr_init(&defaults) == 0) {
        pthread_attr_getstacksize(&defaults, &bytes);
        pthread_attr_destroy(&defaults);
    }
    return (int64_t)bytes;
}

// `use` is the line of /proc/self/status that the limit is held against.
static int64_t bytes_left_under(unsigned resource, const char *use, int64_t threads) {
    int64_t limit = soft_limit(resource);
    if (limit == STC_TOO_MANY)
        return limit;
    int64_t kibibytes = read_limit("/proc/self/status", use);
    return stc_max(
        limit - (kibibytes < STC_TOO_MANY ? kibibytes * 1024 : 0) - threads * stack_bytes(), 0);
}

#ifdef __GLIBC__
// Where another allocator serves the process, as a sanitizer's does, glibc's first starts in a call
// that tunes it, and two threads that make one at once corrupt it.
static pthread_mutex_t tuning_malloc = PTHREAD_MUTEX_INITIALIZER;
#endif

int64_t stc_ulimit_free_bytes(int64_t threads) {
#ifdef __GLIBC__
    pthread_mutex_lock(&tuning_malloc);
    if (soft_limit(RLIMIT_AS) < STC_TOO_MANY)
        mallopt(M_ARENA_MAX, 1);
    pthread_mutex_unlock(&tuning_malloc);
#endif
    return stc_min(bytes_left_under(RLIMIT_AS, "VmSize:", threads),
                   bytes_left_under(RLIMIT_DATA, "VmData:", threads));
}

void stc_release_freed_memory(void) {
#ifdef __GLIBC__
    pthread_mutex_lock(&tuning_malloc);
    malloc_trim(0);
    pthread_mutex_unlock(&tuning_malloc);
#endif
}
