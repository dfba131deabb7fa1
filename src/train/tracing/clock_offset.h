// How far two clocks are apart, from the times at which their ranks entered and left barriers.
//
// No rank leaves a barrier before every rank has entered it. That bounds the difference from both
// sides, whatever the network's delays are:
//
//     rank 0      enters ├────────┤ leaves
//     rank r           enters ├──────┤ leaves
#ifndef STC_TRAIN_TRACING_CLOCK_OFFSET_H
#define STC_TRAIN_TRACING_CLOCK_OFFSET_H

#include <stagecoach/timeline.h>

#include "pipe/executor/executor.h"

// What a rank's clock less rank 0's must lie within.
stc_time_range stc_clock_offset_bounds(stc_time_range own_barrier, stc_time_range first_barrier);

// What both allow.
stc_time_range stc_clock_offset_intersect(stc_time_range bounds, stc_time_range other);

// Clocks that may well be one, as those of one machine are, get an offset of exactly 0.
stc_rank_clock stc_clock_offset_estimate(stc_time_range bounds);

// Clocks drift. The offset stays, so that a rank's times keep their order, and the uncertainty
// grows to cover later bounds.
void stc_clock_offset_widen(stc_rank_clock *clock, stc_time_range bounds);

#endif
