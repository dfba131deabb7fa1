#include "train/plan/diagram.h"

#include "base/memory.h"

#include <math.h>

static stc_edge *edge_at(const stc_selection *selection, int at) {
    return &selection->diagram->edges.items[selection->edges[at]];
}

stc_status stc_finish_diagram(stc_diagram *diagram, int nodes) {
    diagram->marks = STC_NEW(&diagram->heap, stc_node_marks, nodes);
    diagram->nodes = diagram->heap.failed ? 0 : nodes;
    return stc_heap_status(&diagram->heap);
}

stc_status stc_select_edges(stc_diagram *diagram, const stc_selection *part,
                            stc_selection *out_selection) {
    int count = part ? part->count : diagram->edges.count;
    *out_selection = (stc_selection){diagram, stc_allocate(count + 1, sizeof(int)), count};
    if (!out_selection->edges)
        return stc_out_of_memory();
    for (int at = 0; at < count; at++)
        out_selection->edges[at] = part ? part->edges[at] : at;
    return STC_OK;
}

void stc_relax_edges(const stc_selection *selection) {
    for (int at = 0; at < selection->count; at++)
        edge_at(selection, at)->floor = edge_at(selection, at)->strain = 0;
}

static void clear_marks(const stc_selection *selection) {
    const stc_diagram *d = selection->diagram;
    const stc_node_marks unreached = {INFINITY, INFINITY, -1};
    for (int at = 0; at < selection->count; at++)
        d->marks[edge_at(selection, at)->from] = d->marks[edge_at(selection, at)->to] = unreached;
    d->marks[d->nodes - 1] = unreached;
    d->marks[0].before = 0;
}

static double share_of(const stc_diagram *d, const stc_edge *edge, const stc_bound *bound) {
    double share = bound->ranks[edge->rank] * edge->rest[bound->measure];
    for (int i = 0; i < edge->members; i++) {
        const stc_stage *stage = &d->stages[d->members.items[edge->first_member + i]];
        share += stc_bound_share(bound, stage, &stage->cost);
    }
    return share;
}

void stc_sift_edges(stc_selection *selection, const stc_bound *bound, double ceiling,
                    bool raises_floors) {
    const stc_diagram *d = selection->diagram;
    stc_node_marks *marks = d->marks;
    clear_marks(selection);
    for (int at = 0; at < selection->count; at++) {
        stc_edge *edge = edge_at(selection, at);
        edge->share = share_of(d, edge, bound);
        double sum = marks[edge->from].before + edge->share;
        marks[edge->to].before = sum < marks[edge->to].before ? sum : marks[edge->to].before;
    }
    double least = marks[d->nodes - 1].before, per_room = 1 / (ceiling - least);
    marks[d->nodes - 1].after = 0;
    int kept = selection->count;
    for (int at = selection->count - 1; at >= 0; at--) {
        stc_edge *edge = edge_at(selection, at);
        stc_node_marks *from = &marks[edge->from];
        double after = edge->share + marks[edge->to].after, through = from->before + after;
        if (through >= ceiling)
            continue;
        from->after = after < from->after ? after : from->after;
        edge->floor = raises_floors && through > edge->floor ? through : edge->floor;
        double strain = (through - least) * per_room;
        edge->strain += strain * strain;
        selection->edges[--kept] = selection->edges[at];
    }

    // Rounding can keep one edge of a path and drop the next, so what is left may hold no cut.
    int count = 0;
    clear_marks(selection);
    for (int at = kept; at < selection->count; at++) {
        if (marks[edge_at(selection, at)->from].before > 0)
            continue;
        marks[edge_at(selection, at)->to].before = 0;
        selection->edges[count++] = selection->edges[at];
    }
    selection->count = marks[d->nodes - 1].before > 0 ? 0 : count;
}

double stc_pick_cut(const stc_selection *selection, int *out_edges) {
    const stc_diagram *d = selection->diagram;
    stc_node_marks *marks = d->marks;
    clear_marks(selection);
    for (int at = 0; at < selection->count; at++) {
        const stc_edge *edge = edge_at(selection, at);
        double highest = fmax(marks[edge->from].before, edge->floor);
        marks[edge->to].before = fmin(marks[edge->to].before, highest);
    }
    double floor = marks[d->nodes - 1].before;
    clear_marks(selection);
    for (int at = 0; at < selection->count; at++) {
        const stc_edge *edge = edge_at(selection, at);
        double strain = marks[edge->from].before + edge->strain;
        if (edge->floor <= floor && strain < marks[edge->to].before)
            marks[edge->to] = (stc_node_marks){.before = strain, .way_in = selection->edges[at]};
    }
    for (int level = d->levels - 1, node = d->nodes - 1; level >= 0; level--) {
        out_edges[level] = marks[node].way_in;
        node = d->edges.items[out_edges[level]].from;
    }
    return floor;
}
