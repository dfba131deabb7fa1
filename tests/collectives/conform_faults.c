// What every rank must learn when one of them goes wrong.
#include "collectives/conformance.h"

#include "collectives/group.h"

#include <string.h>
#include <time.h>

typedef stc_value recorder(stc_graph *graph, stc_group *world, stc_value x);

static stc_status run_graph(stc_group *world, stc_type type, recorder *record) {
    float data[64] = {0};
    stc_graph *graph = NULL;
    stc_runner *runner = NULL;
    STC_TRY(stc_graph_create(NULL, &graph));
    stc_value x = stc_input(graph, STC_INPUT_CONSTANT, type);
    stc_value y = record(graph, world, x);
    stc_runner_options options =
        conformance_options((stc_runner_options){.outputs = &y, .output_count = 1});
    stc_status status = stc_runner_create(graph, &options, &runner);
    if (!status)
        status = stc_runner_bind(runner, x, data);
    if (!status)
        status = stc_runner_forward(runner);
    stc_runner_destroy(runner);
    stc_graph_destroy(graph);
    return status;
}

// A rank that took no part in the fault may get through it, and meets it at the barrier.
static stc_status expect_failure(stc_group *world, stc_status status, const char *first,
                                 const char *second) {
    if (!status)
        status = stc_group_barrier(world);
    const char *message = stc_status_message(status);
    if (!strstr(message, first) || !strstr(message, second))
        return status ? stc_status_wrap(status, "expected '%s' and '%s'", first, second)
                      : stc_fail(STC_INVALID, "nothing failed");
    stc_status_free(status);
    return STC_OK;
}

static stc_value gather(stc_graph *graph, stc_group *world, stc_value x) {
    return stc_all_gather(graph, world, x, 0);
}

static stc_value reduce(stc_graph *graph, stc_group *world, stc_value x) {
    return stc_all_reduce(graph, world, x, STC_SUM);
}

static stc_status disagree_on_the_collective(stc_group *world) {
    stc_status status = run_graph(world, STC_TYPE(STC_F32, 3), world->rank == 2 ? reduce : gather);
    return expect_failure(world, status, "rank 2 is in an all-reduce of f32[3] (sum)",
                          "is in an all-gather of f32[3] along axis 0");
}

// The same bytes, so only the labels can tell.
static stc_status disagree_on_the_shape(stc_group *world) {
    stc_type type = world->rank == 1 ? STC_TYPE(STC_F32, 3, 2) : STC_TYPE(STC_F32, 2, 3);
    return expect_failure(world, run_graph(world, type, gather),
                          "rank 1 is in an all-gather of f32[3, 2]",
                          "is in an all-gather of f32[2, 3]");
}

static stc_value expect_too_little(stc_graph *graph, stc_group *world, stc_value x) {
    int64_t sent[] = {2, 2, 2};
    int64_t received[] = {world->rank == 1 ? 1 : 2, 2, 2};
    return stc_all_to_all(graph, world, x, sent, received);
}

static stc_status disagree_on_the_splits(stc_group *world) {
    return expect_failure(world, run_graph(world, STC_TYPE(STC_F32, 6), expect_too_little),
                          "rank 0 sends 8 bytes", "rank 1 expects 4");
}

static stc_status blow_fuse(const stc_call *call) {
    (void)call;
    return stc_fail(STC_IO_FAILED, "the fuse blew");
}

// Rank 2 fails with a gather in flight, whose memory it then frees.
static stc_value fail_in_between(stc_graph *graph, stc_group *world, stc_value x) {
    static const stc_op fuse = {
        .name = "fuse", .kernel = blow_fuse, .cuda_kernel = blow_fuse, .on_host = true};
    stc_value y = gather(graph, world, x);
    stc_value z = world->rank == 2 ? STC_APPLY(graph, &fuse, NULL, x) : x;
    return stc_add(graph, y, gather(graph, world, z));
}

static stc_status fail_on_one_rank(stc_group *world) {
    return expect_failure(world, run_graph(world, STC_TYPE(STC_F32, 8), fail_in_between),
                          world->rank == 2 ? "" : "rank 2: ", "the fuse blew");
}

static void keep_rank_1_silent(stc_group *world) {
    stc_transport *transport = world->transport;
    while (world->rank == 1 && !transport->failure(transport))
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}

static stc_status stay_out_of_a_gather(stc_group *world) {
    keep_rank_1_silent(world);
    return expect_failure(world, run_graph(world, STC_TYPE(STC_F32, 3), gather),
                          "waited 1 s for rank 1", "in an all-gather of f32[3]");
}

static stc_status fall_silent(stc_group *world) {
    keep_rank_1_silent(world);
    return expect_failure(
        world, stc_group_barrier(world), "waited 0.5 s for rank 1",
        "in a barrier; if it is only slow, raise the timeout. Rank 1 has been silent");
}

const conformance_fault conformance_faults[] = {
    {"collective", disagree_on_the_collective, 60},
    {"shape", disagree_on_the_shape, 60},
    {"splits", disagree_on_the_splits, 60},
    {"failure", fail_on_one_rank, 60},
    {"silence", fall_silent, 0.5},
    {"absence", stay_out_of_a_gather, 1},
};
const int conformance_fault_count = STC_COUNT(conformance_faults);
