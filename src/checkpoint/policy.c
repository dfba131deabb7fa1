#include "checkpoint/policy.h"

// Only a stage that waits for its gradient has time to spare for an R that frees nothing.
stc_recompute stc_mode_before_backward(stc_recompute recompute, stc_stage_recomputation stage,
                                       int layers, bool is_last_stage) {
    if (!stage.before_backward)
        return STC_RECOMPUTE_NEVER;
    bool nested = stage.in_backward + stage.before_backward > layers;
    return is_last_stage || nested ? STC_RECOMPUTE_EXCEPT_LAST : recompute;
}

bool stc_recompute_applies(stc_recompute recompute, bool backward_is_next) {
    return recompute == STC_RECOMPUTE_ALWAYS ||
           (recompute == STC_RECOMPUTE_EXCEPT_LAST && !backward_is_next);
}

const char *stc_recompute_name(stc_recompute recompute) {
    static const char *const names[] = {
        [STC_RECOMPUTE_AUTO] = "auto",
        [STC_RECOMPUTE_NEVER] = "never",
        [STC_RECOMPUTE_EXCEPT_LAST] = "except-last",
        [STC_RECOMPUTE_ALWAYS] = "always",
        [STC_RECOMPUTE_SELECTIVE] = "selective",
    };
    return (unsigned)recompute < (unsigned)STC_COUNT(names) ? names[recompute] : NULL;
}
