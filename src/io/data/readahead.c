#include "io/data/readahead.h"

#include "base/memory.h"
#include "base/status.h"
#include "base/threads/event_count.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

typedef enum owner { CALLER, THREAD, CLOSING } owner;

struct stc_readahead {
    stc_batch_reader *read;
    void *context;
    pthread_t thread;
    _Atomic owner owner;
    stc_event_count owner_changed;

    // These belong to the owner. No rows means that the buffer holds nothing of use.
    int buffer;
    int64_t first, rows;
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
        stc_status status = ahead->read(ahead->context, ahead->buffer, ahead->first, ahead->rows);
        ahead->rows = status ? 0 : ahead->rows;
        stc_status_free(status);
        hand_over(ahead, CALLER);
    }
    return NULL;
}

stc_status stc_readahead_create(stc_batch_reader *read, void *context,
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

stc_status stc_readahead_take(stc_readahead *readahead, int64_t first, int64_t rows,
                              int *out_buffer) {
    wait_while(readahead, THREAD);
    if (readahead->first != first || readahead->rows < rows) {
        readahead->rows = 0;
        STC_TRY(readahead->read(readahead->context, readahead->buffer, first, rows));
    }
    *out_buffer = readahead->buffer;
    readahead->buffer ^= 1;
    readahead->first = first + rows;
    readahead->rows = rows;
    hand_over(readahead, THREAD);
    return STC_OK;
}
