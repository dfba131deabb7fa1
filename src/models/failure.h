// Errors that several files here give.
#ifndef STC_MODELS_FAILURE_H
#define STC_MODELS_FAILURE_H

#include <stagecoach/status.h>

static inline stc_status stc_no_memory(void) {
    return stc_fail(STC_OUT_OF_MEMORY, "out of memory");
}

#endif
