// What this machine offers.
#ifndef STAGECOACH_MACHINE_H
#define STAGECOACH_MACHINE_H

#include <stagecoach/status.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

// Counts cover what this process may use, after its affinity, its control group and its ulimits.
typedef struct stc_machine {
    char processor[128];
    int cores;
    int hardware_threads;
    int numa_nodes;
    int64_t memory_bytes;
    const char *kernels; // the instruction set in use: "avx512", "avx2", "neon" or "portable"
} stc_machine;

STC_MUST_USE stc_status stc_machine_describe(stc_machine *out_machine);

// Seconds on a clock that never goes back, from an arbitrary start.
double stc_clock_seconds(void);

STC_END_DECLARATIONS

#endif
