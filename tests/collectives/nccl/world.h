// Threads as ranks on the stand-in's GPUs.
#ifndef TESTS_COLLECTIVES_NCCL_WORLD_H
#define TESTS_COLLECTIVES_NCCL_WORLD_H

#include "collectives/conformance.h"
#include "collectives/nccl/standin.h"
#include "support/expect.h"

enum { MOST_WORLD_RANKS = 4, ELEMENTS = 5 };

typedef struct gpu_world {
    int ranks;
    bool on_one_gpu; // over the thread hub, in place of a GPU each over NCCL
    double timeout;  // once the group is made; 60
    stc_status (*run)(stc_group *world);
} gpu_world;

// What each rank ended with. It is empty for success.
typedef struct endings {
    char of[MOST_WORLD_RANKS][1024];
} endings;

// Every rank returns, and nothing of the stand-ins' is left afterwards.
endings run_on_gpus(gpu_world world);

// No rule was broken, and each rank's ending holds `words`, or with NULL is success.
void expect_endings(gpu_world world, const char *words);

// Runs a graph forward on the rank's GPU. Its input counts up from ELEMENTS times the rank. `out_y`
// may be NULL.
typedef stc_value graph_recorder(stc_graph *g, stc_group *world, stc_value x);
stc_status run_graph(stc_group *world, graph_recorder *record, float *out_y);

// An all-gather, and then an all-to-all of its result, which it checks.
stc_status gather_and_pass_on(stc_group *world);

#endif
