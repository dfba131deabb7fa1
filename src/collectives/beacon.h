// A beacon shows what one rank is doing to whoever shares its memory. Waiting ranks read it to tell
// a silent peer from a busy one, and errors quote it. It has no lock, since its rank may be stopped
// at any point, so a text that is read while it changes may mix the old and the new.
#ifndef STC_COLLECTIVES_BEACON_H
#define STC_COLLECTIVES_BEACON_H

#include <stagecoach/ext/transport.h>

#include "collectives/patience.h"

#include <stdatomic.h>

typedef struct stc_beacon {
    _Atomic double last_work; // when the rank last began a wait, moved a transfer, or progressed
    atomic_int awaited;       // the rank that it is waiting for, or -1
    atomic_bool sending;
    _Atomic double due; // when it will next look up from that wait, unless it has been stopped
    atomic_char exchange[sizeof((stc_standing){0}).exchange];
    atomic_char whereabouts[sizeof((stc_standing){0}).whereabouts];
} stc_beacon;

void stc_beacon_light(stc_beacon *beacon);
void stc_beacon_note_work(stc_beacon *beacon);

// A transport's `report`.
void stc_beacon_report(stc_beacon *beacon, const char *whereabouts, bool progressed);

// A wait that fails is never ended, so that it still shows in other ranks' errors.
void stc_beacon_show_wait(stc_beacon *beacon, const stc_exchange *exchange,
                          const stc_transfer *pending, double due);
void stc_beacon_end_wait(stc_beacon *beacon);

stc_standing stc_beacon_read(const stc_beacon *beacon, double timeout);

// One look of a rank that is waiting, where it can read all ranks' beacons. It shows the wait, and
// fails once the peer, the rank that the peer is waiting for, and so on, have all been silent for
// `timeout`. Otherwise it gives the time of the next look.
STC_MUST_USE stc_status stc_beacons_look(stc_beacon *beacons, const stc_transport *transport,
                                         const stc_exchange *exchange, const stc_transfer *pending,
                                         double timeout, stc_patience *patience, double *out_due);

#endif
