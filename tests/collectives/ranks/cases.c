// What transports between processes must do, beyond the conformance suite.
#include "collectives/ranks/cases.h"

#include "collectives/group.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static atomic_long allocations;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_stc_allocate(int64_t count, size_t item_size);
void *__wrap_stc_allocate(int64_t count, size_t item_size) {
    atomic_fetch_add(&allocations, 1);
    return __real_stc_allocate(count, item_size);
}
// NOLINTEND(bugprone-reserved-identifier)

// One transfer, from `sender` to `receiver`. Other ranks do nothing.
static stc_status pass(stc_group *world, int sender, int receiver, void *data, int64_t bytes) {
    bool sending = world->rank == sender;
    stc_transfer transfer = {sending ? receiver : sender, sending, data, bytes, {0}};
    stc_exchange exchange = {
        1, {.text = "a parcel"}, &transfer, .count = sending || world->rank == receiver};
    return stc_group_complete(world, &exchange);
}

static stc_status repeat_without_allocating(stc_group *world) {
    static char all[4][1 << 16];
    STC_TRY(stc_group_gather_bytes(world, "a gather", all, sizeof all[0]));
    long before = atomic_load(&allocations);
    CHECK(before > 0, "allocations are not counted");
    for (int round = 0; round < 50; round++)
        STC_TRY(stc_group_gather_bytes(world, "a gather", all, sizeof all[0]));
    CHECK(atomic_load(&allocations) == before, "a repeated exchange allocated");
    return STC_OK;
}

static void *meet_at_barrier(void *world) {
    return stc_group_barrier(world);
}

// This thread keeps asking for a failure while each barrier runs on a new one.
static stc_status call_from_several_threads(stc_group *world) {
    for (int round = 0; round < 5; round++) {
        pthread_t thread;
        void *status = NULL;
        CHECK(pthread_create(&thread, NULL, meet_at_barrier, world) == 0, "no thread");
        for (int poll = 0; poll < 20; poll++, usleep(100))
            CHECK(!world->transport->failure(world->transport), "the group has failed");
        pthread_join(thread, &status);
        STC_TRY(status);
    }
    return STC_OK;
}

static stc_status use_as_a_trainer_does(stc_group *world) {
    CHECK(world->neighbours == world->size && world->neighbour_index == world->rank,
          "this is neighbour %d of %d", world->neighbour_index, world->neighbours);
    STC_TRY(repeat_without_allocating(world));
    STC_TRY(call_from_several_threads(world));

    clock_t began = clock();
    usleep(world->rank == 0 ? 500000 : 0);
    STC_TRY(stc_group_barrier(world));
    double busy = (double)(clock() - began) / CLOCKS_PER_SEC;
    CHECK(busy < 0.1, "a wait of 0.5 s kept a processor for %g s", busy);
    return STC_OK;
}

static stc_status have_no_neighbour(stc_group *world) {
    CHECK(world->neighbours == 1 && world->neighbour_index == 0, "this is neighbour %d of %d",
          world->neighbour_index, world->neighbours);
    return STC_OK;
}

// The marks are far apart, so the sender's pages are nearly all the system's page of zeros.
static stc_status pass_more_than_an_int_counts(stc_group *world) {
    const int64_t bytes = ((int64_t)1 << 31) + 4097;
    const int64_t stride = 9999991;
    unsigned char *data = calloc((size_t)bytes, 1);
    CHECK(data, "no memory");
    for (int64_t at = bytes - 1; world->rank == 0 && at >= 0; at -= stride)
        data[at] = (unsigned char)(1 + at % 251);
    stc_status status = pass(world, 0, 1, data, bytes);
    bool intact = true;
    for (int64_t at = bytes - 1; at >= 0; at -= stride)
        intact &= data[at] == 1 + at % 251;
    free(data);
    STC_TRY(status);
    CHECK(intact, "bytes were lost");
    return STC_OK;
}

// Rank 0 waits for rank 1, which waits for rank 2, which exchanges with rank 3 for twice the
// timeout.
static stc_status outwait_a_rank_that_works(stc_group *world) {
    for (int round = 0; world->rank >= 2 && round < 40; round++, usleep(50000))
        STC_TRY(pass(world, 3, 2, NULL, 0));
    STC_TRY(pass(world, 2, 1, NULL, 0));
    return pass(world, 1, 0, NULL, 0);
}

// Rank 1 stops rank 0 in the middle of a wait, for longer than the timeout.
static stc_status outwait_being_stopped(stc_group *world) {
    pid_t process = getpid();
    STC_TRY(pass(world, 0, 1, &process, sizeof process));
    if (world->rank == 1) {
        usleep(100000);
        kill(process, SIGSTOP);
        usleep(1500000);
        kill(process, SIGCONT);
        usleep(100000);
    }
    return stc_group_barrier(world);
}

