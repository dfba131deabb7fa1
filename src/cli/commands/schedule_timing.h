// A schedule run by the real trainer, on stages that sleep for known times. They need no cores, so
// a pipeline of any depth can be timed on any machine.
#ifndef STC_CLI_COMMANDS_SCHEDULE_TIMING_H
#define STC_CLI_COMMANDS_SCHEDULE_TIMING_H

#include <stagecoach/stagecoach.h>

typedef struct timed_run {
    const stc_scheduler *scheduler;
    stc_schedule_shape shape;
    stc_schedule_costs costs; // in seconds
    int64_t steps;
    const char *trace; // where to write all of them, or NULL
} timed_run;

// Of the fastest step, since whatever else the machine does can only add to one.
typedef struct measurement {
    double seconds; // from the call to its return, the update included
    double bubble;
} measurement;

STC_MUST_USE stc_status schedule_time(const timed_run *run, measurement *out_measurement);

#endif
