#include "pipe/planned.h"

#include "device/cpu/cpu.h"
#include "pipe/schedule.h"

#include <stdlib.h>

planned plan_net(const net *n, stc_batch batch, const stc_scheduler *scheduler, int ranks,
                 stc_recompute recompute) {
    planned p = {0};
    EXPECT_OK(net_model(n, &p.model));
    EXPECT_OK(stc_record(p.model, &stc_cpu_backend, STC_TRAIN, batch, 1, &p.recording));
    int stages = stc_scheduler_stages(scheduler, ranks);
    int counts[NET_LAYERS];
    for (int stage = 0; stage < stages; stage++)
        counts[stage] = stage + 1 < stages ? 1 : n->layer_count - stage;
    stc_deployment_options options = {p.model, &stc_cpu_backend, scheduler, ranks, 1,
                                      counts,  recompute,        0,         true};
    EXPECT_OK(stc_deploy(&options, &p.recording->wiring, &p.deployment));
    EXPECT_OK(stc_lower_pass(&p.deployment, &p.recording->wiring,
                             (int)batch.tensors[0].type.shape[0], &p.plan));
    return p;
}

void planned_clear(planned *p) {
    stc_plan_clear(&p->plan);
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
