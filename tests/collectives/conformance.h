// The suite that every transport passes. It knows nothing of Criterion, so that a launcher can run
// it in processes too. A case runs on every rank at once, and returns what it finds wrong.
#ifndef TESTS_COLLECTIVES_CONFORMANCE_H
#define TESTS_COLLECTIVES_CONFORMANCE_H

#include <stagecoach/ext/op.h>
#include <stagecoach/ext/transport.h>
#include <stagecoach/stagecoach.h>

#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return stc_fail(STC_INVALID, __VA_ARGS__);                                             \
    } while (0)

// The GPU on which this thread's compiled graphs run from now on, or -1 for the CPU, as at first.
extern _Thread_local int conformance_gpu;

// Moves a compiled runner to that GPU.
stc_runner_options conformance_options(stc_runner_options options);

// Each of these runs on any number of ranks, and leaves the transport fit for more.
stc_status conform_exchanges(stc_group *group);
stc_status conform_collectives(stc_group *group);

// Both, on the world and then on a subgroup that is out of order and leaves rank 1 out.
stc_status conform(stc_group *world);

// Each of these needs a fresh world of three ranks, and ends it. A rank succeeds if it gets the
// error that it should.
typedef struct conformance_fault {
    const char *name;
    stc_status (*run)(stc_group *world);
    double timeout; // to create the world with
} conformance_fault;

extern const conformance_fault conformance_faults[];
extern const int conformance_fault_count;

#endif
