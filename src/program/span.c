#include <stagecoach/timeline.h>

#include "collectives/mesh.h"

const char *stc_span_kind_name(stc_span_kind kind) {
    static const char *const names[] = {
        [STC_SPAN_FORWARD] = "F",
        [STC_SPAN_INPUT_GRADIENT] = "I",
        [STC_SPAN_WEIGHT_GRADIENT] = "W",
        [STC_SPAN_BACKWARD] = "B",
        [STC_SPAN_RECOMPUTE] = "R",
        [STC_SPAN_UPDATE] = "UPDATE",
        [STC_SPAN_SEND_FORWARD] = "SEND_F",
        [STC_SPAN_RECEIVE_FORWARD] = "RECV_F",
        [STC_SPAN_SEND_BACKWARD] = "SEND_B",
        [STC_SPAN_RECEIVE_BACKWARD] = "RECV_B",
        [STC_SPAN_GATHER] = "GATHER",
        [STC_SPAN_REDUCE] = "REDUCE",
        [STC_SPAN_LAYER] = "LAYER",
        [STC_SPAN_ALL_GATHER] = "ALL_GATHER",
        [STC_SPAN_REDUCE_SCATTER] = "REDUCE_SCATTER",
        [STC_SPAN_ALL_REDUCE] = "ALL_REDUCE",
        [STC_SPAN_ALL_TO_ALL] = "ALL_TO_ALL",
    };
    return (unsigned)kind < (unsigned)STC_COUNT(names) ? names[kind] : "?";
}

int stc_timeline_coordinate(stc_timeline timeline, int rank, stc_mesh_axis axis) {
    stc_coordinates at = {.pp = rank};
    if (timeline.dp > 0 && timeline.cp > 0 && timeline.tp > 0)
        at = stc_coordinates_of(
            (stc_mesh_sizes){timeline.pp, timeline.dp, timeline.cp, timeline.tp}, rank);
    const int along[STC_AXIS_COUNT] = {
        [STC_AXIS_PP] = at.pp, [STC_AXIS_DP] = at.dp, [STC_AXIS_CP] = at.cp, [STC_AXIS_TP] = at.tp};
    return (unsigned)axis < STC_AXIS_COUNT ? along[axis] : 0;
}
