#include "run/time_limit.h"

#include <math.h>

// A slow network disk.
static const double assumed_bytes_per_second = 100e6;

// The guess is bounded, or a large model would never run long enough to measure a save.
static double seconds_for_a_save(const stc_time_limit *limit) {
    if (limit->longest_save > 0)
        return limit->longest_save;
    return fmin((double)limit->saved_bytes / assumed_bytes_per_second, limit->seconds / 8);
}

// What remains is any save under way, the last save, and model/, which counts as one more. The
// margin is for what nobody measures, such as starting and ending the processes.
double stc_time_limit_last_moment(const stc_time_limit *limit, bool is_saving) {
    if (limit->seconds == 0)
        return INFINITY;
    double margin = fmin(0.5 + limit->seconds / 50, 30);
    return limit->began + limit->seconds - (2 + is_saving) * seconds_for_a_save(limit) - margin;
}

bool stc_time_limit_allows_a_step(const stc_time_limit *limit, bool is_saving, double now) {
    return now + 1.5 * limit->longest_step < stc_time_limit_last_moment(limit, is_saving);
}
