#include "train/skew.h"

#include <math.h>

stc_interval stc_skew_bounds(stc_interval own_visit, stc_interval first_visit) {
    return (stc_interval){own_visit.start - first_visit.end, own_visit.end - first_visit.start};
}

stc_interval stc_skew_narrow(stc_interval bounds, stc_interval other) {
    return (stc_interval){fmax(bounds.start, other.start), fmin(bounds.end, other.end)};
}

stc_rank_clock stc_skew_estimate(stc_interval bounds) {
    bool same = bounds.start <= 0 && bounds.end >= 0;
    stc_rank_clock clock = {.offset = same ? 0 : (bounds.start + bounds.end) / 2};
    stc_skew_cover(&clock, bounds);
    return clock;
}

void stc_skew_cover(stc_rank_clock *clock, stc_interval bounds) {
    double farthest = fmax(fabs(bounds.start - clock->offset), fabs(bounds.end - clock->offset));
    clock->uncertainty = fmax(clock->uncertainty, farthest);
}
