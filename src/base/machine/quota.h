// The limits that a container, a batch system or a shell sets on a process. hwloc knows which
// processors a control group may use, but not how much of their time, or how much memory.
#ifndef STC_BASE_MACHINE_QUOTA_H
#define STC_BASE_MACHINE_QUOTA_H

#include <stdint.h>

// Each is STC_TOO_MANY where there is no limit.
typedef struct stc_quota {
    int64_t cores;
    int64_t memory_bytes;
} stc_quota;

// The tightest limits of the control groups, of version 1 or 2, that the file `membership` names,
// and of the groups above them. `mount` is where the groups' folders are.
stc_quota stc_quota_read(const char *membership, const char *mount);

// The lower of `ulimit -v` and `ulimit -d`, or STC_TOO_MANY.
int64_t stc_ulimit_bytes(void);

// What those leave for the process to map, after all that it has mapped and the stacks of so many
// more threads. Under `ulimit -v` it also has later threads share malloc's arenas, since each new
// one would take 64 MiB of that.
int64_t stc_ulimit_free_bytes(int64_t threads);

// Gives the system back the pages that malloc holds unused, as it does after planning.
void stc_release_freed_memory(void);

#endif
