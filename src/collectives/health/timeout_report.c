#include "collectives/health/timeout_report.h"

#include "base/memory.h"
#include "base/status.h"

#include <stdio.h>
#include <string.h>

// With the longest sentences, these leave room in a status for the error itself.
enum { MOST_IN_FULL = 4, FULL_BYTES = 700, MOST_RUNS = 4, TEXT_BYTES = 1600 };

// A rank that has been told of loses its state, so that it is not told of again.
static const stc_rank_state told = STC_RANK_UNKNOWN;

// The likeliest culprits come first.
static const struct {
    stc_rank_state state;
    const char *of_one, *of_several;
} predicates[] = {
    {STC_RANK_GONE, "has exited", "have exited"},
    {STC_RANK_SILENT, "is silent", "are silent"},
    {STC_RANK_BUSY, "is busy", "are busy"},
    {STC_RANK_WAITING, "is waiting", "are waiting"},
    {STC_RANK_DONE, "has done its part", "have done their part"},
};

typedef struct report_text {
    stc_timeout_report report;
    int in_full;
    char text[TEXT_BYTES];
} report_text;

STC_PRINTF(2) static void say(report_text *a, const char *format, ...) {
    size_t used = strlen(a->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(a->text + used, sizeof a->text - used, format, arguments);
    va_end(arguments);
}

static bool is_in(const report_text *a, int rank, stc_rank_state state) {
    return rank >= 0 && rank < a->report.size && a->report.ranks[rank].state == state;
}

static void say_wait(report_text *a, const stc_rank_health *health) {
    say(a, "waiting for rank %d to %s in %s", health->awaited, health->sending ? "receive" : "send",
        health->exchange);
}

static void tell_in_full(report_text *a, int rank) {
    stc_rank_health *health = &a->report.ranks[rank];
    say(a, ". Rank %d ", rank);
    if (health->state == STC_RANK_GONE) {
        say(a, "has exited");
    } else if (health->state == STC_RANK_WAITING) {
        say(a, "is ");
        say_wait(a, health);
    } else if (health->state == STC_RANK_SILENT) {
        if (health->quiet_seconds > 0)
            say(a, "has been silent for %.1f s", health->quiet_seconds);
        else
            say(a, "has been silent, and does not answer");
        if (health->awaited >= 0) {
            say(a, ", and was ");
            say_wait(a, health);
        }
    } else {
        say(a, health->state == STC_RANK_DONE ? "has done its part" : "is busy");
    }
    if (health->location[0])
        say(a, " (%s)", health->location);
    health->state = told;
    a->in_full++;
}

// Of a long chain of waits, the first link and the last rank matter. A circle ends at a rank that
// has been told of.
static void tell_chain(report_text *a, int rank) {
    const stc_rank_health *ranks = a->report.ranks;
    if (is_in(a, rank, STC_RANK_WAITING)) {
        tell_in_full(a, rank);
        rank = ranks[rank].awaited;
    }
    int links = 0;
    for (; is_in(a, rank, STC_RANK_WAITING) && links < a->report.size; links++)
        rank = ranks[rank].awaited;
    if (rank < 0 || rank >= a->report.size || ranks[rank].state == told)
        return;
    if (links && ranks[rank].state != STC_RANK_WAITING)
        say(a, ", and the waits lead on to rank %d", rank);
    tell_in_full(a, rank);
}

// As "3-7, 9 and 40 more".
static void say_ranks(report_text *a, stc_rank_state state, int count) {
    for (int rank = 0, runs = 0; count && runs < MOST_RUNS; rank++) {
        if (!is_in(a, rank, state))
            continue;
        int first = rank;
        while (is_in(a, rank + 1, state))
            rank++;
        count -= rank - first + 1;
        say(a, "%s%d", !runs++ ? "" : count ? ", " : " and ", first);
        if (rank > first)
            say(a, "-%d", rank);
    }
    if (count)
        say(a, " and %d more", count);
}

static void tell_the_rest(report_text *a, int index) {
    stc_rank_state state = predicates[index].state;
    int count = 0;
    for (int rank = 0; rank < a->report.size; rank++) {
        bool fits = a->in_full < MOST_IN_FULL && strlen(a->text) < FULL_BYTES;
        if (is_in(a, rank, state) && fits && state != STC_RANK_DONE)
            tell_in_full(a, rank);
        count += is_in(a, rank, state);
    }
    if (!count)
        return;
    say(a, count > 1 ? ". Ranks " : ". Rank ");
    say_ranks(a, state, count);
    say(a, " %s", count > 1 ? predicates[index].of_several : predicates[index].of_one);
}

stc_timeout_report stc_timeout_report_collect(stc_transport *transport, double timeout) {
    stc_timeout_report report = {transport->size, NULL};
    if (transport->query_health)
        report.ranks = stc_allocate(report.size, sizeof *report.ranks);
    if (report.ranks)
        transport->query_health(transport, timeout, report.ranks);
    return report;
}

stc_status stc_timeout_report_append(stc_timeout_report report, int own, stc_status error) {
    if (!report.ranks)
        return error;
    report_text a = {.report = report};
    if (own >= 0) {
        report.ranks[own].state = told;
        tell_chain(&a, report.ranks[own].awaited);
    }
    for (int index = 0; index < STC_COUNT(predicates); index++)
        tell_the_rest(&a, index);
    stc_free(report.ranks);
    return stc_status_append(error, "%s", a.text);
}

stc_status stc_timeout_explain(stc_transport *transport, double timeout, stc_status status) {
    if (stc_status_code(status) != STC_TIMED_OUT)
        return status;
    if (!transport->failure(transport))
        status = stc_timeout_report_append(stc_timeout_report_collect(transport, timeout),
                                           transport->rank, status);
    stc_status first = transport->failure(transport);
    if (!first)
        return status;
    stc_status_free(status);
    return stc_status_copy(first);
}
