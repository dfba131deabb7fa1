#include "checkpoint/policy.h"

#include <stagecoach/sharding.h>

bool stc_recompute_applies(stc_recompute recompute, bool backward_is_next) {
    return recompute == STC_RECOMPUTE_ALWAYS ||
           (recompute == STC_RECOMPUTE_EXCEPT_LAST && !backward_is_next);
}

stc_checkpoint_policy stc_choose_checkpoint_policy(stc_recompute recompute, unsigned offload,
                                                   bool has_backward, bool backward_is_next) {
    if (has_backward && stc_recompute_applies(recompute, backward_is_next))
        return STC_POLICY_RECOMPUTE;
    return offload & STC_OFFLOAD_ACTIVATIONS && !backward_is_next ? STC_POLICY_OFFLOAD
                                                                  : STC_POLICY_SAVE;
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
