#include "device/executable.h"

#include "base/integer.h"
#include "base/memory.h"
#include "ops/loss/sliced_head.h"
#include "ops/ops.h"
#include "ops/sliced_matmul.h"
#include "ops/storage/decode.h"

stc_workspace stc_workspace_cover(stc_workspace a, stc_workspace b) {
    return (stc_workspace){stc_max(a.shared_bytes, b.shared_bytes),
                           stc_max(a.thread_bytes, b.thread_bytes)};
}

int64_t stc_workspace_bytes(stc_workspace workspace, int threads) {
    return stc_size_add(workspace.shared_bytes, stc_size_multiply(workspace.thread_bytes, threads));
}

// Totals what the steps ask for.
static void total_requirements(stc_executable *executable) {
    const stc_graph *graph = executable->graph;
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        for (int s = executable->start[phase]; s < executable->start[phase + 1]; s++) {
            stc_step *step = &executable->steps[s];
            executable->cost[phase] += stc_node_cost(graph, step->node);
            if (step->fusion == STC_FUSE_ACTIVATION || step->fusion == STC_FUSE_ACTIVATION_GRADIENT)
                executable->cost[phase] += stc_node_cost(graph, step->fused);
            stc_workspace own = {stc_round_up(step->choice.shared_bytes, STC_ALIGNMENT),
                                 stc_round_up(step->choice.workspace_bytes, STC_ALIGNMENT)};
            executable->workspace = stc_workspace_cover(executable->workspace, own);

            // Only a parameter stays the same long enough to be worth prepacking.
            if (step->choice.prepacked_input < 0)
                continue;
            stc_value weight = step->node->inputs[step->choice.prepacked_input];
            if (stc_info(graph, weight)->node < 0 &&
                stc_info(graph, weight)->kind == STC_INPUT_PARAMETER)
                executable->arguments[executable->places[stc_index(graph, weight)].argument]
                    .wants_prepacked = true;
            else
                step->choice.prepacked_input = -1;
        }
    }
}

// A back end that adds a weight's gradient in the matmul can run the same launch without adding.
static void find_stores(stc_executable *executable) {
    const stc_graph *graph = executable->graph;
    for (int s = 0; s < executable->start[STC_PHASE_COUNT]; s++) {
        const stc_step *step = &executable->steps[s];
        const stc_op *op = step->node->op;
        if (step->fusion != STC_FUSE_ACCUMULATE ||
            (op != &stc_op_linear_gradient && op != &stc_op_sliced_matmul &&
             op != &stc_op_sliced_head_gradient && !stc_op_is_head(op)))
            continue;
        stc_value sum = stc_info(graph, step->result)->storage;
        int uses = 0;
        for (const stc_node *node = graph->nodes.items;
             node < graph->nodes.items + graph->nodes.count; node++)
            for (int i = 0; i < node->input_count; i++)
                uses += node->inputs[i].id == sum.id;
        if (uses == 1 && sum.id == step->result.id && stc_info(graph, sum)->node < 0)
            executable->arguments[executable->places[stc_index(graph, sum)].argument].can_store =
                true;
    }
}

static bool makes_any(const stc_graph *graph, const stc_step *step, const bool *values) {
    bool makes =
        values[stc_storage_index(graph, step->result)] ||
        (step->fusion == STC_FUSE_ACTIVATION && values[stc_storage_index(graph, step->extra)]);
    for (int i = 1; i < step->node->output_count; i++)
        makes |= values[stc_storage_index(graph, step->node->outputs[i])];
    return makes;
}

static stc_status find_steps_for_results(stc_executable *executable) {
    const stc_graph *graph = executable->graph;
    bool *needed = stc_allocate(graph->values.count, sizeof *needed); // by the backward
    if (!needed)
        return stc_out_of_memory();
    for (int i = 0; i < executable->output_copies.count; i++)
        if (executable->output_copies.items[i].phase != STC_PHASE_FORWARD)
            needed[stc_storage_index(graph, executable->output_copies.items[i].value)] = true;
    for (int s = executable->start[STC_PHASE_COUNT] - 1; s >= 0; s--) {
        stc_step *step = &executable->steps[s];
        step->only_for_results = s < executable->start[STC_PHASE_INPUT] && !step->node->queue &&
                                 !makes_any(graph, step, needed);
        if (step->only_for_results) {
            executable->cost_of_results += stc_node_cost(graph, step->node);
            continue;
        }
        for (int i = 0; i < step->node->input_count; i++)
            needed[stc_storage_index(graph, step->node->inputs[i])] = true;
        needed[stc_storage_index(graph, step->extra)] = true;
        needed[0] = false; // the absent value
    }
    stc_free(needed);
    return STC_OK;
}

stc_status stc_compile(const stc_graph *graph, const stc_compile_options *options, stc_heap *heap,
                       stc_executable *out_executable) {
    STC_TRY(stc_graph_status(graph));
    *out_executable = (stc_executable){.graph = graph};
    stc_value *wanted = STC_NEW(heap, stc_value, options->argument_count);
    if (!wanted)
        return stc_out_of_memory();
    for (int i = 0; i < options->argument_count; i++)
        wanted[i] = options->arguments[i].value;

    stc_order_options ordering = {
        .wanted = wanted,
        .wanted_count = options->argument_count,
        .split = options->split,
        .shuffle = options->shuffle,
    };
    stc_order order;
    STC_TRY(stc_graph_order(graph, &ordering, heap, &order));
    STC_TRY(stc_choose_steps(out_executable, &order, options, heap));
    STC_TRY(stc_place_values(out_executable, options, heap));
    total_requirements(out_executable);
    find_stores(out_executable);
    return find_steps_for_results(out_executable);
}

void stc_step_launch(const stc_graph *graph, const stc_step *step, stc_launch *out_launch) {
    out_launch->op = step->node->op;
    stc_node_call(graph, step->node, &out_launch->call);
    out_launch->fusion = step->fusion;
    out_launch->weight_format = STC_STORAGE_DECLARED;
    if (step->decode) {
        const stc_decode_attributes *weight = step->decode->attributes;
        out_launch->weight_format = weight->format;
        out_launch->call.inputs[1].type = weight->type;
    }
    if (step->fusion == STC_FUSE_ACCUMULATE)
        out_launch->call.outputs[0].type.dtype = stc_info(graph, step->result)->type.dtype;
    out_launch->fused_attributes = step->fused ? step->fused->attributes : NULL;
    out_launch->extra = NULL;
    out_launch->ignored_rows = 0;
    out_launch->prepacked = NULL;
    out_launch->workspace = out_launch->shared = NULL;
    out_launch->workspace_bytes = 0;
}
