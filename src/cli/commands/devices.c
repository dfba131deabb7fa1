#include "cli/options/options.h"
#include "cli/output/results.h"

typedef struct machine_info {
    stc_machine machine;
    stc_gpu gpus[MOST_GPUS];
    int gpu_count;
    stc_status why_no_gpu;
} machine_info;

static stc_status describe_machine(machine_info *found) {
    STC_TRY(stc_machine_describe(&found->machine));
    int count = 0;
    found->why_no_gpu = stc_gpu_count(&count);
    for (; !found->why_no_gpu && found->gpu_count < count && found->gpu_count < MOST_GPUS;
         found->gpu_count++)
        STC_TRY(stc_gpu_describe(found->gpu_count, &found->gpus[found->gpu_count]));
    return STC_OK;
}

static json_t *gpus_as_json(const machine_info *found) {
    json_t *gpus = json_array();
    for (const stc_gpu *gpu = found->gpus; gpu < found->gpus + found->gpu_count; gpu++)
        json_array_append_new(gpus,
                              json_pack("{so so si sI}", "name", result_string(gpu->name), "bus_id",
                                        result_string(gpu->bus_id), "capability", gpu->capability,
                                        "memory_bytes", (json_int_t)gpu->memory_bytes));
    return gpus;
}

static json_t *machine_info_as_json(const machine_info *found) {
    const stc_machine *machine = &found->machine;
    const char *why = found->why_no_gpu ? stc_status_message(found->why_no_gpu) : NULL;
    // clang-format off
    return json_pack("{so si si si sI ss so so s[sss*s*]}",
                     "processor", result_string(machine->processor),
                     "cores", machine->cores,
                     "hardware_threads", machine->hardware_threads,
                     "numa_nodes", machine->numa_nodes,
                     "memory_bytes", (json_int_t)machine->memory_bytes,
                     "kernels", machine->kernels,
                     "gpus", gpus_as_json(found),
                     "why_no_gpu", result_string(why),
                     "transports", "threads", "shared-memory",
                                   stc_launcher_has_mpi() ? "mpi" : NULL,
                                   stc_launcher_has_nccl() ? "nccl" : NULL);
    // clang-format on
}

static void print_machine_info(const machine_info *found) {
    const stc_machine *machine = &found->machine;
    printf("processor   %s\n", machine->processor);
    printf("cores       %d, with %s\n", machine->cores,
           stc_format_amount(machine->hardware_threads, "hardware thread").text);
    printf("NUMA nodes  %d\n", machine->numa_nodes);
    printf("memory      %s\n", stc_format_bytes(machine->memory_bytes).text);
    printf("kernels     %s\n", machine->kernels);
    if (found->why_no_gpu)
        printf("GPUs        none: %s\n", stc_status_message(found->why_no_gpu));
    for (int index = 0; index < found->gpu_count; index++) {
        const stc_gpu *gpu = &found->gpus[index];
        printf("cuda:%-6d %s, sm_%d, %s, at %s\n", index, gpu->name, gpu->capability,
               stc_format_bytes(gpu->memory_bytes).text, gpu->bus_id);
    }
    printf("transports  threads, shared-memory%s%s\n", stc_launcher_has_mpi() ? ", mpi" : "",
           stc_launcher_has_nccl() ? ", nccl" : "");
}

static stc_status run(settings *s, stc_group *world) {
    (void)world;
    machine_info found = {0};
    stc_status status = describe_machine(&found);
    if (!status && s->json)
        status = result_print(machine_info_as_json(&found));
    else if (!status)
        print_machine_info(&found);
    stc_status_free(found.why_no_gpu);
    return status;
}

const command devices_command = {
    .name = "devices",
    .mask = FOR_DEVICES,
    .summary = "list the cores, memory, kernels, GPUs and transports",
    .usage = "[--json]",
    .examples = "  stagecoach devices\n"
                "  taskset -c 0-3 stagecoach devices --json\n",
    .solitary = true,
    .run = run,
};
