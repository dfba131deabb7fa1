// Reads on a thread of its own, while the caller uses the batch before.
//
//     caller   wait, start ──── step ──── wait, start ──── step ──── wait, start
//     thread               read 1                     read 2                     read 3
#ifndef STC_IO_DATA_READAHEAD_H
#define STC_IO_DATA_READAHEAD_H

#include <stagecoach/status.h>

typedef struct stc_readahead stc_readahead;

STC_MUST_USE stc_status stc_readahead_create(void (*read)(void *context), void *context,
                                             stc_readahead **out_readahead);
void stc_readahead_destroy(stc_readahead *readahead);

// From a start to the next wait, all that `read` touches is the thread's.
void stc_readahead_start(stc_readahead *readahead);
void stc_readahead_wait(stc_readahead *readahead);

#endif
