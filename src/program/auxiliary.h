// Auxiliaries are the executables of a program that are no layer's: FSDP's collectives, and the
// parts of the update. Their graphs depend on the rank's groups and shard, so each rank has a set
// of its own. Their arguments do not, and none has more scratch than in the set that lowering uses.
#ifndef STC_PROGRAM_AUXILIARY_H
#define STC_PROGRAM_AUXILIARY_H

#include "device/executable.h"

// Each with its arguments.
typedef enum stc_auxiliary_kind {
    // One for each unit that needs it. All five take (source, target).
    STC_AUX_ALL_GATHER,      // the shard, into the whole in the dtype that it is used in
    STC_AUX_REDUCE_IN_NODE,  // the source of one of the next two, into what that takes in its place
    STC_AUX_REDUCE_SCATTER,  // a whole gradient, added to this rank's part of it among the reducers
    STC_AUX_REDUCE_ACROSS,   // under hybrid, that part, added to its piece across the shard groups
    STC_AUX_GATHER_GRADIENT, // the piece, into the gradient of the shard

    // One for the rank, under unit 0.
    STC_AUX_FOUND_INF, // (inf mask, STC_CHECKED_LOSSES losses, sum)
    STC_AUX_GRAD_NORM, // (settings, the sums of all pipeline ranks, grad norm)

    // One for each group that adds up its ranks' sums of squares, under its number as the unit.
    STC_AUX_ALL_REDUCE_SUM, // (sum, the same again)

    // One for each trained unit. The second is for those whose optimizer is a fused op.
    STC_AUX_SUM_SQUARES,    // (settings, sum, each accumulator's total)
    STC_AUX_OPTIMIZER_STEP, // (settings, grad norm, shard, its gradient, optimizer states...)

    // One for each parameter of the other units, under its id less 1. The last two are for a rule
    // that takes whole tensors, whose step has those in place of the shards.
    STC_AUX_RULE_STEP,     // as STC_AUX_OPTIMIZER_STEP
    STC_AUX_GATHER_WHOLE,  // (shard, its gradient, optimizer states..., then each of them whole)
    STC_AUX_SCATTER_WHOLE, // (whole weight, whole optimizer states..., then the shard of each)
} stc_auxiliary_kind;

// What an instruction calls an auxiliary.
int stc_auxiliary_id(stc_auxiliary_kind kind, int unit);

typedef struct stc_auxiliary {
    int id;
    stc_graph *graph;
    stc_executable executable;
} stc_auxiliary;

// Zero is an empty set.
typedef struct stc_auxiliaries {
    stc_heap heap;
    STC_LIST(stc_auxiliary) list; // in order of id, and only those that the rank needs
} stc_auxiliaries;

// The set must have one with that id.
const stc_executable *stc_auxiliary_find(const stc_auxiliaries *auxiliaries, int id);
int64_t stc_auxiliaries_bytes(const stc_auxiliaries *auxiliaries); // of host memory
void stc_auxiliaries_clear(stc_auxiliaries *auxiliaries);

// Adds to a set. The caller fills in the first two fields, and leaves the rest zero.
typedef struct stc_auxiliary_builder {
    stc_auxiliaries *auxiliaries;
    const stc_backend *backend;

    stc_graph *graph;
    stc_executable *executable;
    STC_LIST(stc_argument) arguments;
} stc_auxiliary_builder;

// Between these two, record ops in the builder's graph, and declare its arguments in order.
STC_MUST_USE stc_status stc_auxiliary_begin(stc_auxiliary_builder *builder, stc_auxiliary_kind kind,
                                            int unit);
STC_MUST_USE stc_status stc_auxiliary_compile(stc_auxiliary_builder *builder);

stc_value stc_auxiliary_input(stc_auxiliary_builder *builder, stc_type type);
void stc_auxiliary_result(stc_auxiliary_builder *builder, stc_value value);

#endif
