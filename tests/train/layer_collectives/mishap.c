#include "train/layer_collectives/mishap.h"

#include <stagecoach/ext/op.h>

#include <stdio.h>
#include <unistd.h>

static const char *const arrivals[MISHAP_RANKS] = {"arrived0", NULL, "arrived2"};

// It takes (x, the rank's coordinate). A rank that has passed it goes straight on to the
// all-reduce.
static stc_status strike(const stc_call *call) {
    const mishap *m = call->attributes;
    double x = stc_tensor_get(&call->inputs[0], 0);
    int rank = (int)stc_tensor_get(&call->inputs[1], 0);
    stc_tensor_set(&call->outputs[0], 0, x);
    if (x == 0)
        return STC_OK;
    if (rank != 1) {
        FILE *file = fopen(arrivals[rank], "w");
        return file && !fclose(file) ? STC_OK : stc_fail(STC_IO_FAILED, "cannot write a file");
    }
    for (rank = 0; rank < MISHAP_RANKS; rank += 2)
        while (unlink(arrivals[rank]))
            usleep(1000);
    return m->happen();
}

typedef struct layer {
    mishap mishap;
    stc_parameter gain;
} layer;

static void add_sum(stc_graph *g, const void *data, stc_tuple *tuple) {
    static const stc_op op = {
        .name = "strike", .attributes_size = sizeof(mishap), .kernel = strike};
    const layer *own = data;
    const mishap *m = &own->mishap;
    stc_value x = STC_APPLY(g, &op, m, stc_batch_input(g, "x"), stc_mesh_coordinate(g, m->axis));
    x = stc_all_reduce(g, stc_mesh_group(g, m->axis), x, STC_SUM);
    stc_add_loss(g, "sum", stc_sum(g, stc_multiply(g, x, stc_use(g, own->gain))), STC_PER_ROW,
                 NULL);
    tuple->count = 0;
}

// GPipe's micro-batch 0 has the last rows, which are zeros.
stc_status step_with_mishap(stc_group *world, mishap m) {
    static const float x[2 * MISHAP_RANKS] = {1, 1, 1};
    bool along_dp = m.axis == STC_AXIS_DP;
    stc_batch_tensor tensor = {"x", STC_TYPE(STC_F32, along_dp ? 2 * MISHAP_RANKS : 2),
                               along_dp ? x : x + 2, 0};
    stc_trainer_options options = {.ranks = 1,
                                   .replicas = along_dp ? MISHAP_RANKS : 1,
                                   .tensor_parallel = along_dp ? 1 : MISHAP_RANKS,
                                   .context_parallel = 1,
                                   .threads = 1,
                                   .scheduler = stc_scheduler_find("gpipe"),
                                   .optimizer = stc_sgd(0.1),
                                   .timeout = m.timeout,
                                   .world = world};
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    STC_TRY(stc_model_create(&model));
    layer own = {m, stc_model_add_parameter(model, STC_TYPE(STC_F32, 1),
                                            (stc_parameter_options){.mean = 1}, "gain")};
    stc_model_add_layer(model, add_sum, &own, sizeof own, "sum");
    stc_status status = stc_trainer_create(model, (stc_batch){&tensor, 1}, &options, &trainer);
    stc_model_destroy(model);
    if (!status)
        status = stc_trainer_step(trainer, (stc_batch){&tensor, 1}, NULL);
    stc_trainer_destroy(trainer);
    return status;
}
