#include "collectives/health/timeout_report.h"

#include "base/memory.h"
#include "support/expect.h"

#include <string.h>

// Each rank is waiting for the next, and the last for the first.
static stc_timeout_report circle_of(int size) {
    stc_timeout_report report = {size, stc_allocate(size, sizeof(stc_rank_health))};
    cr_assert(report.ranks);
    for (int rank = 0; rank < size; rank++)
        report.ranks[rank] = (stc_rank_health){
            .state = STC_RANK_WAITING, .awaited = (rank + 1) % size, .exchange = "a barrier"};
    return report;
}

static void expect_told(stc_timeout_report report, const char *expected) {
    stc_status status = stc_timeout_report_append(report, 0, stc_fail(STC_TIMED_OUT, "late"));
    cr_expect_str_eq(stc_status_message(status), expected);
    stc_status_free(status);
}

Test(timeout_report, a_few_ranks_are_each_told_of_in_full) {
    stc_timeout_report report = circle_of(5);
    report.ranks[2] = (stc_rank_health){STC_RANK_SILENT, 2.04, -1, .location = "stage 2"};
    report.ranks[3].state = STC_RANK_BUSY;
    report.ranks[4].state = STC_RANK_GONE;
    expect_told(report, "late. Rank 1 is waiting for rank 2 to send in a barrier. Rank 2 has been "
                        "silent for 2.0 s (stage 2). Rank 4 has exited. Rank 3 is busy");
}

Test(timeout_report, among_hundreds_the_end_of_the_chain_is_named_and_the_rest_are_listed) {
    stc_timeout_report report = circle_of(512);
    report.ranks[300].state = STC_RANK_SILENT;
    report.ranks[300].quiet_seconds = 600;
    for (int rank = 400; rank < 420; rank += 2)
        report.ranks[rank].state = STC_RANK_GONE;
    expect_told(report,
                "late. Rank 1 is waiting for rank 2 to send in a barrier, and the waits lead on to "
                "rank 300. Rank 300 has been silent for 600.0 s, and was waiting for rank 301 to "
                "send in a barrier. Rank 400 has exited. Rank 402 has exited. Ranks 404, 406, 408, "
                "410 and 4 more have exited. Ranks 2-299, 301-399, 401, 403 and 100 more are "
                "waiting");
}

Test(timeout_report, a_circle_of_waits_ends_whether_or_not_this_rank_is_part_of_it) {
    expect_told(circle_of(2), "late. Rank 1 is waiting for rank 0 to send in a barrier");
    stc_timeout_report report = circle_of(4);
    report.ranks[3].awaited = 2;
    stc_status status = stc_timeout_report_append(report, 0, stc_fail(STC_TIMED_OUT, "late"));
    cr_expect(strstr(stc_status_message(status), "Rank 2 is waiting for rank 3"));
    EXPECT_ERROR(status, STC_TIMED_OUT, "Rank 3 is waiting for rank 2");
}

Test(timeout_report, the_longest_texts_leave_room_for_the_error_and_for_every_state) {
    stc_timeout_report report = circle_of(4096);
    for (int rank = 0; rank < report.size; rank++) {
        stc_rank_health *health = &report.ranks[rank];
        health->state = STC_RANK_WAITING + rank % 5;
        memset(health->exchange, 'x', sizeof health->exchange - 1);
        memset(health->location, 'y', sizeof health->location - 1);
    }
    stc_status status = stc_timeout_report_append(report, 0, stc_fail(STC_TIMED_OUT, "late"));
    cr_expect_lt(strlen(stc_status_message(status)), 1500);
    EXPECT_ERROR(status, STC_TIMED_OUT, "more have done their part");
}

static stc_status first_cause;

static stc_status failure_so_far(stc_transport *transport) {
    (void)transport;
    return first_cause;
}

static void lose_the_race(stc_transport *transport, double timeout, stc_rank_health *out_health) {
    (void)transport, (void)timeout, (void)out_health;
    first_cause = stc_fail(STC_TIMED_OUT, "rank 1: late. Rank 2 has been silent");
}

Test(timeout_report, a_query_that_another_ranks_deadline_cuts_short_gives_that_ranks_account) {
    stc_transport transport = {.size = 3, .failure = failure_so_far, .query_health = lose_the_race};
    for (int again = 0; again < 2; again++)
        EXPECT_ERROR(stc_timeout_explain(&transport, 1, stc_fail(STC_TIMED_OUT, "late")),
                     STC_TIMED_OUT, "Rank 2 has been silent");
    stc_status_free(first_cause);
}
