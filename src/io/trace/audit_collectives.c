// The collectives in layers. A group's ranks show the same ones in the same order, and each takes
// something from every member, so it ends on none before it has begun on all.
#include "io/trace/audit.h"

#include <stdio.h>

typedef struct collective_name {
    char text[96];
} collective_name;

static collective_name name_of(const stc_span *span) {
    stc_span action = *span;
    action.kind = span->during;
    collective_name name;
    snprintf(name.text, sizeof name.text, "%s along %s in layer %d of %s",
             stc_span_kind_name(span->kind), stc_mesh_axis_name(span->axis), span->layer,
             stc_name_span(&action).text);
    return name;
}

// ---- On one rank ----

static void check_nesting(stc_auditor *a) {
    stc_span_range own = a->collectives[a->rank];
    for (int i = 0; i < own.count; i++) {
        const stc_span *span = own.items[i];
        const stc_span *action =
            stc_audit_action(a, a->rank, span->stage, span->during, span->micro_batch);
        if (!action || span->start < action->start || span->end > action->end)
            stc_audit_report(a, "collectives", "%s lies outside its action", name_of(span).text);
        if (i && span->start < own.items[i - 1]->end)
            stc_audit_report(a, "overlap", "%s starts before the collective before it ends",
                             name_of(span).text);
    }
}

// ---- In a group, of which the rank at hand is the first ----

typedef struct group {
    stc_mesh_axis axis;
    int size;
    stc_coordinates first;
} group;

static int member_of(const stc_auditor *a, group g, int index) {
    stc_coordinates at = g.first;
    *(g.axis == STC_AXIS_DP ? &at.dp : g.axis == STC_AXIS_CP ? &at.cp : &at.tp) = index;
    return stc_rank_at(a->trace->mesh, at);
}

static bool has_any(const stc_auditor *a, group g) {
    for (int index = 0; index < g.size; index++) {
        stc_span_range own = a->collectives[member_of(a, g, index)];
        for (int i = 0; i < own.count; i++)
            if (own.items[i]->axis == g.axis)
                return true;
    }
    return false;
}

static bool is_same(const stc_span *a, const stc_span *b) {
    return a->kind == b->kind && a->axis == b->axis && a->stage == b->stage &&
           a->micro_batch == b->micro_batch && a->layer == b->layer && a->phase == b->phase &&
           a->during == b->during;
}

// Those along the other axes count too: ranks that took two axes in different orders would hang.
// Only the first departure is told.
static bool check_same(stc_auditor *a, int rank) {
    stc_span_range own = a->collectives[a->rank], other = a->collectives[rank];
    int same = 0;
    while (same < own.count && same < other.count && is_same(own.items[same], other.items[same]))
        same++;
    if (same == own.count && same == other.count)
        return true;
    collective_name nothing = {"nothing"};
    stc_audit_report(a, "collectives", "%s ran where rank %d has %s",
                     (same < own.count ? name_of(own.items[same]) : nothing).text, rank,
                     (same < other.count ? name_of(other.items[same]) : nothing).text);
    return false;
}

static double earliest_start(const stc_auditor *a, const stc_span *span) {
    return span->start - stc_audit_clock_error(a, span->rank);
}

static double latest_end(const stc_auditor *a, const stc_span *span) {
    return span->end + stc_audit_clock_error(a, span->rank);
}

static void check_meeting(stc_auditor *a, group g, int place) {
    const stc_span *last_to_begin = a->collectives[a->rank].items[place],
                   *first_to_end = last_to_begin;
    for (int index = 1; index < g.size; index++) {
        const stc_span *span = a->collectives[member_of(a, g, index)].items[place];
        if (earliest_start(a, span) > earliest_start(a, last_to_begin))
            last_to_begin = span;
        if (latest_end(a, span) < latest_end(a, first_to_end))
            first_to_end = span;
    }
    if (latest_end(a, first_to_end) < earliest_start(a, last_to_begin))
        stc_audit_report(a, "collectives", "%s ends on rank %d %.3g s before it begins on rank %d",
                         name_of(first_to_end).text, first_to_end->rank,
                         last_to_begin->start - first_to_end->end, last_to_begin->rank);
}

static void check_group(stc_auditor *a, group g) {
    if (member_of(a, g, 0) != a->rank || !has_any(a, g))
        return;
    if (g.size == 1)
        stc_audit_report(a, "collectives", "it has some along %s, where it has no peer",
                         stc_mesh_axis_name(g.axis));
    bool same = true;
    for (int index = 1; index < g.size; index++)
        same &= check_same(a, member_of(a, g, index));
    stc_span_range own = a->collectives[a->rank];
    for (int place = 0; same && place < own.count; place++)
        if (own.items[place]->axis == g.axis)
            check_meeting(a, g, place);
}

void stc_audit_collectives(stc_auditor *a) {
    stc_mesh_sizes mesh = a->trace->mesh;
    stc_coordinates at = stc_audit_coordinates(a);
    check_nesting(a);
    check_group(a, (group){STC_AXIS_DP, mesh.dp, at});
    check_group(a, (group){STC_AXIS_CP, mesh.cp, at});
    check_group(a, (group){STC_AXIS_TP, mesh.tp, at});
}
