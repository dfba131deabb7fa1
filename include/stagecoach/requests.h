// Requests to stop or to save, from a signal handler, another thread or a callback. The library
// installs no handler: install your own, and call these from it.
#ifndef STAGECOACH_REQUESTS_H
#define STAGECOACH_REQUESTS_H

#include <stagecoach/api.h>

STC_BEGIN_DECLARATIONS

// Zero has none, so a static one is ready before any handler runs. Its fields are private.
typedef struct stc_requests {
    int stop, save;
} stc_requests;

// These three are async-signal-safe, and any thread may call them at any time.

// The first reason stays. It is a positive number of your choice, such as the signal's.
void stc_request_stop(stc_requests *requests, int reason);

void stc_request_save(stc_requests *requests);

// 0 unless a stop was requested. Once a run has stopped, each of its ranks has a reason.
int stc_stop_reason(const stc_requests *requests);

STC_END_DECLARATIONS

#endif
