// The processors and memory that this process may use, and the placing of threads on them.
#ifndef STC_BASE_MACHINE_TOPOLOGY_H
#define STC_BASE_MACHINE_TOPOLOGY_H

#include <stagecoach/machine.h>

struct hwloc_bitmap_s;

typedef struct stc_topology stc_topology;

STC_MUST_USE stc_status stc_topology_load(stc_topology **out_topology);

// The same, narrowed to the processors nearest to a PCI device such as "0000:1A:00.0". It is not
// narrowed if the device is NULL or unknown, or if this process may use none of them.
STC_MUST_USE stc_status stc_topology_load_near(const char *bus_id, stc_topology **out_topology);

void stc_topology_destroy(stc_topology *topology);

// All but `kernels`.
stc_machine stc_topology_machine(const stc_topology *topology);

// Splits the processors among `threads` threads. Neighbours get neighbouring shares, so a rank's
// threads have caches and a NUMA node in common. The shares cover all processors, so two small runs
// on a large machine do not crowd onto its first cores. With more threads than processors there are
// no shares, and the system moves threads to where there is room.
STC_MUST_USE stc_status stc_topology_share(stc_topology *topology, int threads);

// A thread's share, or NULL.
const struct hwloc_bitmap_s *stc_topology_share_of(const stc_topology *topology, int thread);

// Binds the calling thread to its share, if it has one. Any thread may call it.
void stc_topology_bind(const stc_topology *topology, int thread);

#endif
