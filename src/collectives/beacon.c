#include "collectives/beacon.h"

static void write_text(atomic_char *to, size_t room, const char *text) {
    size_t at = 0;
    for (; at + 1 < room && text[at]; at++)
        atomic_store_explicit(&to[at], text[at], memory_order_relaxed);
    atomic_store_explicit(&to[at], '\0', memory_order_relaxed);
}

// `to` starts as zeros.
static void read_text(char *to, size_t room, const atomic_char *text) {
    for (size_t at = 0; at + 1 < room; at++) {
        to[at] = atomic_load_explicit(&text[at], memory_order_relaxed);
        if (!to[at])
            break;
    }
}

void stc_beacon_light(stc_beacon *beacon) {
    stc_beacon_end_wait(beacon);
    stc_beacon_note_work(beacon);
}

void stc_beacon_note_work(stc_beacon *beacon) {
    atomic_store_explicit(&beacon->last_work, stc_clock_seconds(), memory_order_release);
}

void stc_beacon_report(stc_beacon *beacon, const char *whereabouts, bool progressed) {
    write_text(beacon->whereabouts, sizeof beacon->whereabouts, whereabouts);
    if (progressed)
        stc_beacon_note_work(beacon);
}

void stc_beacon_show_wait(stc_beacon *beacon, const stc_exchange *exchange,
                          const stc_transfer *pending, double due) {
    write_text(beacon->exchange, sizeof beacon->exchange, exchange->label.text);
    atomic_store_explicit(&beacon->sending, pending->sending, memory_order_relaxed);
    atomic_store_explicit(&beacon->due, due, memory_order_relaxed);
    atomic_store_explicit(&beacon->awaited, pending->peer, memory_order_release);
}

void stc_beacon_end_wait(stc_beacon *beacon) {
    atomic_store_explicit(&beacon->awaited, -1, memory_order_release);
}

stc_standing stc_beacon_read(const stc_beacon *beacon, double timeout) {
    double now = stc_clock_seconds();
    stc_standing standing = {.awaited = atomic_load(&beacon->awaited)};
    standing.sending = atomic_load(&beacon->sending);
    standing.quiet_seconds = fmax(0, now - atomic_load(&beacon->last_work));
    bool waits = standing.awaited >= 0;
    double overdue = waits ? now - atomic_load(&beacon->due) : standing.quiet_seconds;
    standing.state = overdue > timeout / 2 ? STC_RANK_SILENT
                     : waits               ? STC_RANK_WAITING
                                           : STC_RANK_BUSY;
    read_text(standing.exchange, sizeof standing.exchange, beacon->exchange);
    read_text(standing.whereabouts, sizeof standing.whereabouts, beacon->whereabouts);
    return standing;
}

static double last_work_behind(const stc_beacon *beacons, const stc_transport *transport,
                               int rank) {
    double last = -INFINITY;
    for (int hops = 1; rank >= 0 && rank != transport->rank && hops < transport->size; hops++) {
        last = fmax(last, atomic_load(&beacons[rank].last_work) + hops * STC_HEAD_START_SECONDS);
        rank = atomic_load(&beacons[rank].awaited);
    }
    return last;
}

stc_status stc_beacons_look(stc_beacon *beacons, const stc_transport *transport,
                            const stc_exchange *exchange, const stc_transfer *pending,
                            double timeout, stc_patience *patience, double *out_due) {
    double quiet = stc_patience_look(patience);
    double now = patience->last_look;
    if (quiet > timeout)
        quiet = fmin(quiet, now - last_work_behind(beacons, transport, pending->peer));
    *out_due = isinf(timeout) ? INFINITY
                              : now + fmax(0, fmin(timeout - quiet, STC_LONGEST_GAP_SECONDS / 2));
    stc_beacon_show_wait(&beacons[transport->rank], exchange, pending, *out_due);
    return quiet > timeout ? stc_fail_waiting(exchange, pending, timeout) : STC_OK;
}
