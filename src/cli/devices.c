#include "console.h"
#include "options.h"
#include "results.h"

static json_t *describe(const stc_machine *machine) {
    return json_pack("{so si si si sI ss s[] s[ss*]}", "processor",
                     result_string(machine->processor), "cores", machine->cores, "hardware_threads",
                     machine->hardware_threads, "numa_nodes", machine->numa_nodes, "memory_bytes",
                     (json_int_t)machine->memory_bytes, "kernels", machine->kernels, "gpus",
                     "transports", "threads", stc_launcher_has_mpi() ? "mpi" : NULL);
}

static stc_status run(settings *s, stc_group *world) {
    (void)world;
    stc_machine machine;
    STC_TRY(stc_machine_describe(&machine));
    if (s->json)
        return result_print(describe(&machine));
    printf("processor   %s\n", machine.processor);
    printf("cores       %d, with %s\n", machine.cores,
           spell_amount(machine.hardware_threads, "hardware thread").text);
    printf("NUMA nodes  %d\n", machine.numa_nodes);
    printf("memory      %s\n", spell_bytes(machine.memory_bytes).text);
    printf("kernels     %s\n", machine.kernels);
    printf("GPUs        none: this version runs on the CPU\n");
    printf("transports  threads%s\n", stc_launcher_has_mpi() ? ", mpi" : "");
    return STC_OK;
}

const command devices_command = {
    .name = "devices",
    .mask = FOR_DEVICES,
    .summary = "list the cores, memory, kernels and transports in reach",
    .usage = "[--json]",
    .examples = "  stagecoach devices\n"
                "  taskset -c 0-3 stagecoach devices --json\n",
    .run = run,
};
