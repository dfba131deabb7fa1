#include "train/tracing/clock_offset.h"

#include <math.h>

stc_time_range stc_clock_offset_bounds(stc_time_range own_barrier, stc_time_range first_barrier) {
    return (stc_time_range){own_barrier.start - first_barrier.end,
                            own_barrier.end - first_barrier.start};
}

stc_time_range stc_clock_offset_intersect(stc_time_range bounds, stc_time_range other) {
    return (stc_time_range){fmax(bounds.start, other.start), fmin(bounds.end, other.end)};
}

stc_rank_clock stc_clock_offset_estimate(stc_time_range bounds) {
    bool same = bounds.start <= 0 && bounds.end >= 0;
    stc_rank_clock clock = {.offset = same ? 0 : (bounds.start + bounds.end) / 2};
    stc_clock_offset_widen(&clock, bounds);
    return clock;
}

void stc_clock_offset_widen(stc_rank_clock *clock, stc_time_range bounds) {
    double farthest = fmax(fabs(bounds.start - clock->offset), fabs(bounds.end - clock->offset));
    clock->uncertainty = fmax(clock->uncertainty, farthest);
}
