#include "train/setup/hardware.h"

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/machine/quota.h"
#include "base/status.h"
#include "collectives/group.h"
#include "device/cpu/cpu.h"
#include "device/meta.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { MOST_GPUS = 1 << 16 };

// What a process needs beside its ranks: threads that save and read data, and memory for the
// tokenizer, for pieces on their way to and from files, and for aligning huge pages.
enum { HELPER_THREADS = 2 };
static const int64_t unplanned_bytes = 32 << 20;

// NVIDIA's figures: dense TFLOP/s, and GB/s in one direction. The network is that of a usual
// server.
static const struct gpu_kind {
    const char *name;
    const char *name_part; // what a real one's name holds
    int capability, gibibytes;
    double narrow_teraflops, wide_teraflops, memory, link, network;
} gpu_kinds[] = {
    {"a100-80gb", "A100", 80, 80, 312, 19.5, 2039, 300, 25}, // also stands for any that is unknown
    {"a100-40gb", "A100", 80, 40, 312, 19.5, 1555, 300, 25},
    {"h100-80gb", "H100", 90, 80, 989, 67, 3350, 450, 50},
    {"h200-141gb", "H200", 90, 141, 989, 67, 4800, 450, 50},
    {"b200-180gb", "B200", 100, 180, 2250, 75, 8000, 900, 50},
    {"l40s-48gb", "L40S", 89, 48, 362, 91.6, 864, 32, 25},
    {"rtx4090-24gb", "4090", 89, 24, 165, 82.6, 1008, 32, 12.5},
};

// The peak of a real GPU, by its name. The first match holds. A kind's figures are near enough to
// plan for its relatives, but not to measure them against.
static const struct gpu_peak {
    const char *pattern;
    double narrow_teraflops, wide_teraflops;
} gpu_peaks[] = {
    {"* MIG *", 0, 0},
    {"* A100[- ]*", 312, 19.5},
    {"* H100 PCIe", 756, 51},
    {"* H[12]00 NVL", 835, 60},
    {"* H100 *HBM3*", 989, 67},
    {"* H200", 989, 67},
    {"* GH200 *", 989, 67},
    {"* B200", 2250, 75},
    {"* L40S", 362, 91.6},
    {"* RTX 4090", 165, 82.6},
    {"*", 0, 0},
};

// The shares of a kind's figures that training reaches, and of the memory that the driver and NCCL
// leave.
static const double arithmetic_share = 0.45, bandwidth_share = 0.8, memory_share = 0.95;

static const stc_rates core_rates = {.operations = 80e9,
                                     .kernel_seconds = 0.5e-6,
                                     .memory = 12e9,
                                     .host_link = 6e9,
                                     .link = 6e9,
                                     .network = 1e9,
                                     .latency = 5e-6};

const char *stc_gpu_kind(int index) {
    return index >= 0 && index < STC_COUNT(gpu_kinds) ? gpu_kinds[index].name : NULL;
}

static stc_rates rates_of(const struct gpu_kind *kind, stc_dtype dtype, stc_cluster cluster) {
    double teraflops = dtype == STC_F32 ? kind->wide_teraflops : kind->narrow_teraflops;
    double link = cluster.link_bandwidth > 0 ? cluster.link_bandwidth : kind->link * 1e9;
    double network =
        cluster.network_bandwidth > 0 ? cluster.network_bandwidth : kind->network * 1e9;
    return (stc_rates){.operations = arithmetic_share * teraflops * 1e12,
                       .peak = teraflops * 1e12,
                       .kernel_seconds = 2e-6,
                       .memory = bandwidth_share * kind->memory * 1e9,
                       .host_link = bandwidth_share * 32e9,
                       .link = bandwidth_share * link,
                       .network = bandwidth_share * network,
                       .latency = 5e-6,
                       .processors = 1,
                       .threads = 1};
}

