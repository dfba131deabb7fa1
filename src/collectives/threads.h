// The transport between ranks that are threads of one process. Whichever side of a transfer is
// posted second makes the one copy, so neither needs a thread of its own to make progress.
#ifndef STC_COLLECTIVES_THREADS_H
#define STC_COLLECTIVES_THREADS_H

#include "collectives/transport.h"

typedef struct stc_exchange stc_exchange;

// A waiting rank polls for `spin` seconds before it sleeps.
STC_MUST_USE stc_status stc_exchange_create(int ranks, double spin, stc_exchange **out_exchange);

// Only once every rank has stopped.
void stc_exchange_destroy(stc_exchange *exchange);

stc_transport *stc_exchange_transport(stc_exchange *exchange, int rank);

#endif
