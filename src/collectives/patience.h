// How long a rank has waited with nothing moving, for transports that look again and again. Time
// for which this process was itself stopped does not count, so that a job can be suspended.
#ifndef STC_COLLECTIVES_PATIENCE_H
#define STC_COLLECTIVES_PATIENCE_H

#include <stagecoach/machine.h>

#include <math.h>

// Of a chain of waiting ranks, the one next to the silent rank should run out first and name it.
#define STC_HEAD_START_SECONDS 0.05

// A longer gap between two looks means that this process was not running.
#define STC_LONGEST_GAP_SECONDS 0.25

typedef struct stc_patience {
    double last_work;
    double last_look;
} stc_patience;

static inline stc_patience stc_patience_begin(void) {
    double now = stc_clock_seconds();
    return (stc_patience){now, now};
}

// Gives the seconds since the last work.
static inline double stc_patience_look(stc_patience *patience) {
    double now = stc_clock_seconds();
    if (now - patience->last_look > STC_LONGEST_GAP_SECONDS)
        patience->last_work = fmin(now, patience->last_work + now - patience->last_look);
    patience->last_look = now;
    return now - patience->last_work;
}

#endif
