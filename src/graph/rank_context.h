// What a kernel knows of the rank that launches it. A trainer's ranks share their layers'
// executables, so nothing of this is recorded in a graph.
#ifndef STC_GRAPH_RANK_CONTEXT_H
#define STC_GRAPH_RANK_CONTEXT_H

#include <stagecoach/ext/op.h>
#include <stagecoach/mesh.h>

enum { STC_AXIS_COUNT = STC_AXIS_TP + 1 };

// Sets of axes are masks of these.
enum {
    STC_ALONG_DP = 1 << STC_AXIS_DP,
    STC_ALONG_CP = 1 << STC_AXIS_CP,
    STC_ALONG_TP = 1 << STC_AXIS_TP,
};

typedef struct stc_rank_context {
    int coordinates[STC_AXIS_COUNT]; // 0 for STC_AXIS_NONE
    struct stc_mesh *mesh;
} stc_rank_context;

// Outside a trainer it is 0.
static inline int stc_coordinate_of(const stc_call *call, stc_mesh_axis axis) {
    return call->rank ? call->rank->coordinates[axis] : 0;
}

#endif
