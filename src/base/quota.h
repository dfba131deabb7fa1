// The limits that a container or a batch system sets through control groups, version 2. hwloc
// knows which processors a group may use, but not how much of their time, or how much memory.
#ifndef STC_BASE_QUOTA_H
#define STC_BASE_QUOTA_H

#include <stdint.h>

// Each is STC_TOO_MANY where there is no limit.
typedef struct stc_quota {
    int64_t cores;
    int64_t memory_bytes;
} stc_quota;

// The tightest limits of the group that the file `membership` names, and of the groups above it.
// `mount` is where the groups' folders are.
stc_quota stc_quota_read(const char *membership, const char *mount);

#endif
