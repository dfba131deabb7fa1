// What the ranks compute on: how much memory it has, and how fast it is taken to be.
#ifndef STC_PLANNER_HARDWARE_H
#define STC_PLANNER_HARDWARE_H

#include <stagecoach/machine.h>

#include "device/device.h"

// In bytes. STC_TOO_MANY stands for no bound.
typedef struct stc_budget {
    int64_t limit; // the user's, for each rank's device
    int64_t gpu;   // what a GPU has free
    int64_t host;
    int64_t process;    // what `ulimit` leaves for the ranks of one
    int64_t neighbours; // the ranks that share a host; STC_TOO_MANY for all
} stc_budget;

// Seconds, and operations or bytes in a second. They are round figures for a kind of device, so
// that a choice which changes the bits depends on no measurement.
typedef struct stc_rates {
    double operations; // of a core or a GPU
    double peak;       // of a GPU, as its maker gives it; 0 if that is not known
    double kernel_seconds;
    double memory;
    double host_link;
    double link;
    double network;
    double latency;
    int node_size;  // in ranks; 0 if all are on one node
    int processors; // cores or GPUs, if the ranks are threads that share them
    int threads;    // of each rank, if they are not
} stc_rates;

typedef struct stc_hardware {
    const stc_backend *backend;
    int gpu;
    int capability;
    int64_t kernel_bytes; // of each GPU; its budget is without them
    stc_machine machine;
    int world_size;   // the ranks that were started or described; 0 if they are to be threads
    int most_threads; // that any rank of a world has; 0 without one
    stc_budget budget;
    stc_rates rates;
} stc_hardware;

// ---- budget.c ----

// The bytes of one pipeline rank.
typedef struct stc_demand {
    double device;
    double activations; // among those
    double host;
    double graphs; // on a GPU too, but the driver allocates them, so no limit covers them
} stc_demand;

// The bound that is passed by the most, if any is.
typedef struct stc_shortfall {
    enum { STC_FITS, STC_OVER_LIMIT, STC_OVER_GPU, STC_OVER_HOST, STC_OVER_ULIMIT } kind;
    int rank; // -1 for all together
    double needed;
    double activations;
    double available;
} stc_shortfall;

// Each of the pipeline's `ranks` stands for so many `copies`, along dp, cp and tp.
stc_shortfall stc_find_shortfall(const stc_hardware *hardware, const stc_demand *demands, int ranks,
                                 int copies);

// The most host memory that a process may have, in a run of so many ranks in all.
int64_t stc_room_in_process(const stc_hardware *hardware, int ranks);

// Takes a share off each of its amounts.
void stc_spare_memory(stc_budget *budget, double share);

// Success if it fits, and otherwise STC_INVALID with the figures.
STC_MUST_USE stc_status stc_report_shortfall(stc_shortfall shortfall);

#endif
