// Routines are the programs of a plan that are no layer's: each unit's traffic, and the update.
// Plans name them by number. Their graphs depend on the rank's groups and shard, so each rank has a
// set of its own. Their ports and scratch do not, so any set will do for lowering.
#ifndef STC_PIPE_ROUTINES_H
#define STC_PIPE_ROUTINES_H

#include "fsdp/traffic.h"
#include "pipe/deployment.h"

// A unit's routines are its stc_traffic, with the ports (source, target), and these two.
enum {
    // (settings, sum, each tally's total): adds up the totals, then their squares
    STC_UNIT_MEASURE = STC_TRAFFIC_COUNT,
    // (settings, verdict, shard, its gradient, states...)
    STC_UNIT_OPTIMIZE,
    STC_UNIT_ROUTINES,
};

// The rank's own come first.
enum {
    STC_SHARE_SUM, // (sum, the same again): adds up the replicas' sums
    STC_JUDGE,     // (settings, the sums of all pipeline ranks, verdict)
    STC_SCREEN,    // (alarm, STC_SCREENED_LOSSES losses, sum)
    STC_RANK_ROUTINES,
};

static inline int stc_routine_number(int unit, int kind) {
    return STC_RANK_ROUTINES + unit * STC_UNIT_ROUTINES + kind;
}

typedef struct stc_routine {
    int number;
    stc_graph *graph;
    stc_program program;
} stc_routine;

// Zero is an empty set.
typedef struct stc_routines {
    stc_heap heap;
    STC_LIST(stc_routine) list; // in order of number, and only those that the rank needs
} stc_routines;

// The routines of one pipeline rank, or of all with -1. Clear them even after a failure.
STC_MUST_USE stc_status stc_routines_build(const stc_deployment *deployment, const stc_mesh *mesh,
                                           int rank, stc_routines *out_routines);
void stc_routines_clear(stc_routines *routines);

// The set must have a routine of that number.
const stc_program *stc_routine_program(const stc_routines *routines, int number);

#endif
