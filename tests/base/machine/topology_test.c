#include "support/expect.h"

#include "base/machine/topology.h"

#include <hwloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void expect_share(const stc_topology *topology, int thread, const char *processors) {
    char text[64];
    hwloc_bitmap_list_snprintf(text, sizeof text, stc_topology_share_of(topology, thread));
    cr_assert_str_eq(text, processors);
}

Test(topology, threads_get_whole_cores_and_neighbours_share_a_node) {
    setenv("HWLOC_SYNTHETIC", "package:2 [numa] core:4 pu:2", 1);
    stc_topology *topology = NULL;
    EXPECT_OK(stc_topology_load(&topology));
    cr_assert_eq(stc_topology_machine(topology).numa_nodes, 2);

    EXPECT_OK(stc_topology_share(topology, 2));
    expect_share(topology, 0, "0-7");
    expect_share(topology, 1, "8-15");
    EXPECT_OK(stc_topology_share(topology, 8));
    expect_share(topology, 3, "6-7");
    EXPECT_OK(stc_topology_share(topology, 16));
    expect_share(topology, 3, "3");
    EXPECT_OK(stc_topology_share(topology, 17));
    cr_assert_null(stc_topology_share_of(topology, 0));
    stc_topology_destroy(topology);
}

Test(topology, binding_takes_effect_and_a_narrow_affinity_is_kept) {
    stc_topology *topology = NULL;
    EXPECT_OK(stc_topology_load(&topology));
    EXPECT_OK(stc_topology_share(topology, stc_topology_machine(topology).hardware_threads));
    stc_topology_bind(topology, 0);
    stc_topology_destroy(topology);

    cpu_set_t affinity;
    cr_assert_eq(sched_getaffinity(0, sizeof affinity, &affinity), 0);
    cr_assert_eq(CPU_COUNT(&affinity), 1);
    stc_machine machine;
    EXPECT_OK(stc_machine_describe(&machine));
    cr_assert_eq(machine.hardware_threads, 1);
}

static void open_object(FILE *file, const char *type, int index, int processors, int nodes) {
    fprintf(file,
            "<object type=\"%s\" os_index=\"%d\" cpuset=\"0x%x\" complete_cpuset=\"0x%x\" "
            "nodeset=\"0x%x\" complete_nodeset=\"0x%x\">\n",
            type, index, processors, processors, nodes, nodes);
}

// Two packages of two cores, each with a NUMA node and a GPU behind a host bridge.
static void describe_two_packages(FILE *file) {
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n", file);
    open_object(file, "Machine", 0, 0xf, 3);
    for (int package = 0; package < 2; package++) {
        open_object(file, "Package", package, 3 << 2 * package, 1 << package);
        open_object(file, "NUMANode", package, 3 << 2 * package, 1 << package);
        fputs("</object>\n", file);
        for (int processor = 2 * package; processor < 2 * package + 2; processor++) {
            open_object(file, "PU", processor, 1 << processor, 1 << package);
            fputs("</object>\n", file);
        }
        int bus = package ? 0x9b : 0x1a;
        fprintf(file,
                "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
                "bridge_pci=\"0000:[%x-%x]\">\n<object type=\"PCIDev\" pci_busid=\"0000:%x:00.0\" "
                "pci_type=\"0302 [10de:2330] [10de:16c1] a1\"/>\n</object>\n</object>\n",
                bus, bus, bus);
    }
    fputs("</object>\n</topology>\n", file);
}

static void expect_near(const char *bus_id, const char *processors) {
    stc_topology *topology = NULL;
    EXPECT_OK(stc_topology_load_near(bus_id, &topology));
    EXPECT_OK(stc_topology_share(topology, 1));
    expect_share(topology, 0, processors);
    stc_topology_destroy(topology);
}

Test(topology, a_rank_gets_the_processors_near_its_gpu_unless_it_may_use_none_of_them) {
    char path[] = "/tmp/stagecoach-topology-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    cr_assert(file);
    describe_two_packages(file);
    cr_assert_eq(fclose(file), 0);
    setenv("HWLOC_XMLFILE", path, 1);
    expect_near("0000:1A:00.0", "0-1");
    expect_near("0000:9B:00.0", "2-3");
    expect_near("0000:55:00.0", "0-3");

    // As if a launcher had bound this process to processor 0, where the system lets it.
    cpu_set_t first = {{1}};
    if (sched_setaffinity(0, sizeof first, &first) == 0) {
        setenv("HWLOC_THISSYSTEM", "1", 1);
        expect_near("0000:1A:00.0", "0");
        expect_near("0000:9B:00.0", "0");
    }
    remove(path);
}
