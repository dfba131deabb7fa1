// Trainers that are each one rank of a world, on a transport that the test can watch. The functions
// that run on a rank's thread return what goes wrong, and leave assertions to the test's own
// thread.
#ifndef TESTS_SUPPORT_WORLD_H
#define TESTS_SUPPORT_WORLD_H

#include "support/samples.h"
#include "support/spy.h"

enum { STRATEGIES = 4, ALL_OFFLOADS = 7 };

// Sharding number 0 to STRATEGIES - 1. Hybrid has shards of 2, or of 1 among an odd count of
// replicas.
stc_sharding sharding_number(int index, int replicas);

// A layer whose argument is the first of two weights, each (any, WIDTH).
void mlp(net_context *c, stc_tuple *tuple);

// Between read_x and fit_y, such layers with (HIDDEN, WIDTH) weights.
enum { HIDDEN = 1000 };
net *deep_net(int layers);

typedef struct world_run world_run;

struct world_run {
    const net *net;
    stc_batch batch;
    stc_trainer_options options;
    int node_size; // 0 puts all ranks on one

    // Either may be NULL. `adjust` may give a rank another net or other options.
    void (*adjust)(int rank, const net **n, stc_trainer_options *options);
    stc_status (*drive)(world_run *run, stc_trainer *trainer, int rank, spy *s); // one step

    void *context;
    spy *seen; // by rank 0, from the trainer's creation on
};

STC_MUST_USE stc_status run_world(world_run *run, int ranks);

// An options' hook that adds "F<layer>" and "B<layer>" to what the rank's spy has seen.
void tell_spy(void *context, const stc_hook_event *event);

#endif
