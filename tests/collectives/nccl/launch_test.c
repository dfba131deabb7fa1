// What a collective waits for while receives of another communicator are in flight.
#include "collectives/nccl/endpoint.h"
#include "collectives/nccl/world.h"
#include "device/device.h"

enum { RECEIVES = 3 };

// Rank 1 sends rank 0 its numbers only once both have seen a gather end.
static stc_exchange_kind kinds[RECEIVES];

typedef struct rank {
    stc_group *pipeline, *tensor;
    stc_device *device;
    int *on_host, *on_gpu; // the numbers, and then the two pieces of the gather
    stc_transfer transfers[RECEIVES];
    stc_exchange posts[RECEIVES];
} rank;

static stc_status post(rank *r, int i) {
    bool sending = r->pipeline->rank == 1;
    r->transfers[i] = (stc_transfer){!sending, sending, r->on_gpu + i, sizeof(int), {0}};
    r->posts[i] = (stc_exchange){
        r->pipeline->channel, {.text = "a number"}, &r->transfers[i], 1, .device = r->device};
    return stc_group_start_as(r->pipeline, &r->posts[i],
                              sending ? STC_EXCHANGE_TRANSFERS : kinds[i]);
}

static stc_status gather_and_meet(rank *r) {
    int own = r->tensor->rank, *pieces = r->on_gpu + RECEIVES;
    stc_transfer transfers[] = {{!own, true, pieces + own, sizeof(int), {0}},
                                {!own, false, pieces + !own, sizeof(int), {0}}};
    stc_exchange gather = {r->tensor->channel,  {STC_ALL_GATHER, .text = "a gather"},
                           transfers,           STC_COUNT(transfers),
                           .device = r->device, .gathered = pieces};
    STC_TRY(stc_group_complete(r->tensor, &gather));
    STC_TRY(stc_nccl_wait_all((stc_nccl_endpoint *)r->tensor->transport));
    return stc_group_barrier(r->tensor);
}

static stc_status exchange_around_a_gather(rank *r) {
    const stc_backend *backend = r->device->backend;
    bool sending = r->pipeline->rank == 1;
    STC_TRY(stc_group_connect(r->pipeline, (stc_group_use){.spins = true}));
    STC_TRY(
        stc_group_connect(r->tensor, (stc_group_use){STC_EXCHANGE_GATHER, .bytes = sizeof(int)}));
    for (int i = 0; i < RECEIVES; i++)
        r->on_host[i] = sending ? i + 1 : 0;
    backend->copy(r->device, r->on_gpu, r->on_host, RECEIVES * sizeof(int));
    for (int i = 0; !sending && i < RECEIVES; i++)
        STC_TRY(post(r, i));
    STC_TRY(gather_and_meet(r));
    for (int i = 0; sending && i < RECEIVES; i++)
        STC_TRY(post(r, i));
    for (int i = 0; i < RECEIVES; i++)
        STC_TRY(stc_group_wait(r->pipeline, &r->posts[i]));
    backend->copy(r->device, r->on_host, r->on_gpu, RECEIVES * sizeof(int));
    STC_TRY(backend->synchronize(r->device));
    for (int i = 0; i < RECEIVES; i++)
        CHECK(r->on_host[i] == i + 1, "number %d is %d", i, r->on_host[i]);
    return STC_OK;
}

static stc_status run_rank(stc_group *world) {
    enum { BYTES = (RECEIVES + 2) * sizeof(int) };
    const stc_backend *backend = NULL;
    stc_group *alone[2] = {0};
    stc_block pinned = {0}, on_gpu = {0};
    rank r = {0};
    STC_TRY(stc_find_backend(STC_CUDA, &backend));
    STC_TRY(stc_group_split(world, 2, &r.pipeline, &alone[0]));
    STC_TRY(stc_group_split(world, 2, &r.tensor, &alone[1]));
    STC_TRY(backend->open(&(stc_device_options){.gpu = conformance_gpu}, &r.device));
    STC_TRY(stc_reserve_on_host(r.device, &pinned, BYTES));
    STC_TRY(stc_device_reserve(r.device, &on_gpu, BYTES));
    r.on_host = (int *)pinned.data;
    r.on_gpu = (int *)on_gpu.data;
    stc_status status = exchange_around_a_gather(&r);
    stc_group_fail(world, stc_status_copy(status));
    stc_device_release(r.device, &on_gpu);
    stc_release_on_host(r.device, &pinned);
    backend->close(r.device);
    stc_group *groups[] = {r.pipeline, r.tensor, alone[0], alone[1]};
    for (int i = 0; i < STC_COUNT(groups); i++)
        stc_group_destroy(groups[i]);
    return status;
}

// An even seed lets kernels overlap, once they have begun in the host's order.
static void expect_of_receives(int early, double timeout, const char *words) {
    for (int i = 0; i < RECEIVES; i++)
        kinds[i] = i < RECEIVES - early ? STC_EXCHANGE_TRANSFERS : STC_EXCHANGE_EARLY_RECEIVE;
    standin_reset((standin_options){.seed = 2});
    expect_endings((gpu_world){2, .timeout = timeout, .run = run_rank}, words);
}

Test(early_receives, a_collective_does_not_wait_for_their_data) {
    expect_of_receives(RECEIVES, 0, NULL);
}

Test(early_receives, nor_where_they_follow_one_that_is_needed_sooner) {
    expect_of_receives(RECEIVES - 1, 0, NULL);
}

Test(early_receives, behind_ordinary_ones_it_would) {
    expect_of_receives(0, 0.5, "if it is only slow");
}
