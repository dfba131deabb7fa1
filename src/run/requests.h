// What the ranks of a run do next, though a request or a deadline may have reached only one.
#ifndef STC_RUN_REQUESTS_H
#define STC_RUN_REQUESTS_H

#include <stagecoach/group.h>
#include <stagecoach/requests.h>

// Each takes precedence over those before it.
typedef enum stc_next_action {
    STC_NEXT_CONTINUE,
    STC_NEXT_SAVE,
    STC_NEXT_SAVE_ON_REQUEST,
    STC_NEXT_STOP,
} stc_next_action;

// Whether a request of either kind is waiting. `requests` may be NULL.
bool stc_has_request(const stc_requests *requests);

// Whether a save was requested since this was last asked. `requests` may be NULL.
bool stc_take_save_request(stc_requests *requests);

// Gives every rank the action of any that takes precedence. A request to stop on one rank becomes
// one on all. `requests` and `world` may be NULL.
STC_MUST_USE stc_status stc_share_next_action(stc_group *world, stc_requests *requests,
                                              stc_next_action *action);

#endif
