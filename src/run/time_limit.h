// When a run must begin to stop, if it is to have saved and ended within its time limit.
#ifndef STC_RUN_TIME_LIMIT_H
#define STC_RUN_TIME_LIMIT_H

#include <stdbool.h>
#include <stdint.h>

// Times are on stc_clock_seconds. The caller raises the two that are measured.
typedef struct stc_time_limit {
    double began;
    double seconds; // 0 for no limit
    int64_t saved_bytes;
    double longest_step;
    double longest_save; // 0 until one has ended
} stc_time_limit;

// The last moment at which work other than stopping may go on. Infinite with no limit.
double stc_time_limit_last_moment(const stc_time_limit *limit, bool is_saving);

bool stc_time_limit_allows_a_step(const stc_time_limit *limit, bool is_saving, double now);

#endif