static stc_status expect_error(stc_status status, const char *words) {
    CHECK(strstr(stc_status_message(status), words), "the error is '%s'",
          stc_status_message(status));
    stc_status_free(status);
    return STC_OK;
}

// Rank 0 begins to wait for rank 1 well before that begins to wait for rank 2.
static stc_status blame_the_end_of_a_chain(stc_group *world) {
    usleep(world->rank == 1 ? 300000 : 0);
    while (world->rank == 2 && !world->transport->failure(world->transport))
        usleep(10000);
    stc_status status = pass(world, 2, 1, NULL, 0);
    if (!status)
        status = pass(world, 1, 0, NULL, 0);
    return expect_error(status, "Rank 2 has been silent");
}

static stc_status wait_in_a_circle(stc_group *world) {
    return expect_error(pass(world, (world->rank + 1) % world->size, world->rank, NULL, 0),
                        "waited 0.1 s for rank");
}

// More than a transport has room for at first, and the receiver asks for the last first.
static stc_status pass_a_flood(stc_group *world) {
    enum { COUNT = 2000 };
    static stc_exchange exchanges[COUNT];
    static stc_transfer transfers[COUNT];
    static int numbers[COUNT];
    bool sending = world->rank == 0;
    for (int turn = 0; turn < COUNT; turn++) {
        int n = sending ? turn : COUNT - 1 - turn;
        numbers[n] = sending ? n + 1 : 0;
        transfers[n] = (stc_transfer){sending, sending, &numbers[n], sizeof(int), {0}};
        exchanges[n] =
            (stc_exchange){1 + (uint64_t)n, {.text = "a drop"}, &transfers[n], .count = 1};
        STC_TRY(stc_group_start(world, &exchanges[n]));
    }
    for (int n = 0; n < COUNT; n++) {
        STC_TRY(stc_group_wait(world, &exchanges[n]));
        CHECK(numbers[n] == n + 1, "drop %d holds %d", n, numbers[n]);
    }
    return STC_OK;
}

// The last rank is still at work when the first has exited.
static stc_status keep_a_group(stc_group *world) {
    static stc_group *kept;
    STC_TRY(stc_group_select(world, (int[]){1, 2}, 2, &kept));
    usleep(world->rank == 2 ? 200000 : 0);
    return kept ? stc_group_barrier(kept) : STC_OK;
}

static stc_status outlive_a_killed_rank(stc_group *world) {
    if (world->rank == 1)
        raise(SIGKILL);
    return expect_error(stc_group_barrier(world), "rank 1 was killed by signal 9");
}

// Rank 0 lets it go on afterwards, and it then gets the same error.
static stc_status outlive_a_stopped_rank(stc_group *world) {
    pid_t process = getpid();
    STC_TRY(stc_group_broadcast_bytes(world, "a process", 1, &process, sizeof process));
    if (world->rank == 1)
        raise(SIGSTOP);
    stc_status status = stc_group_barrier(world);
    if (world->rank == 0)
        kill(process, SIGCONT);
    return expect_error(status, "Rank 1 has been silent");
}

static stc_status outlive_a_vanished_rank(stc_group *world) {
    if (world->rank == 1)
        _exit(0);
    return expect_error(stc_group_barrier(world), "rank 1 has exited, and never came to a barrier");
}

const rank_case rank_cases[] = {
    {"conform", conform, 60, LEAVES},
    {"trainer", use_as_a_trainer_does, 60, LEAVES},
    {"bound", have_no_neighbour, 60, LEAVES},
    {"huge", pass_more_than_an_int_counts, 60, LEAVES},
    {"flood", pass_a_flood, 60, LEAVES},
    {"working", outwait_a_rank_that_works, 1, LEAVES},
    {"stopped", outwait_being_stopped, 1, LEAVES},
    {"chain", blame_the_end_of_a_chain, 1, FINDS_IT_BROKEN},
    {"circle", wait_in_a_circle, 0.1, FINDS_IT_BROKEN},
    {"stuck", find_a_stuck_trainer, 2, FINDS_IT_BROKEN},
    {"loading", outwait_a_trainer_that_loads, 2, LEAVES},
    {"exit", keep_a_group, 60, JUST_EXITS},
    {"killed", outlive_a_killed_rank, 600, FINDS_IT_BROKEN},
    {"frozen", outlive_a_stopped_rank, 1, FINDS_IT_BROKEN},
    {"vanished", outlive_a_vanished_rank, 600, FINDS_IT_BROKEN},
};
const int rank_case_count = STC_COUNT(rank_cases);
