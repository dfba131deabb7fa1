// A heartbeat shows what one rank is doing to whoever shares its memory. Waiting ranks read it to
// tell a silent peer from a busy one, and errors quote it. It has no lock, since its rank may be
// stopped at any point, so a text that is read while it changes may mix the old and the new.
#ifndef STC_COLLECTIVES_HEALTH_HEARTBEAT_H
#define STC_COLLECTIVES_HEALTH_HEARTBEAT_H

#include <stagecoach/ext/transport.h>

#include "collectives/health/deadline.h"

#include <stdatomic.h>

typedef struct stc_heartbeat {
    _Atomic double
        last_progress;  // when the rank last began a wait, moved a transfer, or progressed
    atomic_int awaited; // the rank that it is waiting for, or -1
    atomic_bool sending;
    _Atomic double due; // when it will next wake from that wait, unless it has been stopped
    atomic_char exchange[sizeof((stc_rank_health){0}).exchange];
    atomic_char location[sizeof((stc_rank_health){0}).location];
} stc_heartbeat;

void stc_heartbeat_init(stc_heartbeat *heartbeat);
void stc_heartbeat_record_progress(stc_heartbeat *heartbeat);

// A transport's `report`.
void stc_heartbeat_report(stc_heartbeat *heartbeat, const char *location, bool progressed);

// A wait that fails is never ended, so that it still shows in other ranks' errors.
void stc_heartbeat_publish_wait(stc_heartbeat *heartbeat, const stc_exchange *exchange,
                                const stc_transfer *pending, double due);
void stc_heartbeat_end_wait(stc_heartbeat *heartbeat);

stc_rank_health stc_heartbeat_read(const stc_heartbeat *heartbeat, double timeout);

// One check by a rank that is waiting, where it can read all ranks' heartbeats. It publishes the
// wait, and fails once the peer, the rank that the peer is waiting for, and so on, have all been
// silent for `timeout`. Otherwise it gives the time of the next check.
STC_MUST_USE stc_status stc_heartbeat_check_deadline(stc_heartbeat *heartbeats,
                                                     const stc_transport *transport,
                                                     const stc_exchange *exchange,
                                                     const stc_transfer *pending, double timeout,
                                                     stc_deadline *deadline, double *out_due);

#endif
