#include "checkpoint/policy.h"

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
    };
    return (unsigned)recompute < (unsigned)STC_COUNT(names) ? names[recompute] : NULL;
}
