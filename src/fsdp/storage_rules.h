// What a rank keeps of a unit, and where. Storage is allocated by these rules, and the planner
// estimates by them.
#ifndef STC_FSDP_STORAGE_RULES_H
#define STC_FSDP_STORAGE_RULES_H

#include "fsdp/strategy.h"
#include "program/program.h"

// Memory for one of `parts` equal parts of the unit. With 0 parts there is none.
typedef struct stc_storage_rule {
    stc_space space;
    int parts;
} stc_storage_rule;

typedef struct stc_storage_rules {
    // For each weight replica.
    stc_storage_rule shard; // as the weights are stored
    stc_storage_rule whole; // as they are used, if that is another place and is kept
    bool gathered;          // layers cannot read the shard itself
    bool copied;            // but its copy from host memory needs no all-gather or cast
    bool reshards;          // what they read is freed after each use, so it is never prepacked

    // For each gradient accumulator.
    stc_storage_rule unreduced; // if there is a reduction
    stc_storage_rule partial;   // between two reductions
    stc_storage_rule total;

    stc_storage_rule state; // for each of the optimizer's, on the unit's owner
} stc_storage_rules;

// `converted` says that the weights are used in another dtype than they are stored in.
stc_storage_rules stc_storage_rules_of(const stc_shard_layout *layout, unsigned offload,
                                       bool converted);

#endif
