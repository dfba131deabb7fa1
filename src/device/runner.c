#include <stagecoach/runner.h>

#include "base/memory.h"
#include "device/executable.h"
#include "graph/eager.h"

struct stc_runner {
    stc_heap heap;
    const stc_graph *graph;
    bool is_eager;
    bool check_finite;
    stc_seed seed;
    void **memory; // by value index: the inputs', and that of the results that can be read
    int phases_run;

    stc_eager eager;

    stc_executable executable;
    STC_LIST(stc_argument) arguments;
    stc_device *device;
    stc_block *blocks;  // by argument; on the CPU those of inputs stay empty
    stc_block *mirrors; // by argument: an accelerator's results, in host memory
    void **addresses;   // by argument
    stc_block workspace;
    stc_replays replays;
};

static void **memory_of(const stc_runner *runner, stc_value value) {
    return &runner->memory[stc_index(runner->graph, value)];
}

static void add_result(stc_runner *runner, stc_value value) {
    const stc_graph *graph = runner->graph;
    int node = stc_info(graph, value)->node;
    if (node >= 0) {
        stc_phase phase = graph->nodes.items[node].backward ? STC_PHASE_INPUT : STC_PHASE_FORWARD;
        STC_PUSH(&runner->heap, &runner->arguments, (stc_argument){value, true, phase});
    }
}

static stc_status list_arguments(stc_runner *runner, const stc_runner_options *options) {
    const stc_graph *graph = runner->graph;
    for (int index = 1; index < graph->values.count; index++) {
        stc_value value = stc_value_at(graph, index);
        if (stc_info(graph, value)->node < 0) {
            STC_PUSH(&runner->heap, &runner->arguments, (stc_argument){.value = value});
            add_result(runner, stc_gradient(graph, value));
        }
    }
    for (int i = 0; i < options->output_count; i++) {
        STC_REQUIRE(stc_graph_has(graph, options->outputs[i]),
                    "output %d is not a value of the graph", i);
        add_result(runner, options->outputs[i]);
    }
    return stc_heap_status(&runner->heap);
}

static bool is_accelerated(const stc_runner *runner) {
    return runner->device->backend->accelerator != NULL;
}

static stc_status allocate_argument(stc_runner *runner, int a) {
    const stc_argument *argument = a < STC_FIRST_VALUE_ARGUMENT
                                       ? NULL
                                       : &runner->arguments.items[a - STC_FIRST_VALUE_ARGUMENT];
    if (argument && !argument->result && !is_accelerated(runner))
        return STC_OK;
    // At least a byte, so that an empty result has an address too.
    int64_t bytes = runner->executable.arguments[a].bytes + (argument != NULL);
    STC_TRY(stc_device_reserve(runner->device, &runner->blocks[a], bytes));
    runner->addresses[a] = runner->blocks[a].data;
    if (!argument || !argument->result)
        return STC_OK;
    if (is_accelerated(runner))
        STC_TRY(stc_reserve_on_host(runner->device, &runner->mirrors[a], bytes));
    *memory_of(runner, argument->value) =
        is_accelerated(runner) ? runner->mirrors[a].data : runner->blocks[a].data;
    return STC_OK;
}

static stc_status ask_listeners(void *context, double waited_seconds) {
    (void)waited_seconds;
    const stc_graph *graph = ((const stc_runner *)context)->graph;
    for (int i = 0; i < graph->listeners.count; i++)
        if (graph->listeners.items[i].poll)
            STC_TRY(graph->listeners.items[i].poll(graph->listeners.items[i].context));
    return STC_OK;
}

