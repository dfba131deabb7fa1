#include "support/expect.h"

#include "collectives/threads.h"

#include <pthread.h>

static stc_exchange *exchange;

static void open_exchange(void) {
    EXPECT_OK(stc_exchange_create(3, 0, &exchange));
}

static void close_exchange(void) {
    stc_exchange_destroy(exchange);
}

TestSuite(threads, .init = open_exchange, .fini = close_exchange);

static stc_status post(int rank, stc_request *request) {
    stc_transport *transport = stc_exchange_transport(exchange, rank);
    return transport->post(transport, request);
}

static stc_status await(int rank, stc_request *request, double timeout) {
    stc_transport *transport = stc_exchange_transport(exchange, rank);
    return transport->wait(transport, request, timeout);
}

#define REQUEST(is_send, other, number)                                                            \
    { .sending = (is_send), .peer = (other), .data = (number), .bytes = sizeof(int) }

Test(threads, transfers_between_two_ranks_match_in_order_whichever_side_comes_first) {
    int sent[] = {10, 20, 30};
    int received[3] = {0};
    stc_request sends[] = {REQUEST(true, 1, &sent[0]), REQUEST(true, 1, &sent[1]),
                           REQUEST(true, 1, &sent[2])};
    stc_request receives[] = {REQUEST(false, 2, &received[2]), REQUEST(false, 0, &received[0]),
                              REQUEST(false, 0, &received[1])};
    EXPECT_OK(post(1, &receives[0]));
    EXPECT_OK(post(0, &sends[0]));
    EXPECT_OK(post(0, &sends[1]));
    EXPECT_OK(post(1, &receives[1]));
    EXPECT_OK(post(1, &receives[2]));
    EXPECT_OK(post(2, &sends[2]));
    for (int i = 0; i < 3; i++) {
        EXPECT_OK(await(1, &receives[i], 1));
        EXPECT_OK(await(i < 2 ? 0 : 2, &sends[i], 1));
    }
    cr_assert_arr_eq(received, sent, sizeof sent);
}

Test(threads, a_send_that_nobody_receives_ends_at_the_deadline) {
    int number = 0;
    stc_request send = REQUEST(true, 2, &number);
    EXPECT_OK(post(0, &send));
    EXPECT_ERROR(await(0, &send, 0.01), STC_TIMED_OUT, "waited 0.01 s for rank 2 to receive");
}

Test(threads, sides_of_different_sizes_are_an_error_that_names_both) {
    int numbers[2] = {0};
    stc_request send = REQUEST(true, 1, &numbers[0]);
    stc_request receive = REQUEST(false, 0, &numbers[1]);
    receive.bytes = 2;
    EXPECT_OK(post(0, &send));
    EXPECT_ERROR(post(1, &receive), STC_FAILED, "rank 0 sends 4 bytes where rank 1 expects 2");
}

static void *fail_twice(void *unused) {
    stc_transport *transport = stc_exchange_transport(exchange, 2);
    transport->fail(transport, stc_fail(STC_IO_FAILED, "the first cause"));
    transport->fail(transport, stc_fail(STC_FAILED, "a later one"));
    return unused;
}

Test(threads, a_failure_anywhere_ends_a_wait_with_the_first_cause, .timeout = 60) {
    int number = 0;
    stc_request receive = REQUEST(false, 1, &number);
    EXPECT_OK(post(0, &receive));
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, fail_twice, NULL), 0);
    EXPECT_ERROR(await(0, &receive, 3600), STC_IO_FAILED, "the first cause");
    pthread_join(thread, NULL);
}
