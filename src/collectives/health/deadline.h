// The clock of a wait's deadline, for transports that poll. It runs while nothing moves. Time
// for which this process was itself stopped does not count, so that a job can be suspended.
#ifndef STC_COLLECTIVES_HEALTH_DEADLINE_H
#define STC_COLLECTIVES_HEALTH_DEADLINE_H

#include <stagecoach/machine.h>

#include <math.h>

// Of a chain of waiting ranks, the one next to the silent rank should run out first and name it.
#define STC_HEAD_START_SECONDS 0.05

// A longer gap between two checks means that this process was not running.
#define STC_LONGEST_GAP_SECONDS 0.25

typedef struct stc_deadline {
    double last_progress;
    double last_check;
} stc_deadline;

static inline stc_deadline stc_deadline_start(void) {
    double now = stc_clock_seconds();
    return (stc_deadline){now, now};
}

// Gives the seconds since the last progress.
static inline double stc_deadline_elapsed(stc_deadline *deadline) {
    double now = stc_clock_seconds();
    if (now - deadline->last_check > STC_LONGEST_GAP_SECONDS)
        deadline->last_progress = fmin(now, deadline->last_progress + now - deadline->last_check);
    deadline->last_check = now;
    return now - deadline->last_progress;
}

#endif
