#include "io/data/readahead.h"

#include "base/memory.h"
#include "base/status.h"
#include "base/threads/event_count.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

typedef enum owner { CALLER, THREAD, CLOSING } owner;

struct stc_readahead {
    void (*read)(void *context);
    void *context;
    pthread_t thread;
    _Atomic owner owner;
    stc_event_count owner_changed;
};

static void hand_over(stc_readahead *ahead, owner next) {
    atomic_store(&ahead->owner, next);
    stc_event_count_notify(&ahead->owner_changed);
}

static owner wait_while(stc_readahead *ahead, owner other) {
    for (;;) {
        uint32_t seen = stc_event_count_read(&ahead->owner_changed);
        owner now = atomic_load(&ahead->owner);
        if (now != other)
            return now;
        stc_event_count_wait(&ahead->owner_changed, seen, 0, INFINITY);
    }
}

static void *read_ahead(void *argument) {
    stc_readahead *ahead = argument;
    while (wait_while(ahead, CALLER) == THREAD) {
        ahead->read(ahead->context);
        hand_over(ahead, CALLER);
    }
    return NULL;
}

stc_status stc_readahead_create(void (*read)(void *context), void *context,
                                stc_readahead **out_readahead) {
    stc_readahead *ahead = stc_allocate(1, sizeof *ahead);
    if (!ahead)
        return stc_out_of_memory();
    ahead->read = read;
    ahead->context = context;
    int error = pthread_create(&ahead->thread, NULL, read_ahead, ahead);
    if (error) {
        stc_free(ahead);
        return stc_fail(STC_FAILED, "cannot start a thread to read data: %s", strerror(error));
    }
    *out_readahead = ahead;
    return STC_OK;
}

void stc_readahead_destroy(stc_readahead *readahead) {
    if (!readahead)
        return;
    wait_while(readahead, THREAD);
    hand_over(readahead, CLOSING);
    pthread_join(readahead->thread, NULL);
    stc_free(readahead);
}

void stc_readahead_start(stc_readahead *readahead) {
    hand_over(readahead, THREAD);
}

void stc_readahead_wait(stc_readahead *readahead) {
    wait_while(readahead, THREAD);
}
