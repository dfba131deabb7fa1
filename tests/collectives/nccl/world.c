#include "collectives/nccl/world.h"

#include "collectives/group.h"

#include <stdio.h>
#include <string.h>

typedef struct rank_args {
    gpu_world world;
    endings endings;
} rank_args;

static stc_status run_over_nccl(stc_group *host, const gpu_world *world) {
    stc_group *group = NULL;
    STC_TRY(stc_group_on_gpu(host, conformance_gpu, &group));
    stc_status_free(stc_group_barrier(host)); // `run` meets a quicker rank's failure too
    group->timeout = world->timeout;
    stc_status status = world->run(group);
    stc_group_fail(group, stc_status_copy(status));
    stc_group_destroy(group);
    return status;
}

static stc_status run_rank(stc_group *host, void *context) {
    rank_args *m = context;
    conformance_gpu = m->world.on_one_gpu ? 0 : host->rank;
    if (m->world.on_one_gpu)
        host->timeout = m->world.timeout;
    stc_status status = m->world.on_one_gpu ? m->world.run(host) : run_over_nccl(host, &m->world);
    snprintf(m->endings.of[host->rank], sizeof m->endings.of[0], "%s", stc_status_message(status));
    return status;
}

endings run_on_gpus(gpu_world world) {
    rank_args m = {.world = world};
    m.world.timeout = world.timeout > 0 ? world.timeout : 60;
    for (int rank = 0; rank < world.ranks; rank++)
        snprintf(m.endings.of[rank], sizeof m.endings.of[0], "it has not returned");
    stc_status_free(stc_run_ranks(world.ranks, 60, run_rank, &m));
    cr_assert(standin_count().objects == 0 && standin_nccl_count().communicators == 0,
              "%d objects and %d communicators are left, after '%s'", (int)standin_count().objects,
              (int)standin_nccl_count().communicators, m.endings.of[0]);
    return m.endings;
}

void expect_endings(gpu_world world, const char *words) {
    endings ended = run_on_gpus(world);
    cr_assert(!standin_violation(), "%s", standin_violation());
    for (int rank = 0; rank < world.ranks; rank++)
        cr_assert(words ? strstr(ended.of[rank], words) != NULL : !ended.of[rank][0],
                  "rank %d ended with '%s', not '%s'", rank, ended.of[rank], words ? words : "");
}

stc_status run_graph(stc_group *world, graph_recorder *record, float *out_y) {
    float data[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        data[i] = (float)(ELEMENTS * world->rank + i);
    stc_graph *g = NULL;
    STC_TRY(stc_graph_create(NULL, &g));
    stc_value x = stc_input(g, STC_INPUT_CONSTANT, STC_TYPE(STC_F32, ELEMENTS));
    stc_value y = record(g, world, x);
    stc_runner_options options =
        conformance_options((stc_runner_options){.outputs = &y, .output_count = 1});
    stc_runner *runner = NULL;
    stc_tensor result;
    stc_status status = stc_runner_create(g, &options, &runner);
    if (!status)
        status = stc_runner_bind(runner, x, data);
    if (!status)
        status = stc_runner_forward(runner);
    if (!status)
        status = stc_runner_read(runner, y, &result);
    if (!status && out_y)
        memcpy(out_y, result.data, (size_t)stc_type_bytes(result.type));
    stc_runner_destroy(runner);
    stc_graph_destroy(g);
    return status;
}

static stc_value gather_and_exchange(stc_graph *g, stc_group *world, stc_value x) {
    return stc_all_to_all(g, world, stc_all_gather(g, world, x, 0), NULL, NULL);
}

stc_status gather_and_pass_on(stc_group *world) {
    float y[MOST_WORLD_RANKS * ELEMENTS] = {0};
    STC_TRY(run_graph(world, gather_and_exchange, y));
    for (int i = 0; i < ELEMENTS * world->size; i++)
        CHECK(y[i] == (float)(ELEMENTS * world->rank + i % ELEMENTS), "element %d is %g", i, y[i]);
    return STC_OK;
}
