#include "model/partition/mappings.h"

#include "graph/view.h"
#include "ops/local_part.h"
#include "ops/pieces.h"

#include <stagecoach/ops.h>

typedef struct mapping {
    stc_axis axis;
    int64_t outer;
    stc_value (*backward)(stc_graph *graph, const struct mapping *m, stc_value dy, stc_type x);
} mapping;

static void differentiate(stc_graph *graph, stc_backward *backward) {
    const mapping *m = backward->attributes;
    stc_value dy = backward->output_gradients[0];
    stc_type x = stc_value_type(graph, backward->inputs[1]);
    x.dtype = stc_value_type(graph, dy).dtype;
    backward->input_gradients[1] = m->backward(graph, m, dy, x);
}

static stc_value map(stc_graph *graph, stc_value x, stc_value y, mapping m) {
    return stc_with_gradient(graph, differentiate, &m, sizeof m, y, &x, 1);
}

// The ranks add up their shares of its gradient before anything is rounded.
static stc_value with_wide_gradient(stc_graph *graph, stc_value y) {
    if (y.id)
        stc_info(graph, y)->wide_gradient = true;
    return y;
}

int64_t stc_entries_before(stc_type type, int axis) {
    int64_t outer = 1;
    for (int a = 0; a < axis; a++)
        outer *= type.shape[a];
    return outer;
}

stc_value stc_take_part(stc_graph *graph, stc_axis axis, stc_value x, int64_t outer,
                        stc_type type) {
    stc_part_attributes attributes = {outer, axis.size, axis.name, type};
    return axis.size == 1 ? stc_reshape(graph, x, type)
                          : STC_APPLY(graph, &stc_op_take_part, &attributes, x);
}

// ---- The halves, which serve either direction ----

static stc_value nothing(stc_graph *graph, const mapping *m, stc_value x, stc_type type) {
    (void)m;
    return stc_reshape(graph, x, type);
}

static stc_value all_reduce(stc_graph *graph, const mapping *m, stc_value x, stc_type type) {
    (void)type;
    return stc_mesh_all_reduce(graph, m->axis, x, STC_SUM);
}

static stc_value take_part(stc_graph *graph, const mapping *m, stc_value x, stc_type type) {
    return stc_take_part(graph, m->axis, x, m->outer, type);
}

static stc_value all_gather(stc_graph *graph, const mapping *m, stc_value x, stc_type type) {
    return stc_swap_blocks(graph, stc_mesh_all_gather(graph, m->axis, x, type), m->axis.size,
                           m->outer);
}

static stc_value reduce_scatter(stc_graph *graph, const mapping *m, stc_value x, stc_type type) {
    return stc_mesh_reduce_scatter(graph, m->axis, x, STC_SUM, type);
}

static stc_value all_to_all(stc_graph *graph, const mapping *m, stc_value x, stc_type type) {
    return stc_mesh_all_to_all(graph, m->axis, x, type);
}

static stc_value keep_on_first(stc_graph *graph, const mapping *m, stc_value x, stc_type type) {
    (void)type;
    return STC_APPLY(graph, &stc_op_keep_on_first, &m->axis.name, x);
}

// ---- The pairs ----

stc_value stc_copy_along(stc_graph *graph, stc_axis axis, stc_value x) {
    return with_wide_gradient(graph, map(graph, x, x, (mapping){axis, 1, all_reduce}));
}

stc_value stc_reduce_from_ranks(stc_graph *graph, stc_axis axis, stc_value x) {
    return map(graph, x, stc_mesh_all_reduce(graph, axis, x, STC_SUM), (mapping){axis, 1, nothing});
}

stc_value stc_scatter_to_ranks(stc_graph *graph, stc_axis axis, stc_value x, int64_t outer,
                               stc_type type) {
    mapping m = {axis, outer, all_gather};
    return map(graph, x, take_part(graph, &m, x, type), m);
}

stc_value stc_gather_from_ranks(stc_graph *graph, stc_axis axis, stc_value x, int64_t outer,
                                stc_type type) {
    mapping m = {axis, outer, take_part};
    return map(graph, x, all_gather(graph, &m, x, type), m);
}

stc_value stc_all_gather_to_ranks(stc_graph *graph, stc_axis axis, stc_value x, stc_type type) {
    mapping m = {axis, 1, reduce_scatter};
    return with_wide_gradient(graph, map(graph, x, all_gather(graph, &m, x, type), m));
}

stc_value stc_reduce_scatter_to_ranks(stc_graph *graph, stc_axis axis, stc_value x, stc_type type) {
    mapping m = {axis, 1, all_gather};
    return map(graph, x, reduce_scatter(graph, &m, x, type), m);
}

stc_value stc_all_to_all_of_ranks(stc_graph *graph, stc_axis axis, stc_value x, stc_type type) {
    mapping m = {axis, 1, all_to_all};
    return map(graph, x, all_to_all(graph, &m, x, type), m);
}

// A view would keep a weight from being prepacked, and its gradient from being added in place.
static bool matters(const stc_partitioner *p, stc_axis axis, stc_value x) {
    return (p->exact || axis.size > 1) && stc_info(p->graph, x)->differentiable;
}

stc_value stc_copy_to_ranks(const stc_partitioner *p, stc_value x, unsigned axes) {
    if (axes & STC_ALONG_CP && matters(p, p->cp, x))
        x = stc_copy_along(p->graph, p->cp, x);
    return axes & STC_ALONG_TP && matters(p, p->tp, x) ? stc_copy_along(p->graph, p->tp, x) : x;
}

stc_value stc_count_on_first(const stc_partitioner *p, stc_value x) {
    if (!matters(p, p->cp, x))
        return x;
    return with_wide_gradient(p->graph, map(p->graph, x, x, (mapping){p->cp, 1, keep_on_first}));
}

stc_value stc_accumulate_apart(const stc_partitioner *p, stc_value x) {
    mapping copy = {{STC_AXIS_NONE, 1}, 1, keep_on_first};
    return p->exact ? with_wide_gradient(p->graph, map(p->graph, x, x, copy)) : x;
}
