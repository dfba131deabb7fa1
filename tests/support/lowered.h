// A model that has been compiled, placed and lowered, with no trainer and no device.
#ifndef TESTS_SUPPORT_LOWERED_H
#define TESTS_SUPPORT_LOWERED_H

#include "support/samples.h"

#include "model/compiled_model.h"
#include "pipe/lower.h"

typedef struct lowered {
    stc_model *model;
    stc_compiled_model *compiled;
    stc_placement placement;
    stc_program program;
} lowered;

// Every stage gets one layer, and the last gets the rest. Each row is a micro-batch of one replica.
lowered *lower_net(const net *n, stc_batch batch, stc_placement_options options);
void lowered_clear(lowered *p);

// The rank's first instruction with an opcode, from `from` on.
int find_instruction(const stc_rank_program *own, stc_opcode opcode, int from);

#endif
