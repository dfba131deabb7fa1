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

// A rank's instructions in full, as they run. Strides are not applied.
typedef struct unrolled {
    STC_LIST(stc_instruction) instructions;
    STC_LIST(stc_buffer_slice) arguments;
} unrolled;

unrolled *unroll(const stc_program *program, int rank);

// Gives the rank these instructions in place of its own.
void assemble(const unrolled *own, stc_program *program, int rank);

// The first instruction with an opcode, from `from` on.
int find_instruction(const unrolled *own, stc_opcode opcode, int from);

#endif
