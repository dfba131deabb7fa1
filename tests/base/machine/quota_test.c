// Control groups, as folders of the test's own.
#include "io/scratch.h"

#include "base/integer.h"
#include "base/machine/quota.h"

SCRATCH_SUITE(quota);

// Pairs of a path and its text, up to NULL.
static stc_quota quota_of(const char *const *files) {
    for (; *files; files += 2)
        put_text(files[0], "%s", files[1]);
    return stc_quota_read("membership", ".");
}

#define QUOTA_OF(...) quota_of((const char *[]){__VA_ARGS__, NULL})

// clang-format off
Test(quota, the_tightest_limit_on_the_way_up_counts) {
    cr_assert_eq(stc_quota_read("membership", ".").memory_bytes, STC_TOO_MANY);
    stc_quota quota = QUOTA_OF("membership", "1:name=other:/x\n0::/job/task\n",
                               "job/memory.max", "4096\n",
                               "job/cpu.max", "800000 100000\n",
                               "job/task/memory.max", "max\n",
                               "job/task/cpu.max", "250000 100000\n");
    cr_assert_eq(quota.cores, 3);
    cr_assert_eq(quota.memory_bytes, 4096);
}

Test(quota, so_it_does_under_version_1) {
    stc_quota quota = QUOTA_OF("membership", "5:cpu,cpuacct:/a/b\n4:memory:/job/task\n0::/\n",
                               "memory/job/memory.limit_in_bytes", "8192\n",
                               "memory/job/task/memory.limit_in_bytes", "9223372036854771712\n",
                               "cpu,cpuacct/a/cpu.cfs_quota_us", "125000\n",
                               "cpu,cpuacct/a/cpu.cfs_period_us", "50000\n",
                               "cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n",
                               "cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n");
    cr_assert_eq(quota.cores, 3);
    cr_assert_eq(quota.memory_bytes, 8192);
}

Test(quota, a_container_that_has_only_its_own_group_mounted_sees_those_below_and_above_it) {
    stc_quota quota = QUOTA_OF("membership", "4:memory:/docker/1f2e/task\n",
                               "memory/memory.limit_in_bytes", "8192\n",
                               "memory/task/memory.limit_in_bytes", "4096\n");
    cr_assert_eq(quota.memory_bytes, 4096);
    cr_assert_eq(quota.cores, STC_TOO_MANY);
    quota = QUOTA_OF("membership", "4:memory:/docker/1f2e\n",
                     "memory/memory.stat", "cache 7\nhierarchical_memory_limit 2048\n");
    cr_assert_eq(quota.memory_bytes, 2048);
}
// clang-format on
