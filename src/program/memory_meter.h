// Follows the host memory that lowering takes, so that a plan can count its peak, and so that a
// program too long for the memory is given up before that is taken. It adds up sizes and asks no
// allocator, so all ranks get the same figures.
#ifndef STC_PROGRAM_MEMORY_METER_H
#define STC_PROGRAM_MEMORY_METER_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

// In bytes. Zero is a meter with no limit.
typedef struct stc_memory_meter {
    int64_t limit;
    int64_t held; // beside the work at hand: finished programs, and other ranks' unfinished ones
    int64_t peak;
} stc_memory_meter;

static inline bool stc_meter_is_over_limit(const stc_memory_meter *meter) {
    return meter->limit && meter->peak > meter->limit;
}

// The work at hand now has so many bytes. It fails with STC_INVALID past the limit.
STC_MUST_USE static inline stc_status stc_meter_note(stc_memory_meter *meter, int64_t bytes) {
    if (meter->held + bytes > meter->peak)
        meter->peak = meter->held + bytes;
    STC_REQUIRE(!stc_meter_is_over_limit(meter), "lowering needs more memory than there is");
    return STC_OK;
}

// To measure a heap is to walk it. So a loop measures only each time that its count of turns has
// grown by a quarter. `*next` starts at 0.
static inline bool stc_meter_is_due(int64_t turns, int64_t *next) {
    if (turns < *next)
        return false;
    *next = turns + turns / 4 + 64;
    return true;
}

#endif
