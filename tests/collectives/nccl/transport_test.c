// Exchanges of device memory when all goes well: over NCCL, and between threads on one GPU.
#include "collectives/nccl/world.h"

#include <stagecoach/ops.h>

#include "collectives/group.h"
#include "device/device.h"

Test(nccl, conforms_on_4_ranks_and_a_subgroup_then_on_1_and_3) {
    static const int ranks[] = {4, 1, 3};
    for (int i = 0; i < STC_COUNT(ranks); i++) {
        standin_reset((standin_options){.seed = 1 + (uint64_t)i});
        expect_endings((gpu_world){ranks[i], .run = conform}, NULL);
    }
    cr_expect(standin_nccl_count().gathers > 100 && standin_nccl_count().transfers > 1000);
}

Test(one_gpu, threads_conform_on_it_without_nccl) {
    standin_reset((standin_options){.seed = 3});
    expect_endings((gpu_world){4, .on_one_gpu = true, .run = conform}, NULL);
    cr_expect(standin_count().event_waits > 1000 && standin_nccl_count().transfers == 0);
}

Test(nccl, exchanges_are_ordered_under_any_interleaving_of_streams) {
    for (uint64_t seed = 0; seed < 24; seed++) {
        standin_reset((standin_options){.seed = seed});
        expect_endings((gpu_world){3, .on_one_gpu = seed >= 8, .run = gather_and_pass_on}, NULL);
    }
}

// Rank 0 sends rank 1 a number at a time, and neither waits for its GPU until the end.
static stc_status stream_numbers(stc_group *world, stc_device *device, int *numbers, int *on_gpu,
                                 int count) {
    const stc_backend *backend = device->backend;
    bool sending = world->rank == 0;
    for (int n = 0; n < count; n++)
        numbers[n] = sending ? n + 1 : 0;
    backend->copy(device, on_gpu, numbers, count * (int64_t)sizeof(int));
    STC_TRY(stc_group_barrier(world));
    standin_counts before = standin_count();
    int64_t connections = standin_nccl_count().connections;
    for (int n = 0; n < count; n++) {
        stc_transfer transfer = {sending, sending, on_gpu + n, sizeof(int), {0}};
        stc_exchange exchange = {
            world->channel, {.text = "a number"}, &transfer, 1, .device = device};
        STC_TRY(stc_group_start(world, &exchange));
        STC_TRY(stc_group_wait(world, &exchange));
    }
    standin_counts after = standin_count();
    STC_TRY(stc_group_barrier(world));
    CHECK(after.objects == before.objects && after.blocking_calls == before.blocking_calls &&
              standin_nccl_count().connections == connections,
          "an exchange made something, blocked the host or connected an edge");
    backend->copy(device, numbers, on_gpu, count * (int64_t)sizeof(int));
    STC_TRY(backend->synchronize(device));
    STC_TRY(stc_group_poll(world));
    for (int n = 0; n < count; n++)
        CHECK(numbers[n] == n + 1, "number %d is %d", n, numbers[n]);
    return STC_OK;
}

static stc_status run_far_ahead(stc_group *world) {
    enum { COUNT = 1000 };
    const stc_backend *backend = NULL;
    stc_device *device = NULL;
    stc_block pinned = {0}, on_gpu = {0};
    STC_TRY(stc_find_backend(STC_CUDA, &backend));
    STC_TRY(backend->open(&(stc_device_options){.gpu = conformance_gpu}, &device));
    stc_status status = stc_reserve_on_host(device, &pinned, COUNT * sizeof(int));
    if (!status)
        status = stc_device_reserve(device, &on_gpu, COUNT * sizeof(int));
    if (!status)
        status = stream_numbers(world, device, (int *)pinned.data, (int *)on_gpu.data, COUNT);
    stc_group_fail(world, stc_status_copy(status));
    stc_device_release(device, &on_gpu);
    stc_release_on_host(device, &pinned);
    backend->close(device);
    return status;
}

Test(nccl, a_host_far_ahead_of_its_gpu_makes_nothing_and_connects_nothing) {
    expect_endings((gpu_world){2, .run = run_far_ahead}, NULL);
}

static stc_status use_both_lines_of_a_mesh(stc_group *world) {
    stc_group *row = NULL, *column = NULL;
    STC_TRY(stc_group_mesh(world, 2, &row, &column));
    stc_status status = gather_and_pass_on(row);
    if (!status)
        status = gather_and_pass_on(column);
    stc_group_destroy(row);
    stc_group_destroy(column);
    return status;
}

Test(nccl, groups_that_are_made_from_one_on_gpus_are_on_them_too) {
    standin_reset((standin_options){.seed = 1});
    expect_endings((gpu_world){4, .run = use_both_lines_of_a_mesh}, NULL);
}

// The all-to-all is still under way when the gather starts.
static stc_value exchange_and_gather(stc_graph *g, stc_group *world, stc_value x) {
    stc_value pair = stc_fill(g, STC_TYPE(STC_F32, 2L * ELEMENTS), 100);
    stc_value traded = stc_all_to_all(g, world, pair, NULL, NULL);
    return stc_add(g, traded, stc_all_gather(g, world, x, 0));
}

static stc_status gather_twice(stc_group *world) {
    int64_t connections = 0;
    for (int turn = 0; turn < 2; turn++) {
        float y[2 * ELEMENTS] = {0};
        connections = standin_nccl_count().connections;
        STC_TRY(run_graph(world, exchange_and_gather, y));
        STC_TRY(stc_group_barrier(world));
        for (int i = 0; i < STC_COUNT(y); i++)
            CHECK(y[i] == (float)(100 + i), "element %d is %g", i, y[i]);
    }
    CHECK(standin_nccl_count().connections == connections, "the second gather connected too");
    return STC_OK;
}

Test(nccl, a_gather_of_a_new_size_connects_only_once_the_earlier_exchanges_have_ended) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        standin_reset((standin_options){.seed = seed});
        expect_endings((gpu_world){2, .run = gather_twice}, NULL);
    }
}
