// The topology of a build without hwloc: it counts processors, and binds no thread.
#include "base/machine/topology.h"

#include "base/integer.h"
#include "base/machine/quota.h"
#include "base/memory.h"
#include "base/status.h"

#include <sched.h>
#include <unistd.h>

struct stc_topology {
    int processors;
};

stc_status stc_topology_load_near(const char *bus_id, stc_topology **out_topology) {
    (void)bus_id;
    stc_topology *topology = *out_topology = stc_allocate(1, sizeof *topology);
    if (!topology)
        return stc_out_of_memory();
    cpu_set_t affinity;
    topology->processors = sched_getaffinity(0, sizeof affinity, &affinity)
                               ? (int)sysconf(_SC_NPROCESSORS_ONLN)
                               : CPU_COUNT(&affinity);
    return STC_OK;
}

stc_status stc_topology_load(stc_topology **out_topology) {
    return stc_topology_load_near(NULL, out_topology);
}

void stc_topology_destroy(stc_topology *topology) {
    stc_free(topology);
}

stc_machine stc_topology_machine(const stc_topology *topology) {
    stc_quota quota = stc_quota_read("/proc/self/cgroup", "/sys/fs/cgroup");
    return (stc_machine){
        .processor = "unknown",
        .cores = (int)stc_min(topology->processors, quota.cores),
        .hardware_threads = topology->processors,
        .numa_nodes = 1,
        .memory_bytes =
            stc_min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), quota.memory_bytes),
    };
}

stc_status stc_topology_share(stc_topology *topology, int threads) {
    (void)topology, (void)threads;
    return STC_OK;
}

const struct hwloc_bitmap_s *stc_topology_share_of(const stc_topology *topology, int thread) {
    (void)topology, (void)thread;
    return NULL;
}

void stc_topology_bind(const stc_topology *topology, int thread) {
    (void)topology, (void)thread;
}
