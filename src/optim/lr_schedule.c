#include <stagecoach/optimizer.h>

#include <math.h>

double stc_rate_at(const stc_rate_schedule *schedule, int64_t step) {
    if (step <= schedule->warmup_steps && schedule->warmup_steps > 0)
        return schedule->peak * (double)step / (double)schedule->warmup_steps;
    if (schedule->decay == STC_DECAY_CONSTANT)
        return schedule->peak;
    double length = fmax(1, (double)(schedule->total_steps - schedule->warmup_steps));
    double progress = fmin(1, (double)(step - schedule->warmup_steps - 1) / length);
    double left =
        schedule->decay == STC_DECAY_LINEAR ? 1 - progress : (1 + cos(M_PI * progress)) / 2;
    return schedule->minimum + (schedule->peak - schedule->minimum) * left;
}
