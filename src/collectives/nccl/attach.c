// Putting the NCCL transport under a group, and taking it away again.
#include "collectives/nccl/nccl.h"

#include <stagecoach/consensus.h>
#include <stagecoach/launcher.h>
#include <stagecoach/random.h>

#include "base/memory.h"
#include "collectives/nccl/endpoint.h"
#include "collectives/nccl/environment.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Earlier ones have a race in making non-blocking communicators, can hang in an abort, and do not
// order the launches of several communicators.
enum { OLDEST_VERSION = NCCL_VERSION(2, 26, 2) };
_Static_assert(NCCL_VERSION_CODE >= OLDEST_VERSION, "nccl.h is older than cmake/cuda.cmake allows");

typedef struct gpu_identity {
    uint64_t machine;
    char bus_id[sizeof((stc_gpu){0}).bus_id];
} gpu_identity;

typedef struct version_name {
    char text[40];
} version_name;

// Up to 2.8, a code had one digit for the minor version.
static version_name name_version(int code) {
    int major_unit = code < NCCL_VERSION(2, 9, 0) ? 1000 : 10000;
    version_name name;
    snprintf(name.text, sizeof name.text, "%d.%d.%d", code / major_unit, code % major_unit / 100,
             code % 100);
    return name;
}

// The version comes first, since an old NCCL may lack some of the other functions.
static stc_status load(stc_nccl_library *out_nccl) {
    stc_library library = {"NCCL", "libnccl.so.2", STC_NCCL_FOLDER,
                           STC_LIBRARY_NAME(ncclGetVersion)};
    __typeof__(ncclGetVersion) *get_version = NULL;
    STC_TRY(stc_library_load(&library, &get_version));
    int version = 0;
    STC_REQUIRE(get_version(&version) == ncclSuccess && version >= OLDEST_VERSION,
                "NCCL is version %s, which can hang as it starts or aborts; install %s or newer, "
                "and put its folder first in LD_LIBRARY_PATH",
                name_version(version).text, name_version(OLDEST_VERSION).text);
    library.names = STC_NCCL_FUNCTIONS(STC_LIBRARY_NAME);
    return stc_library_load(&library, out_nccl);
}

bool stc_launcher_has_nccl(void) {
    stc_nccl_library nccl;
    stc_status status = load(&nccl);
    bool loaded = !status;
    stc_status_free(status);
    return loaded;
}

// Tells machines apart by what NCCL does: its variable, or else the host's name and its boot.
static uint64_t identify_machine(void) {
    const char *given = getenv("NCCL_HOSTID");
    if (given)
        return stc_random_derive_name(0, given);
    char name[256] = "";
    char boot[64] = "";
    gethostname(name, sizeof name - 1);
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        if (read(file, boot, sizeof boot - 1) < 0)
            boot[0] = '\0';
        close(file);
    }
    return stc_random_derive_name(stc_random_derive_name(1, name), boot);
}

static stc_status prepare(stc_group *group, int gpu, gpu_identity *own,
                          stc_nccl_endpoint **out_endpoint) {
    stc_gpu description;
    STC_TRY(stc_gpu_describe(gpu, &description));
    own->machine = identify_machine();
    memcpy(own->bus_id, description.bus_id, sizeof own->bus_id);
    stc_nccl_library nccl;
    STC_TRY(stc_nccl_order_launches());
    STC_TRY(load(&nccl));
    return stc_nccl_endpoint_create(group->transport, gpu, &nccl, out_endpoint);
}

static stc_status refuse_shared_gpus(stc_group *group, gpu_identity *gpus) {
    STC_TRY(stc_group_gather_bytes(group, "the ranks' GPUs", gpus, sizeof *gpus));
    for (int rank = 1; rank < group->size; rank++)
        for (int other = 0; other < rank; other++)
            STC_REQUIRE(gpus[rank].machine != gpus[other].machine ||
                            strcmp(gpus[rank].bus_id, gpus[other].bus_id) != 0,
                        "ranks %d and %d are both on the GPU at %s, and NCCL needs one for each; "
                        "start no more processes on a machine than it has GPUs, or start one "
                        "process, whose ranks then share a GPU as threads",
                        other, rank, gpus[rank].bus_id);
    return STC_OK;
}

// NCCL's own ways to finish wait for the other ranks with no deadline. An abort does not, but would
// drop data that a peer has yet to take, so the ranks first meet with nothing under way.
static void detach(stc_group *group) {
    stc_nccl_endpoint *endpoint = (stc_nccl_endpoint *)group->transport;
    char nothing = 0;
    stc_status status = stc_nccl_wait_all(endpoint);
    if (!status)
        status = stc_group_gather_bytes(group, "the end of the work on GPUs", &nothing, 0);
    stc_group_fail(group, status);
    stc_nccl_endpoint_destroy(endpoint);
}

stc_status stc_nccl_attach(stc_group *group, int gpu) {
    gpu_identity *gpus = stc_allocate(group->size, sizeof *gpus);
    stc_nccl_endpoint *endpoint = NULL;
    stc_status status = stc_group_settle(
        group, gpus ? prepare(group, gpu, &gpus[group->rank], &endpoint) : stc_out_of_memory());
    if (!status && endpoint)
        status = refuse_shared_gpus(group, gpus);
    stc_free(gpus);
    if (status || !endpoint) {
        stc_nccl_endpoint_destroy(endpoint);
        return status;
    }
    group->transport = &endpoint->transport;
    group->connect = stc_nccl_connect;
    group->start_as = stc_nccl_start;
    group->close = detach;
    return STC_OK;
}
