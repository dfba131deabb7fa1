// The fields are plain ints, so that C++ can include their header, and only builtins touch them.
#include "run/requests.h"

#include <stagecoach/consensus.h>

#include <stdatomic.h>

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "a signal handler must never wait for a lock");

void stc_request_stop(stc_requests *requests, int reason) {
    int none = 0;
    __atomic_compare_exchange_n(&requests->stop, &none, reason > 0 ? reason : 1, false,
                                __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void stc_request_save(stc_requests *requests) {
    __atomic_store_n(&requests->save, 1, __ATOMIC_SEQ_CST);
}

int stc_stop_reason(const stc_requests *requests) {
    return __atomic_load_n(&requests->stop, __ATOMIC_SEQ_CST);
}

bool stc_has_request(const stc_requests *requests) {
    return requests &&
           (stc_stop_reason(requests) || __atomic_load_n(&requests->save, __ATOMIC_SEQ_CST));
}

bool stc_take_save_request(stc_requests *requests) {
    return requests && __atomic_exchange_n(&requests->save, 0, __ATOMIC_SEQ_CST);
}

// One maximum carries both: a reason is added to STC_NEXT_STOP.
stc_status stc_share_next_action(stc_group *world, stc_requests *requests,
                                 stc_next_action *action) {
    int64_t reason = requests ? stc_stop_reason(requests) : 0;
    int64_t code = reason ? STC_NEXT_STOP + reason : (int64_t)*action;
    STC_TRY(stc_group_maximum(world, "a check for signals", &code));
    if (code > STC_NEXT_STOP && requests)
        stc_request_stop(requests, (int)(code - STC_NEXT_STOP));
    *action = code > STC_NEXT_STOP ? STC_NEXT_STOP : (stc_next_action)code;
    return STC_OK;
}
