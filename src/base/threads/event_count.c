#include "base/threads/event_count.h"

#include <stagecoach/machine.h>

#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int scope_of(const stc_event_count *events) {
    return events->between_processes ? 0 : FUTEX_PRIVATE_FLAG;
}

uint32_t stc_event_count_read(stc_event_count *events) {
    return atomic_load(&events->epoch);
}

void stc_event_count_notify(stc_event_count *events) {
    atomic_fetch_add(&events->epoch, 1);
    if (atomic_load(&events->sleepers))
        syscall(SYS_futex, &events->epoch, FUTEX_WAKE | scope_of(events), INT_MAX, NULL, NULL, 0);
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void sleep_on(stc_event_count *events, uint32_t seen, double seconds) {
    seconds = fmin(seconds, 3600);
    struct timespec limit = {(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};
    atomic_fetch_add(&events->sleepers, 1);
    syscall(SYS_futex, &events->epoch, FUTEX_WAIT | scope_of(events), seen, &limit, NULL, 0);
    atomic_fetch_sub(&events->sleepers, 1);
}

bool stc_event_count_wait(stc_event_count *events, uint32_t seen, double spin, double deadline) {
    double start = stc_clock_seconds();
    for (double now = start; stc_event_count_read(events) == seen; now = stc_clock_seconds()) {
        if (now >= deadline)
            return false;
        if (now - start < spin)
            relax();
        else
            sleep_on(events, seen, deadline - now);
    }
    return true;
}
