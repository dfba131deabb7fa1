// A spy is a transport as a user would write one. It passes everything on to another, and notes
// what it sees.
#ifndef TESTS_SUPPORT_SPY_H
#define TESTS_SUPPORT_SPY_H

#include <stagecoach/ext/transport.h>
#include <stagecoach/group.h>

#include <pthread.h>

enum { SPY_EVENTS = 4096 };

typedef struct spy_event {
    bool waiting; // or else starting
    stc_label label;
    int64_t sent_bytes;
    int64_t network_bytes; // among those, to other nodes
    uint64_t peers;        // a bit for each of the first 64 ranks
    bool from_hosts;       // on the program's own thread, and so between two passes
} spy_event;

typedef struct spy {
    stc_transport transport;
    stc_transport *inner;
    pthread_t caller;
    int node_size; // 0 if all ranks are on one
    int count;
    spy_event events[SPY_EVENTS];
} spy;

// How many exchanges of a collective it has seen started, among those whose labels hold `words`.
int spy_count(const spy *s, stc_collective collective, const char *words);

typedef stc_status spied_main(stc_group *world, spy *s, void *context);

// stc_run_ranks, with a spy under each rank's world. The second says that they are on several
// nodes.
STC_MUST_USE stc_status run_spied_ranks(int ranks, spied_main *rank_main, void *context);
STC_MUST_USE stc_status run_spied_nodes(int ranks, int node_size, spied_main *rank_main,
                                        void *context);

#endif