static stc_status compile(stc_runner *runner, const stc_runner_options *options) {
    STC_TRY(list_arguments(runner, options));
    stc_compile_options compiling = {
        .arguments = runner->arguments.items,
        .argument_count = runner->arguments.count,
        .retain = true,
        .shuffle = options->shuffle,
    };
    STC_TRY(stc_find_backend(options->device, &compiling.backend));
    const stc_executable *executable = &runner->executable;
    STC_TRY(stc_compile(runner->graph, &compiling, &runner->heap, &runner->executable));
    runner->blocks = STC_NEW(&runner->heap, stc_block, executable->argument_count);
    runner->mirrors = STC_NEW(&runner->heap, stc_block, executable->argument_count);
    runner->addresses = STC_NEW(&runner->heap, void *, executable->argument_count);
    if (!runner->blocks || !runner->mirrors || !runner->addresses)
        return stc_out_of_memory();

    int threads = options->threads ? options->threads : 1;
    STC_TRY(compiling.backend->open(
        &(stc_device_options){.threads.threads = threads, .gpu = options->gpu}, &runner->device));
    runner->device->watchdog = ask_listeners;
    runner->device->watchdog_context = runner;
    for (int a = 0; a < executable->argument_count; a++)
        STC_TRY(allocate_argument(runner, a));
    return stc_device_reserve(runner->device, &runner->workspace,
                              stc_workspace_bytes(executable->workspace, threads));
}

static stc_status prepare(stc_runner *runner, const stc_runner_options *options) {
    const stc_graph *graph = runner->graph;
    if (options->eager) {
        STC_TRY(stc_eager_prepare(graph, options->shuffle, &runner->heap, &runner->eager));
        runner->memory = runner->eager.data;
    } else {
        runner->memory = STC_NEW(&runner->heap, void *, graph->values.count);
        if (!runner->memory)
            return stc_out_of_memory();
        STC_TRY(compile(runner, options));
    }
    if (graph->seed.id)
        *memory_of(runner, graph->seed) = &runner->seed;
    return STC_OK;
}

stc_status stc_runner_create(const stc_graph *graph, const stc_runner_options *options,
                             stc_runner **out_runner) {
    const stc_runner_options given = options ? *options : (stc_runner_options){0};
    STC_TRY(stc_graph_status(graph));
    STC_REQUIRE(!graph->region, "stc_checkpoint_begin has no stc_checkpoint_end");
    STC_REQUIRE(given.threads >= 0, "threads is %d; it must not be negative", given.threads);
    STC_REQUIRE(given.eager || !given.check_finite, "check_finite needs an eager runner");
    STC_REQUIRE(!given.eager || given.device == STC_CPU, "an eager runner runs on the CPU alone");
    stc_runner *runner = stc_allocate(1, sizeof *runner);
    if (!runner)
        return stc_out_of_memory();
    runner->graph = graph;
    runner->is_eager = given.eager;
    runner->check_finite = given.check_finite;
    stc_status status = prepare(runner, &given);
    if (status)
        stc_runner_destroy(runner);
    else
        *out_runner = runner;
    return status;
}

void stc_runner_destroy(stc_runner *runner) {
    if (!runner)
        return;
    if (runner->device) {
        stc_replays_clear(&runner->replays, runner->device);
        for (int a = 0; a < runner->executable.argument_count; a++) {
            stc_device_release(runner->device, &runner->blocks[a]);
            stc_release_on_host(runner->device, &runner->mirrors[a]);
        }
        stc_device_release(runner->device, &runner->workspace);
        runner->device->backend->close(runner->device);
    }
    stc_heap_clear(&runner->heap);
    stc_free(runner);
}

stc_status stc_runner_bind(stc_runner *runner, stc_value input, void *data) {
    STC_REQUIRE(stc_graph_has(runner->graph, input) && stc_info(runner->graph, input)->node < 0,
                "only a value from stc_input can be bound, and only one of the runner's graph");
    *memory_of(runner, input) = data;
    return STC_OK;
}

void stc_runner_seed(stc_runner *runner, uint64_t seed, int64_t step, int64_t first_row) {
    runner->seed = (stc_seed){seed, step, first_row};
}

// Copies the inputs that a phase reads to an accelerator, or what it writes back to the host.
static void copy_arguments(stc_runner *runner, stc_phase phase, bool back) {
    for (int i = 0; i < runner->arguments.count; i++) {
        int a = STC_FIRST_VALUE_ARGUMENT + i;
        const stc_argument *argument = &runner->arguments.items[i];
        const stc_argument_use *use = &runner->executable.arguments[a];
        void *host =
            argument->result ? runner->mirrors[a].data : *memory_of(runner, argument->value);
        if (back && use->written >> phase & 1U)
            runner->device->backend->copy(runner->device, host, runner->addresses[a], use->bytes);
        if (!back && !argument->result && use->touched >> phase & 1U)
            runner->device->backend->copy(runner->device, runner->addresses[a], host, use->bytes);
    }
}

