// Moves one rank's transfers through the ring buffers of a shared segment:
//
//     receiver   start: a request, with its label ──▶                    ┌─▶ into the buffer
//     sender     start: ┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄ check, then pieces ─┘
//
// Data is written only once it has been asked for, so whatever is in a ring can be taken out, and
// no channel holds up another. One thread at a time makes these calls, and none of them waits.
#ifndef STC_COLLECTIVES_LOCAL_RING_BUFFER_H
#define STC_COLLECTIVES_LOCAL_RING_BUFFER_H

#include <stagecoach/ext/transport.h>

#include "collectives/local/shared_segment.h"

typedef struct stc_ring_buffers stc_ring_buffers;

// NULL if there is no memory. The shared segment must outlive it.
stc_ring_buffers *stc_ring_buffers_create(const stc_shared_segment *segment, int rank);
void stc_ring_buffers_destroy(stc_ring_buffers *rings);

STC_MUST_USE stc_status stc_ring_buffers_start(stc_ring_buffers *rings, stc_exchange *exchange);

// Reads and writes what it can, and tells whether that was anything.
STC_MUST_USE stc_status stc_ring_buffers_advance(stc_ring_buffers *rings, bool *out_moved);

// A transfer of the exchange that is not complete, or NULL.
const stc_transfer *stc_ring_buffers_pending(const stc_exchange *exchange);

#endif
