// What the transport between threads offers inside the library, beyond ext/transport.h.
#ifndef STC_COLLECTIVES_THREADS_H
#define STC_COLLECTIVES_THREADS_H

#include <stagecoach/ext/transport.h>

#include "base/threads/pool.h"

// One for each rank. A rank that waits for a transfer steals tasks from whichever pool it is
// assigned to.
stc_thief *stc_thread_hub_thieves(stc_thread_hub *hub);

#endif
