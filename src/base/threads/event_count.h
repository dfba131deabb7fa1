// An event count lets threads wait for a condition that other threads make true:
//
//     for (;;) {
//         uint32_t seen = stc_event_count_read(events);
//         if (condition())
//             break;
//         if (!stc_event_count_wait(events, seen, spin, deadline))
//             return timed out;
//     }
//
// Whoever changes the condition notifies afterwards, which costs no system call while nobody
// sleeps.
#ifndef STC_BASE_THREADS_EVENT_COUNT_H
#define STC_BASE_THREADS_EVENT_COUNT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// Zero is ready for use, and needs no clean-up.
typedef struct stc_event_count {
    _Atomic uint32_t epoch;
    _Atomic uint32_t sleepers;
    bool between_processes; // it lies in memory that they share
} stc_event_count;

uint32_t stc_event_count_read(stc_event_count *events);
void stc_event_count_notify(stc_event_count *events);

// Waits for a notification later than `seen`: it polls for up to `spin` seconds, then sleeps.
// Returns false if `deadline`, on the clock of stc_clock_seconds, comes first. The deadline may be
// INFINITY.
bool stc_event_count_wait(stc_event_count *events, uint32_t seen, double spin, double deadline);

#endif