static stc_status describe_gpu(const stc_trainer_options *options, stc_cluster cluster,
                               stc_hardware *hardware) {
    char known[256] = "";
    for (const struct gpu_kind *kind = gpu_kinds; kind < gpu_kinds + STC_COUNT(gpu_kinds); kind++) {
        snprintf(known + strlen(known), sizeof known - strlen(known), ", %s", kind->name);
        if (strcmp(kind->name, cluster.gpu) != 0)
            continue;
        int64_t bytes =
            cluster.memory_bytes ? cluster.memory_bytes : (int64_t)kind->gibibytes << 30;
        hardware->backend = &stc_meta_backend;
        hardware->capability = kind->capability;
        hardware->kernel_bytes = stc_kernel_bytes(bytes);
        hardware->budget.gpu = (int64_t)(memory_share * (double)bytes) - hardware->kernel_bytes;
        hardware->rates = rates_of(kind, options->precision.parameters, cluster);
        return STC_OK;
    }
    return stc_fail(STC_INVALID, "'%s' is no known kind of GPU; there are %s", cluster.gpu,
                    known + 2);
}

// NCCL keeps up to 32 buffers of 12 MiB for each peer that it reaches over NVLink.
enum { MOST_NVLINK_PEERS = 7 };
static const int64_t peer_bytes = (int64_t)512 << 20;

static double peak_of(const char *name, stc_dtype dtype) {
    const struct gpu_peak *peak = gpu_peaks;
    while (fnmatch(peak->pattern, name, 0) != 0)
        peak++;
    return 1e12 * (dtype == STC_F32 ? peak->wide_teraflops : peak->narrow_teraflops);
}

static stc_status choose_gpu(const stc_trainer_options *options, stc_cluster cluster,
                             stc_hardware *hardware, stc_gpu *out_gpu) {
    int visible = 0;
    STC_TRY(stc_find_backend(STC_CUDA, &hardware->backend));
    STC_TRY(stc_gpu_count(&visible));
    for (int i = 0; i < options->gpu_count; i++)
        STC_REQUIRE(options->gpus[i] >= 0 && options->gpus[i] < visible,
                    "there is no GPU %d; this process sees GPUs 0 to %d", options->gpus[i],
                    visible - 1);
    int turn = options->world ? options->world->local_rank : 0;
    hardware->gpu = options->gpu_count ? options->gpus[turn % options->gpu_count] : turn % visible;
    STC_TRY(stc_gpu_describe(hardware->gpu, out_gpu));
    int kind = STC_COUNT(gpu_kinds) - 1;
    while (kind > 0 && !strstr(out_gpu->name, gpu_kinds[kind].name_part))
        kind--;
    hardware->rates = rates_of(&gpu_kinds[kind], options->precision.parameters, cluster);
    hardware->rates.peak = peak_of(out_gpu->name, options->precision.parameters);
    hardware->capability = out_gpu->capability;
    hardware->kernel_bytes = stc_kernel_bytes(out_gpu->memory_bytes);
    int64_t *free_bytes = &hardware->budget.gpu;
    STC_TRY(hardware->backend->accelerator->free_bytes(hardware->gpu, free_bytes));
    int64_t peers = options->world ? stc_min(options->world->size - 1, MOST_NVLINK_PEERS) : 0;
    *free_bytes -= stc_min(peers * peer_bytes, *free_bytes / 16);
    return STC_OK;
}

static stc_status count_cluster_ranks(const stc_cluster *cluster, stc_hardware *hardware) {
    int64_t gpus = stc_max(cluster->gpus, 1) * stc_max(cluster->nodes, 1);
    STC_REQUIRE(cluster->gpus >= 0 && cluster->nodes >= 0 && gpus <= MOST_GPUS,
                "a cluster has 1 to %d GPUs, not %d nodes of %d", MOST_GPUS, cluster->nodes,
                cluster->gpus);
    STC_REQUIRE(cluster->memory_bytes >= 0 && cluster->link_bandwidth >= 0 &&
                    cluster->network_bandwidth >= 0,
                "a cluster's memory and bandwidths must not be negative");
    hardware->world_size = gpus > 1 ? (int)gpus : 0; // one GPU is shared by threads
    hardware->rates.node_size = (int)stc_max(cluster->gpus, 1);
    hardware->budget.host = STC_TOO_MANY;
    return STC_OK;
}

static void count_world_ranks(const stc_trainer_options *options, stc_hardware *hardware) {
    int sharing = options->world->neighbours;
    hardware->world_size = options->world->size;
    // Only a launcher knows who shares a machine, and there the last such rank gives the count.
    hardware->budget.neighbours = sharing ? options->world->local_rank + 1 : 1;
    if (!hardware->backend->accelerator)
        hardware->rates.threads = options->threads ? options->threads
                                  : sharing ? (int)stc_max(1, hardware->machine.cores / sharing)
                                            : 1;
    hardware->most_threads = hardware->rates.threads;
}

