// Turns nodes into steps. A node takes in the next reader of its first output where the back end
// has one kernel for both. The reader then runs early, so its other operand must be ready by then.
// A kernel that can read a weight as it is stored takes in the node that decodes it.
#include "device/executable.h"

#include "graph/sum.h"
#include "graph/view.h"
#include "ops/ops.h"

#include <string.h>

typedef struct usage {
    int readers; // nodes that read it, and arguments that want it
    int writers; // nodes that update it
    int first;   // the position of the first such node, counted from 1
    int ready;   // the position, counted from 1, of the step that makes it; 0 for an input
} usage;

typedef struct fuser {
    const stc_graph *graph;
    const stc_backend *backend;
    const stc_order *order;
    usage *usages; // by value index
    bool *taken;   // by position
} fuser;

static const stc_node *node_at(const fuser *f, int position) {
    return &f->graph->nodes.items[f->order->nodes[position]];
}

static void mark_ready(const fuser *f, const stc_node *node, int position) {
    for (int i = 0; i < node->output_count; i++)
        f->usages[stc_index(f->graph, node->outputs[i])].ready = position + 1;
}

static int storage_of(const fuser *f, stc_value value) {
    return stc_storage_index(f->graph, value);
}

// Reading a view is reading its storage. The view itself reads nothing.
static void count_readers(const fuser *f, const stc_compile_options *options) {
    for (int i = 0; i < options->argument_count; i++)
        f->usages[storage_of(f, options->arguments[i].value)].readers++;
    for (int position = f->order->start[STC_PHASE_COUNT] - 1; position >= 0; position--) {
        const stc_node *node = node_at(f, position);
        mark_ready(f, node, position);
        for (int i = 0; !stc_op_is_view(node->op) && i < node->input_count; i++) {
            f->usages[storage_of(f, node->inputs[i])].readers++;
            f->usages[storage_of(f, node->inputs[i])].writers += (int)(node->op->updates >> i & 1U);
            f->usages[storage_of(f, node->inputs[i])].first = position + 1;
        }
    }
}

// The step that `node` and `reader` would make together. Its fusion is nothing if they make none.
static stc_step pair(const fuser *f, const stc_node *node, const stc_node *reader) {
    stc_value link = node->outputs[0];
    bool link_is_first = storage_of(f, reader->inputs[0]) == stc_index(f->graph, link);
    stc_step step = {.node = node,
                     .fused = reader,
                     .result = reader->outputs[0],
                     .extra = reader->inputs[link_is_first]};
    if (reader->op == &stc_op_activation) {
        step.fusion = STC_FUSE_ACTIVATION;
        step.result = link;
        step.extra = reader->outputs[0];
    } else if (f->usages[stc_index(f->graph, link)].readers > 1 ||
               stc_type_elements(stc_info(f->graph, step.extra)->type) !=
                   stc_type_elements(stc_info(f->graph, link)->type)) {
        step.fusion = STC_FUSE_NOTHING;
    } else if (reader->op == &stc_op_add) {
        step.fusion = STC_FUSE_ADD;
    } else if (reader->op == &stc_op_accumulate) {
        step.fusion = STC_FUSE_ACCUMULATE;
        step.result = step.extra;
    } else if (reader->op == &stc_op_activation_gradient && link_is_first) {
        step.fusion = STC_FUSE_ACTIVATION_GRADIENT;
    }
    return step;
}

static bool choose(const fuser *f, stc_step *step) {
    stc_launch launch;
    stc_step_launch(f->graph, step, &launch);
    step->choice = (stc_choice){.prepacked_input = -1};
    return f->backend->choose(&launch, &step->choice);
}

static bool try_fusing(const fuser *f, int position, int phase_end, stc_step *out_step) {
    const stc_node *node = node_at(f, position);
    int reader =
        node->output_count ? f->usages[stc_index(f->graph, node->outputs[0])].first - 1 : -1;
    if (reader < 0 || reader >= phase_end || f->taken[reader])
        return false;
    *out_step = pair(f, node, node_at(f, reader));
    int other_writers = f->usages[storage_of(f, out_step->extra)].writers -
                        (out_step->fusion == STC_FUSE_ACCUMULATE);
    bool ready =
        out_step->fusion == STC_FUSE_ACTIVATION ||
        (f->usages[stc_index(f->graph, out_step->extra)].ready <= position && other_writers == 0);
    if (out_step->fusion == STC_FUSE_NOTHING || !ready || !choose(f, out_step))
        return false;
    f->taken[reader] = true;
    mark_ready(f, out_step->fused, position);
    return true;
}

static stc_status choose_alone(const fuser *f, const stc_node *node, stc_step *out_step) {
    *out_step = (stc_step){.node = node, .result = node->outputs[0]};
    if (choose(f, out_step))
        return STC_OK;
    stc_call call;
    stc_node_call(f->graph, node, &call);
    return stc_fail(STC_INVALID, "the %s has no kernel for %s", f->backend->name,
                    stc_call_describe(node->op, &call).text);
}

// Lets the last of `count` steps take in the one that decodes its weight, which no other reads.
// Returns how many are left.
static int take_in_decoding(const stc_graph *graph, stc_step *steps, int count, stc_heap *heap) {
    stc_step *step = &steps[count - 1];
    if (!step->choice.decodes_weight)
        return count;
    const stc_value_info *weight = stc_info(graph, step->node->inputs[1]);
    if (!weight->rematerialized || weight->node < 0 || weight->type.dtype != STC_F32)
        return count;
    const stc_node *decode = &graph->nodes.items[weight->node];
    stc_step *maker = step;
    while (maker > steps && maker->node != decode)
        maker--;
    stc_node *copy = maker->node == decode ? stc_heap_copy(heap, step->node, sizeof *copy) : NULL;
    if (!copy)
        return count;
    copy->inputs[1] = decode->inputs[0];
    step->node = copy;
    step->decode = decode;
    step->choice.prepacked_input = -1;
    memmove(maker, maker + 1, (size_t)(step - maker) * sizeof *step);
    return count - 1;
}

stc_status stc_choose_steps(stc_executable *executable, const stc_order *order,
                            const stc_compile_options *options, stc_heap *heap) {
    const stc_graph *graph = executable->graph;
    fuser f = {
        .graph = graph,
        .backend = options->backend,
        .order = order,
        .usages = STC_NEW(heap, usage, graph->values.count),
        .taken = STC_NEW(heap, bool, graph->nodes.count),
    };
    executable->steps = STC_NEW(heap, stc_step, order->start[STC_PHASE_COUNT]);
    if (!f.usages || !f.taken || !executable->steps)
        return stc_out_of_memory();
    count_readers(&f, options);

    int count = 0;
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        for (int position = order->start[phase]; position < order->start[phase + 1]; position++) {
            const stc_node *node = node_at(&f, position);
            if (f.taken[position] || stc_op_is_view(node->op))
                continue;
            stc_step *step = &executable->steps[count++];
            if (!try_fusing(&f, position, order->start[phase + 1], step))
                STC_TRY(choose_alone(&f, node, step));
            count = take_in_decoding(graph, executable->steps, count, heap);
        }
        executable->start[phase + 1] = count;
    }
    return stc_heap_status(heap);
}
