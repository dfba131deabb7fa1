// Auxiliaries are the executables of a program that are no layer's: each unit's traffic, and the
// update. Programs name them by number. Their graphs depend on the rank's groups and shard, so each
// rank has a set of its own. Their arguments and scratch do not, so any set will do for lowering.
#ifndef STC_PROGRAM_AUXILIARY_H
#define STC_PROGRAM_AUXILIARY_H

#include "fsdp/collectives.h"
#include "pipe/placement.h"

// A unit's auxiliaries are its stc_fsdp_collective, with the arguments (source, target), and these
// two.
enum {
    // (settings, sum, each accumulator's total): adds up the totals, then their squares
    STC_UNIT_MEASURE = STC_TRAFFIC_COUNT,
    // (settings, verdict, shard, its gradient, states...)
    STC_UNIT_OPTIMIZE,
    STC_UNIT_AUXILIARIES,
};

// The rank's own come first.
enum {
    STC_SHARE_SUM, // (sum, the same again): adds up the replicas' sums
    STC_JUDGE,     // (settings, the sums of all pipeline ranks, verdict)
    STC_SCREEN,    // (alarm, STC_CHECKED_LOSSES losses, sum)
    STC_RANK_AUXILIARIES,
};

static inline int stc_auxiliary_number(int unit, int kind) {
    return STC_RANK_AUXILIARIES + unit * STC_UNIT_AUXILIARIES + kind;
}

typedef struct stc_auxiliary {
    int number;
    stc_graph *graph;
    stc_executable executable;
} stc_auxiliary;

// Zero is an empty set.
typedef struct stc_auxiliaries {
    stc_heap heap;
    STC_LIST(stc_auxiliary) list; // in order of number, and only those that the rank needs
} stc_auxiliaries;

// The auxiliaries of one pipeline rank, or of all with -1. Clear them even after a failure.
STC_MUST_USE stc_status stc_compile_auxiliaries(const stc_placement *placement,
                                                const stc_mesh *mesh, int rank,
                                                stc_auxiliaries *out_auxiliaries);
void stc_auxiliaries_clear(stc_auxiliaries *auxiliaries);

// The set must have an auxiliary of that number.
const stc_executable *stc_auxiliary_find(const stc_auxiliaries *auxiliaries, int number);

#endif