// It comes before the layout, so it counts the most threads that the options allow.
static int64_t find_process_budget(const stc_trainer_options *options,
                                   const stc_hardware *hardware) {
    int64_t ranks = stc_max(options->ranks ? options->ranks : options->stage_count, 1) *
                    stc_max(options->replicas, 1) * stc_max(options->context_parallel, 1) *
                    stc_max(options->tensor_parallel, 1);
    int64_t threads = ranks * stc_max(options->threads, 1);
    if (options->world)
        threads = hardware->most_threads;
    else if (!hardware->backend->accelerator &&
             !(options->threads && (options->ranks || options->replicas)))
        threads = stc_max(threads, hardware->machine.cores);
    int64_t free_bytes = stc_ulimit_free_bytes(threads + HELPER_THREADS);
    return free_bytes < STC_TOO_MANY ? stc_max(free_bytes - unplanned_bytes, 1) : free_bytes;
}

stc_status stc_detect_hardware(const stc_trainer_options *options, const stc_cluster *cluster,
                               stc_local_hardware *out_local) {
    STC_REQUIRE(!cluster || !options->world, "a plan is for a world or for a cluster, not both");
    stc_hardware *h = &out_local->hardware;
    *h = (stc_hardware){.budget = {options->memory_limit ? options->memory_limit : STC_TOO_MANY,
                                   STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY},
                        .rates = core_rates};
    stc_gpu gpu = {0};
    if (cluster && cluster->gpu)
        STC_TRY(describe_gpu(options, *cluster, h));
    else if (cluster || options->device == STC_CUDA)
        STC_TRY(choose_gpu(options, cluster ? *cluster : (stc_cluster){0}, h, &gpu));
    else
        STC_TRY(stc_find_backend(options->device, &h->backend));
    STC_TRY(stc_topology_load_near(*gpu.bus_id ? gpu.bus_id : NULL, &out_local->topology));
    h->machine = stc_topology_machine(out_local->topology);
    if (!h->backend->accelerator)
        h->rates.processors = h->machine.cores;
    if (h->backend == &stc_cpu_backend)
        h->rates.operations *= stc_cpu_speedup(options->precision.parameters);
    if (h->backend->accelerator || !options->memory_limit) // a limit may count on swap
        h->budget.host = h->machine.memory_bytes;
    if (options->world)
        count_world_ranks(options, h);
    out_local->own_threads = h->most_threads;
    if (!cluster)
        h->budget.process = find_process_budget(options, h);
    return cluster ? count_cluster_ranks(cluster, h) : STC_OK;
}

stc_status stc_share_hardware(stc_group *world, stc_local_hardware *local) {
    static const char what[] = "the ranks' hardware";
    if (!world)
        return STC_OK;
    stc_hardware *hardware = &local->hardware;
    stc_budget *budget = &hardware->budget;
    int64_t *const bounds[] = {&budget->limit, &budget->gpu, &budget->host, &budget->process};
    for (int i = 0; i < STC_COUNT(bounds); i++) {
        int64_t negated = -*bounds[i];
        STC_TRY(stc_group_maximum(world, what, &negated));
        *bounds[i] = -negated;
    }
    int64_t last_local_rank = world->local_rank, most_threads = local->own_threads;
    STC_TRY(stc_group_maximum(world, what, &budget->neighbours));
    STC_TRY(stc_group_maximum(world, what, &last_local_rank));
    STC_TRY(stc_group_maximum(world, what, &most_threads));
    hardware->most_threads = (int)most_threads;

    // Unless the ranks fill one node after another, as they do not under `mpirun --map-by node`, no
    // two neighbours are known to share one.
    int node_size = (int)last_local_rank + 1;
    int64_t scattered = world->size > node_size && world->rank % node_size != world->local_rank;
    STC_TRY(stc_group_maximum(world, what, &scattered));
    hardware->rates.node_size = scattered ? 1 : node_size;
    return stc_group_broadcast_bytes(world, what, 0, &hardware->rates, sizeof hardware->rates);
}
