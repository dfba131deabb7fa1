// A model that has been recorded, deployed and lowered, with no trainer and no device.
#ifndef TESTS_PIPE_PLANNED_H
#define TESTS_PIPE_PLANNED_H

#include "support/samples.h"

#include "pipe/lower.h"
#include "pipe/recording.h"

typedef struct planned {
    stc_model *model;
    stc_recording *recording;
    stc_deployment deployment;
    stc_mesh mesh;
    stc_routines routines;
    stc_plan plan;
} planned;

// Every stage gets one layer, and the last gets the rest. Each row is a micro-batch of one replica.
planned *plan_net(const net *n, stc_batch batch, stc_deployment_options options);
void planned_clear(planned *p);

// The rank's first instruction with an opcode, from `from` on.
int find_instruction(const stc_rank_plan *own, stc_opcode opcode, int from);

#endif
