#include "base/machine/topology.h"

#include "base/integer.h"
#include "base/machine/quota.h"
#include "base/memory.h"
#include "base/status.h"

#include <errno.h>
#include <hwloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct stc_topology {
    hwloc_topology_t hwloc;
    hwloc_cpuset_t *shares;
    int share_count;
};

// hwloc honours control groups by itself, but not the affinity that a launcher gave us.
static void restrict_to_usable(hwloc_topology_t hwloc, const char *bus_id) {
    hwloc_cpuset_t usable = hwloc_bitmap_alloc();
    if (!usable)
        return;
    if (!hwloc_topology_is_thissystem(hwloc) ||
        hwloc_get_cpubind(hwloc, usable, HWLOC_CPUBIND_THREAD))
        hwloc_bitmap_fill(usable);
    hwloc_obj_t device = bus_id ? hwloc_get_pcidev_by_busidstring(hwloc, bus_id) : NULL;
    hwloc_obj_t near = device ? hwloc_get_non_io_ancestor_obj(hwloc, device) : NULL;
    if (near && hwloc_bitmap_intersects(usable, near->cpuset))
        hwloc_bitmap_and(usable, usable, near->cpuset);
    hwloc_topology_restrict(hwloc, usable, 0);
    hwloc_bitmap_free(usable);
}

// Devices take time to find, so hwloc leaves them out unless it is asked.
static int read_layout(hwloc_topology_t hwloc, bool with_devices) {
    if (with_devices)
        hwloc_topology_set_type_filter(hwloc, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
#if HWLOC_API_VERSION >= 0x20100
    // Linux itself says where they are. This plugin adds only their names, and leaks them.
    hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "pci");
#endif
    return hwloc_topology_load(hwloc);
}

stc_status stc_topology_load_near(const char *bus_id, stc_topology **out_topology) {
    stc_topology *topology = stc_allocate(1, sizeof *topology);
    if (!topology)
        return stc_out_of_memory();
    if (hwloc_topology_init(&topology->hwloc) || read_layout(topology->hwloc, bus_id != NULL)) {
        stc_status status =
            stc_fail(STC_FAILED, "hwloc cannot read this machine's layout: %s", strerror(errno));
        stc_topology_destroy(topology);
        return status;
    }
    restrict_to_usable(topology->hwloc, bus_id);
    *out_topology = topology;
    return STC_OK;
}

stc_status stc_topology_load(stc_topology **out_topology) {
    return stc_topology_load_near(NULL, out_topology);
}

static void free_shares(stc_topology *topology) {
    for (int i = 0; i < topology->share_count; i++)
        hwloc_bitmap_free(topology->shares[i]);
    stc_free(topology->shares);
    topology->shares = NULL;
    topology->share_count = 0;
}

void stc_topology_destroy(stc_topology *topology) {
    if (!topology)
        return;
    free_shares(topology);
    if (topology->hwloc)
        hwloc_topology_destroy(topology->hwloc);
    stc_free(topology);
}

static int count_of(const stc_topology *topology, hwloc_obj_type_t type) {
    return hwloc_get_nbobjs_by_type(topology->hwloc, type);
}

stc_machine stc_topology_machine(const stc_topology *topology) {
    hwloc_obj_t root = hwloc_get_root_obj(topology->hwloc);
    stc_quota quota = stc_quota_read("/proc/self/cgroup", "/sys/fs/cgroup");
    int threads = count_of(topology, HWLOC_OBJ_PU);
    int cores = count_of(topology, HWLOC_OBJ_CORE);
    int64_t memory = root->total_memory ? (int64_t)root->total_memory : STC_TOO_MANY;
    stc_machine machine = {
        .cores = (int)stc_min(cores > 0 ? cores : threads, quota.cores),
        .hardware_threads = threads,
        .numa_nodes = count_of(topology, HWLOC_OBJ_NUMANODE),
        .memory_bytes = stc_min(memory, quota.memory_bytes),
    };
    hwloc_obj_t package = hwloc_get_obj_by_type(topology->hwloc, HWLOC_OBJ_PACKAGE, 0);
    const char *model = hwloc_obj_get_info_by_name(package ? package : root, "CPUModel");
    snprintf(machine.processor, sizeof machine.processor, "%s", model ? model : "unknown");
    return machine;
}

stc_status stc_topology_share(stc_topology *topology, int threads) {
    free_shares(topology);
    if (threads > count_of(topology, HWLOC_OBJ_PU))
        return STC_OK;
    topology->shares = stc_allocate(threads, sizeof *topology->shares);
    if (!topology->shares)
        return stc_out_of_memory();
    topology->share_count = threads;

    // Whole cores where there are enough, so that no two threads share one core's vector units.
    hwloc_obj_type_t unit =
        threads <= count_of(topology, HWLOC_OBJ_CORE) ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU;
    int units = count_of(topology, unit);
    for (int thread = 0; thread < threads; thread++) {
        hwloc_cpuset_t share = topology->shares[thread] = hwloc_bitmap_alloc();
        if (!share)
            return stc_out_of_memory();
        for (int i = thread * units / threads; i < (thread + 1) * units / threads; i++)
            hwloc_bitmap_or(share, share,
                            hwloc_get_obj_by_type(topology->hwloc, unit, (unsigned)i)->cpuset);
    }
    return STC_OK;
}

const struct hwloc_bitmap_s *stc_topology_share_of(const stc_topology *topology, int thread) {
    return thread < topology->share_count ? topology->shares[thread] : NULL;
}

void stc_topology_bind(const stc_topology *topology, int thread) {
    // Binding only helps speed, so a system that refuses it is no error.
    hwloc_const_cpuset_t share = stc_topology_share_of(topology, thread);
    if (share)
        hwloc_set_cpubind(topology->hwloc, share, HWLOC_CPUBIND_THREAD);
}
