// A probe is an op that passes its input on, and tells the test each time that it runs.
#ifndef TESTS_SUPPORT_PROBE_H
#define TESTS_SUPPORT_PROBE_H

#include "support/expect.h"

typedef struct probe probe;

struct probe {
    // An error that it returns becomes the op's. It runs on the rank's thread.
    stc_status (*notify)(const probe *self, const stc_call *call);
    void *context;
    const char *name;
    bool backward; // set in the copy that the gradient runs with
};

stc_value apply_probe(stc_graph *graph, probe p, stc_value x);

// Notifiers whose context is a journal. One writes "a:forward" or "a:backward". The other writes,
// for each forward, "c" if it is checkpointed, "r" if it is recomputed, both, or "-".
typedef struct journal {
    char text[512];
} journal;

stc_status log_pass(const probe *self, const stc_call *call);
stc_status log_flags(const probe *self, const stc_call *call);

#endif
