// The stand-in itself: a program that breaks one of NCCL's rules must not get through. One thread
// plays both ranks.
#include "collectives/nccl/standin.h"

#include <criterion/criterion.h>
#include <nccl.h>
#include <string.h>

enum { BYTES = 64 };

static struct {
    ncclComm_t comm;
    cudaStream_t stream;
    char *memory;
} ranks[2];

static ncclResult_t await_state(int rank) {
    ncclResult_t state = ncclInProgress;
    for (int poll = 0; poll < 10 && state == ncclInProgress; poll++)
        ncclCommGetAsyncError(ranks[rank].comm, &state);
    return state;
}

static void join(int second_gpu, int blocking) {
    ncclUniqueId id;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    ncclGetUniqueId(&id);
    for (int rank = 0; rank < 2; rank++) {
        cudaSetDevice(rank * second_gpu);
        cudaStreamCreateWithFlags(&ranks[rank].stream, cudaStreamNonBlocking);
        cudaMalloc((void **)&ranks[rank].memory, (size_t)4 * BYTES);
        ncclCommInitRankConfig(&ranks[rank].comm, 2, id, rank, &config);
    }
    for (int rank = 0; rank < 2 && ranks[rank].comm; rank++)
        await_state(rank);
}

static void send_from(int rank, size_t bytes) {
    ncclSend(ranks[rank].memory, bytes, ncclUint8, 1 - rank, ranks[rank].comm, ranks[rank].stream);
}

static void receive_on(int rank) {
    ncclRecv(ranks[rank].memory + BYTES, BYTES, ncclUint8, 1 - rank, ranks[rank].comm,
             ranks[rank].stream);
}

static bool both_finish(void) {
    bool finished = false;
    for (int poll = 0; poll < 200 && !finished; poll++)
        finished = await_state(0) == ncclSuccess && await_state(1) == ncclSuccess &&
                   cudaStreamQuery(ranks[0].stream) == cudaSuccess &&
                   cudaStreamQuery(ranks[1].stream) == cudaSuccess;
    return finished;
}

static bool exchange_in_groups(void) {
    for (int rank = 0; rank < 2; rank++) {
        ncclGroupStart();
        send_from(rank, BYTES);
        receive_on(rank);
        ncclGroupEnd();
        await_state(rank);
    }
    return both_finish();
}

static void begin_quietly(void) {
    standin_reset((standin_options){.quiet = true});
}

static void connect_two_ranks(void) {
    join(1, 0);
    cr_assert(exchange_in_groups() && !standin_violation());
}

static void expect_violation(const char *words) {
    cr_assert(standin_violation() && strstr(standin_violation(), words), "it has %s",
              standin_violation() ? standin_violation() : "none");
}

TestSuite(nccl_standin, .init = begin_quietly);

Test(nccl_standin, an_exchange_that_finishes_in_groups_deadlocks_without_them) {
    connect_two_ranks();
    for (int rank = 0; rank < 2; rank++) {
        send_from(rank, BYTES);
        cr_assert(await_state(rank) == ncclSuccess);
        receive_on(rank);
    }
    cr_expect(!both_finish() && !standin_violation());
}

Test(nccl_standin, sides_that_differ_in_their_counts_never_finish) {
    connect_two_ranks();
    send_from(0, BYTES - 1);
    receive_on(1);
    cr_expect(!both_finish() && !standin_violation());
}

Test(nccl_standin, work_that_is_in_progress_is_not_on_its_stream_yet) {
    connect_two_ranks();
    send_from(0, BYTES);
    cr_expect(cudaStreamQuery(ranks[0].stream) == cudaSuccess);
    cr_assert(await_state(0) == ncclSuccess);
    cr_expect(cudaStreamQuery(ranks[0].stream) == cudaErrorNotReady);
}

Test(nccl_standin, an_edge_is_connected_by_both_hosts_and_not_while_an_operation_waits) {
    join(1, 0);
    send_from(0, BYTES);
    cr_assert(await_state(0) == ncclInProgress);
    receive_on(1);
    cr_assert(await_state(1) == ncclSuccess && await_state(0) == ncclSuccess && both_finish());
    send_from(0, BYTES);
    await_state(0);
    receive_on(0);
    await_state(0);
    expect_violation("the first transfer on an edge while an NCCL operation waits");
}

Test(nccl_standin, a_gather_in_place_has_its_input_at_the_ranks_piece) {
    connect_two_ranks();
    ncclAllGather(ranks[1].memory, ranks[1].memory, BYTES, ncclUint8, ranks[1].comm,
                  ranks[1].stream);
    expect_violation("in place");
}

Test(nccl_standin,
     a_sum_of_integers_reaches_both_ranks_in_place_or_not_and_one_of_reals_is_refused) {
    connect_two_ranks();
    int64_t *numbers = NULL;
    cudaHostAlloc((void **)&numbers, 2 * sizeof *numbers, cudaHostAllocPortable);
    numbers[0] = INT64_MAX;
    numbers[1] = 2;
    for (int rank = 0; rank < 2; rank++) {
        char *own = ranks[rank].memory, *total = own + (ptrdiff_t)rank * BYTES;
        cudaSetDevice(rank);
        cudaMemcpyAsync(own, &numbers[rank], sizeof *numbers, cudaMemcpyDefault,
                        ranks[rank].stream);
        ncclAllReduce(own, total, 1, ncclInt64, ncclSum, ranks[rank].comm, ranks[rank].stream);
        await_state(rank);
    }
    cr_assert(both_finish());
    for (int rank = 0; rank < 2; rank++) {
        cudaSetDevice(rank);
        cudaMemcpyAsync(&numbers[rank], ranks[rank].memory + (ptrdiff_t)rank * BYTES,
                        sizeof *numbers, cudaMemcpyDefault, ranks[rank].stream);
    }
    cr_assert(both_finish() && !standin_violation());
    cr_expect(numbers[0] == INT64_MIN + 1 && numbers[1] == INT64_MIN + 1);
    ncclAllReduce(ranks[1].memory, ranks[1].memory, 1, ncclFloat32, ncclSum, ranks[1].comm,
                  ranks[1].stream);
    expect_violation("an order that depends on the machine");
}

Test(nccl_standin, one_communicator_is_not_aborted_while_another_waits) {
    join(1, 0);
    ncclComm_t first = ranks[0].comm;
    connect_two_ranks();
    send_from(0, BYTES);
    await_state(0);
    ncclCommAbort(first);
    expect_violation("ncclCommAbort frees memory");
}

Test(nccl_standin, communicators_do_not_block_and_have_a_gpu_for_each_rank) {
    join(1, 1);
    expect_violation("cannot be aborted safely");
    begin_quietly();
    join(0, 0);
    expect_violation("two ranks of a communicator are on GPU");
}
