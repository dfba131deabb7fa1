// Work that outlasts the timeout. The ranks vote again and again on whether any is still at it. One
// that is votes at intervals, and one that is not votes at once, so nobody waits past the last end.
#include <stagecoach/consensus.h>
#include <stagecoach/machine.h>

#include "base/threads/event_count.h"
#include "collectives/group.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static const double longest_interval = 0.25;

typedef struct background_work {
    stc_status (*work)(void *context);
    void *context;
    stc_status status;
    stc_event_count ended; // notified once
} background_work;

static void *run_work(void *argument) {
    background_work *self = argument;
    self->status = self->work(self->context);
    stc_event_count_notify(&self->ended);
    return NULL;
}

static stc_status keep_alive(stc_group *group, const char *what, background_work *own) {
    double interval = fmin(group->timeout / 8, longest_interval);
    for (int64_t working = 1; working;) {
        working = own && !stc_event_count_wait(&own->ended, 0, 0, stc_clock_seconds() + interval);
        STC_TRY(stc_group_maximum(group, what, &working));
    }
    return STC_OK;
}

stc_status stc_group_run_patiently(stc_group *group, const char *what,
                                   stc_status (*work)(void *context), void *context) {
    if (!group || group->size == 1)
        return work ? work(context) : STC_OK;
    background_work own = {.work = work, .context = context};
    pthread_t thread;
    int error = work ? pthread_create(&thread, NULL, run_work, &own) : 0;
    if (error)
        own.status =
            stc_fail(STC_FAILED, "cannot start a thread for %s: %s", what, strerror(error));
    bool started = work && !error;
    stc_status broken = keep_alive(group, what, started ? &own : NULL);
    if (started)
        pthread_join(thread, NULL);
    if (!broken)
        return stc_group_settle(group, own.status);
    stc_status_free(own.status);
    return broken;
}