static stc_status run_compiled(stc_runner *runner, stc_phase phase) {
    stc_device *device = runner->device;
    stc_frame frame = {.arguments = runner->addresses,
                       .workspace = runner->workspace.data,
                       .replays = &runner->replays};
    if (!is_accelerated(runner)) {
        for (int i = 0; i < runner->arguments.count; i++)
            if (!runner->arguments.items[i].result)
                runner->addresses[STC_FIRST_VALUE_ARGUMENT + i] =
                    *memory_of(runner, runner->arguments.items[i].value);
        return stc_executable_run(&runner->executable, phase, device, &frame);
    }
    // While a collective waits, loading a kernel can deadlock, and a copy to the caller's memory
    // would wait with no deadline.
    frame.capture_only = true;
    STC_TRY(stc_executable_run(&runner->executable, phase, device, &frame));
    frame.capture_only = false;
    copy_arguments(runner, phase, false);
    STC_TRY(stc_executable_run(&runner->executable, phase, device, &frame));
    STC_TRY(device->backend->synchronize(device));
    copy_arguments(runner, phase, true);
    return device->backend->synchronize(device);
}

static stc_status run_phase(stc_runner *runner, stc_phase phase) {
    const stc_graph *graph = runner->graph;
    for (int id = 1, input = 0; id < graph->values.count; id++) {
        const stc_value_info *value = &graph->values.items[id];
        if (value->node >= 0)
            continue;
        STC_REQUIRE(runner->memory[id] || !stc_type_elements(value->type),
                    "input %d, of %s, has no memory; give it some with stc_runner_bind", input,
                    stc_type_describe(value->type).text);
        input += id != stc_index(graph, graph->seed);
    }
    return runner->is_eager ? stc_eager_run(&runner->eager, phase, runner->check_finite)
                            : run_compiled(runner, phase);
}

// A failure reaches the other ranks, and ends this one's exchanges before their memory can be
// freed.
static stc_status run(stc_runner *runner, stc_phase phase) {
    stc_status status = run_phase(runner, phase);
    for (int i = 0; status && i < runner->graph->listeners.count; i++) {
        const stc_listener *listener = &runner->graph->listeners.items[i];
        listener->notify(listener->context, stc_status_copy(status));
    }
    return status;
}

stc_status stc_runner_forward(stc_runner *runner) {
    runner->phases_run = 0;
    STC_TRY(run(runner, STC_PHASE_FORWARD));
    runner->phases_run = 1;
    return STC_OK;
}

stc_status stc_runner_backward(stc_runner *runner) {
    STC_REQUIRE(runner->graph->backward, "the graph has no backward; call stc_differentiate");
    STC_REQUIRE(runner->phases_run > 0, "backward needs a forward to have run");
    runner->phases_run = 1;
    STC_TRY(run(runner, STC_PHASE_INPUT));
    runner->phases_run = 2;
    return STC_OK;
}

stc_status stc_runner_read(const stc_runner *runner, stc_value value, stc_tensor *out_tensor) {
    const stc_graph *graph = runner->graph;
    STC_REQUIRE(value.id, "an absent value cannot be read");
    STC_REQUIRE(stc_graph_has(graph, value), "the value belongs to another graph");
    const stc_value_info *info = stc_info(graph, value);
    void *data = *memory_of(runner, runner->is_eager ? info->storage : value);
    STC_REQUIRE(data || !stc_type_bytes(info->type),
                "the value is not in memory; bind it, or list it in the runner's outputs");
    STC_REQUIRE(info->node < 0 || runner->phases_run > graph->nodes.items[info->node].backward,
                "the value has not been computed yet");
    *out_tensor = (stc_tensor){info->type, data};
    return STC_OK;
}

int64_t stc_runner_bytes(const stc_runner *runner) {
    return runner->is_eager ? runner->eager.bytes
                            : runner->device->allocated_bytes - runner->workspace.bytes;
}
