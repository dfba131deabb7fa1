#include "collectives/health/heartbeat.h"

static void write_text(atomic_char *to, size_t capacity, const char *text) {
    size_t at = 0;
    for (; at + 1 < capacity && text[at]; at++)
        atomic_store_explicit(&to[at], text[at], memory_order_relaxed);
    atomic_store_explicit(&to[at], '\0', memory_order_relaxed);
}

// `to` starts as zeros.
static void read_text(char *to, size_t capacity, const atomic_char *text) {
    for (size_t at = 0; at + 1 < capacity; at++) {
        to[at] = atomic_load_explicit(&text[at], memory_order_relaxed);
        if (!to[at])
            break;
    }
}

void stc_heartbeat_init(stc_heartbeat *heartbeat) {
    stc_heartbeat_end_wait(heartbeat);
    stc_heartbeat_record_progress(heartbeat);
}

void stc_heartbeat_record_progress(stc_heartbeat *heartbeat) {
    atomic_store_explicit(&heartbeat->last_progress, stc_clock_seconds(), memory_order_release);
}

void stc_heartbeat_report(stc_heartbeat *heartbeat, const char *location, bool progressed) {
    write_text(heartbeat->location, sizeof heartbeat->location, location);
    if (progressed)
        stc_heartbeat_record_progress(heartbeat);
}

void stc_heartbeat_publish_wait(stc_heartbeat *heartbeat, const stc_exchange *exchange,
                                const stc_transfer *pending, double due) {
    write_text(heartbeat->exchange, sizeof heartbeat->exchange, exchange->label.text);
    atomic_store_explicit(&heartbeat->sending, pending->sending, memory_order_relaxed);
    atomic_store_explicit(&heartbeat->due, due, memory_order_relaxed);
    atomic_store_explicit(&heartbeat->awaited, pending->peer, memory_order_release);
}

void stc_heartbeat_end_wait(stc_heartbeat *heartbeat) {
    atomic_store_explicit(&heartbeat->awaited, -1, memory_order_release);
}

stc_rank_health stc_heartbeat_read(const stc_heartbeat *heartbeat, double timeout) {
    double now = stc_clock_seconds();
    stc_rank_health health = {.awaited = atomic_load(&heartbeat->awaited)};
    health.sending = atomic_load(&heartbeat->sending);
    health.quiet_seconds = fmax(0, now - atomic_load(&heartbeat->last_progress));
    bool waits = health.awaited >= 0;
    double overdue = waits ? now - atomic_load(&heartbeat->due) : health.quiet_seconds;
    health.state = overdue > timeout / 2 ? STC_RANK_SILENT
                   : waits               ? STC_RANK_WAITING
                                         : STC_RANK_BUSY;
    read_text(health.exchange, sizeof health.exchange, heartbeat->exchange);
    read_text(health.location, sizeof health.location, heartbeat->location);
    return health;
}

static double last_progress_behind(const stc_heartbeat *heartbeats, const stc_transport *transport,
                                   int rank) {
    double last = -INFINITY;
    for (int hops = 1; rank >= 0 && rank != transport->rank && hops < transport->size; hops++) {
        last = fmax(last,
                    atomic_load(&heartbeats[rank].last_progress) + hops * STC_HEAD_START_SECONDS);
        rank = atomic_load(&heartbeats[rank].awaited);
    }
    return last;
}

stc_status stc_heartbeat_check_deadline(stc_heartbeat *heartbeats, const stc_transport *transport,
                                        const stc_exchange *exchange, const stc_transfer *pending,
                                        double timeout, stc_deadline *deadline, double *out_due) {
    double quiet = stc_deadline_elapsed(deadline);
    double now = deadline->last_check;
    if (quiet > timeout)
        quiet = fmin(quiet, now - last_progress_behind(heartbeats, transport, pending->peer));
    *out_due = isinf(timeout) ? INFINITY
                              : now + fmax(0, fmin(timeout - quiet, STC_LONGEST_GAP_SECONDS / 2));
    stc_heartbeat_publish_wait(&heartbeats[transport->rank], exchange, pending, *out_due);
    return quiet > timeout ? stc_fail_waiting(exchange, pending, timeout) : STC_OK;
}
