#include "base/quota.h"

#include "base/integer.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

// A limit is "max", a number, or an allowance and the period that it is for.
static int64_t read_limit(const char *mount, const char *group, const char *name) {
    char path[2 * PATH_BYTES];
    char line[PATH_BYTES];
    snprintf(path, sizeof path, "%s%s/%s", mount, group, name);
    if (!read_line(path, "", line))
        return STC_TOO_MANY;
    char *rest = NULL;
    int64_t limit = strtoll(line, &rest, 10);
    int64_t period = strtoll(rest, NULL, 10);
    return limit > 0 ? stc_divide_up(limit, stc_max(period, 1)) : STC_TOO_MANY;
}

stc_quota stc_quota_read(const char *membership, const char *mount) {
    stc_quota quota = {STC_TOO_MANY, STC_TOO_MANY};
    char group[PATH_BYTES];
    if (!read_line(membership, "0::", group))
        return quota;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        quota.cores = stc_min(quota.cores, read_limit(mount, group, "cpu.max"));
        quota.memory_bytes = stc_min(quota.memory_bytes, read_limit(mount, group, "memory.max"));
    }
    return quota;
}
