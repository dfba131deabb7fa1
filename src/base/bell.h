// A bell lets threads wait for a condition that other threads make true:
//
//     for (uint32_t seen = stc_bell_peek(bell); !condition(); seen = stc_bell_peek(bell))
//         if (!stc_bell_wait(bell, seen, spin, deadline))
//             return timed out;
//
// Whoever changes the condition rings afterwards. Ringing costs no system call while nobody sleeps.
#ifndef STC_BASE_BELL_H
#define STC_BASE_BELL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// Zero is a bell ready for use, and it needs no clean-up.
typedef struct stc_bell {
    _Atomic uint32_t rings;
    _Atomic uint32_t sleepers;
    bool between_processes; // it lies in memory that they share
} stc_bell;

uint32_t stc_bell_peek(stc_bell *bell);
void stc_bell_ring(stc_bell *bell);

// Waits for a ring later than `seen`: it polls for up to `spin` seconds, then sleeps. Returns false
// if `deadline`, on the clock of stc_clock_seconds, comes first. The deadline may be INFINITY.
bool stc_bell_wait(stc_bell *bell, uint32_t seen, double spin, double deadline);

#endif
