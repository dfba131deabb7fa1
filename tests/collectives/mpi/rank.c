// One rank of a case that transport_test.c starts under mpirun. It prints "ok", or what is wrong.
#include "collectives/conformance.h"

#include "collectives/group.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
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
        1, {.text = "a parcel"}, &transfer, sending || world->rank == receiver, {0}};
    stc_status status = stc_group_start(world, &exchange);
    if (!status)
        status = stc_group_wait(world, &exchange);
    stc_group_fail(world, stc_status_copy(status));
    return status;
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

// Rank 0 waits for rank 1, which waits for rank 2, which trades with rank 3 for twice the timeout.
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

// Rank 0 begins to wait for rank 1 well before that begins to wait for rank 2.
static stc_status blame_the_end_of_a_chain(stc_group *world) {
    usleep(world->rank == 1 ? 300000 : 0);
    while (world->rank == 2 && !world->transport->failure(world->transport))
        usleep(10000);
    stc_status status = pass(world, 2, 1, NULL, 0);
    if (!status)
        status = pass(world, 1, 0, NULL, 0);
    CHECK(strstr(stc_status_message(status), "waited 1 s for rank 2"), "the error is '%s'",
          stc_status_message(status));
    stc_status_free(status);
    return STC_OK;
}

static const conformance_fault cases[] = {
    {"conform", conform, 60},
    {"trainer", use_as_a_trainer_does, 60},
    {"bound", have_no_neighbour, 60},
    {"huge", pass_more_than_an_int_counts, 60},
    {"working", outwait_a_rank_that_works, 1},
    {"stopped", outwait_being_stopped, 1},
    {"chain", blame_the_end_of_a_chain, 1},
};

static const conformance_fault *find(const conformance_fault *list, int count, const char *name) {
    for (int index = 0; index < count; index++)
        if (strcmp(list[index].name, name) == 0)
            return &list[index];
    return NULL;
}

static stc_status run(const char *name) {
    const conformance_fault *fault = find(conformance_faults, conformance_fault_count, name);
    const conformance_fault *chosen = fault ? fault : find(cases, STC_COUNT(cases), name);
    CHECK(chosen, "there is no case %s", name);
    stc_group *world = NULL;
    STC_TRY(stc_launcher_join(chosen->timeout, &world));
    CHECK(world, "there is no launcher");
    STC_TRY(chosen->run(world));
    stc_status left = stc_launcher_leave(world);
    if (!fault && chosen->run != blame_the_end_of_a_chain)
        return left;
    CHECK(left, "leaving a group that has failed gave no error");
    stc_status_free(left);
    return STC_OK;
}

int main(int count, char **words) {
    stc_status status = run(count == 2 ? words[1] : "");
    bool passed = !status;
    puts(passed ? "ok" : stc_status_message(status));
    stc_status_free(status);
    return !passed;
}
