#include "pipe/planned.h"

#include "device/cpu/cpu.h"
#include "pipe/schedule.h"

#include <stdlib.h>

planned *plan_net(const net *n, stc_batch batch, stc_deployment_options options) {
    planned *p = lasting(sizeof *p);
    EXPECT_OK(net_model(n, &p->model));
    options.recording = (stc_recording_options){.model = p->model, .backend = &stc_cpu_backend};
    EXPECT_OK(stc_record(&options.recording, &(stc_recording_key){STC_TRAIN, 0, batch, 1},
                         &p->recording));
    int stages = stc_scheduler_stages(options.scheduler, options.ranks);
    int counts[NET_LAYERS];
    for (int stage = 0; stage < stages; stage++)
        counts[stage] = stage + 1 < stages ? 1 : n->layer_count - stage;
    options.layers_per_stage = counts;
    options.workers = 1;
    options.keep_packs = true;
    options.replicas = options.replicas ? options.replicas : 1;
    options.sharding.strategy =
        options.sharding.strategy ? options.sharding.strategy : STC_SHARD_NONE;
    EXPECT_OK(stc_sharding_resolve(&options.sharding, options.replicas));
    const stc_wiring *wiring = &p->recording->wiring;
    EXPECT_OK(stc_deploy(&options, &wiring, 1, &p->deployment));

    stc_group *world = NULL;
    EXPECT_OK(stc_group_create_unconnected(options.ranks * options.replicas, 0, &world));
    EXPECT_OK(stc_mesh_create(world, &p->deployment.arrangement, &p->mesh));
    stc_group_destroy(world);
    EXPECT_OK(stc_routines_build(&p->deployment, &p->mesh, -1, &p->routines));
    EXPECT_OK(stc_lower_pass(&(stc_site){&p->deployment, &p->routines}, wiring,
                             (int)batch.tensors[0].type.shape[0], STC_SYNCHRONIZED, &p->plan));
    return p;
}

void planned_clear(planned *p) {
    stc_plan_clear(&p->plan);
    stc_routines_clear(&p->routines);
    stc_mesh_clear(&p->mesh);
    stc_deployment_clear(&p->deployment);
    stc_recording_destroy(p->recording);
    stc_model_destroy(p->model);
}

int find_instruction(const stc_rank_plan *own, stc_opcode opcode, int from) {
    for (int at = from; at < own->instructions.count; at++)
        if (own->instructions.items[at].opcode == opcode)
            return at;
    cr_assert_fail("there is no instruction with opcode %d", opcode);
    abort();
}
