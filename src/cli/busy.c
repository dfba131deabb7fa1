#include "busy.h"

#include "team.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { LONGEST_PAUSE_MILLISECONDS = 32 };

static atomic_bool called_off;

typedef struct errand {
    stc_status (*work)(void *context);
    void *context;
    stc_status status;
    atomic_bool done;
} errand;

static void *run_errand(void *argument) {
    errand *self = argument;
    self->status = self->work(self->context);
    self->done = true;
    return NULL;
}

// The world stays with the calling thread, as MPI wants.
static stc_status keep_in_touch(stc_group *world, const errand *own) {
    bool busy = true;
    for (int pause = 1; busy; pause += pause < LONGEST_PAUSE_MILLISECONDS) {
        poll(NULL, 0, pause);
        busy = !own->done;
        STC_TRY(team_vote(world, "a check for ranks that are busy", &busy));
    }
    return STC_OK;
}

stc_status busy_run(stc_group *world, stc_status (*work)(void *context), void *context) {
    if (!world)
        return work(context);
    errand own = {.work = work, .context = context};
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_errand, &own);
    if (error) {
        own.status = stc_fail(STC_FAILED, "cannot start a thread: %s", strerror(error));
        own.done = true;
    }
    stc_status broken = keep_in_touch(world, &own);
    called_off = broken != STC_OK;
    if (!error)
        pthread_join(thread, NULL);
    if (!broken)
        return team_settle(world, own.status);
    stc_status_free(own.status);
    return broken;
}

bool busy_should_go_on(void) {
    return !called_off;
}
