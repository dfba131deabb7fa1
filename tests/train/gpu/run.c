#include "train/gpu/run.h"

#include <math.h>
#include <stdio.h>

run sharded_run(stc_device_kind device, bool apart) {
    net *n = transformer(STC_F32, 1);
    n->dropout = 0.1;
    run r = {.net = n,
             .apart = apart,
             .options = {.device = device,
                         .ranks = 2,
                         .replicas = 2,
                         .sharding.strategy = STC_SHARD_FULL,
                         .optimizer = stc_sgd(0.5)}};
    r.options.optimizer.momentum = 0.9;
    r.options.optimizer.clip = 1;
    return r;
}

stc_batch run_batch(int step) {
    return token_batch(5, 3, (uint64_t)step + 1);
}

typedef struct run_context {
    run *run;
    stc_batch batches[RUN_STEPS];
} run_context;

static stc_status use_trainer(const run_context *c, stc_trainer *trainer, int rank) {
    run *r = c->run;
    for (int step = 0; step < RUN_STEPS; step++) {
        stc_result result;
        if (r->interlude)
            r->interlude(rank, step);
        STC_TRY(stc_trainer_step(trainer, c->batches[step], &result));
        if (rank == 0)
            r->losses[step] = result.loss;
    }
    for (int i = 0; i < r->net->parameter_count; i++) {
        stc_type type = r->net->weights[i].type;
        if (rank == 0)
            r->weights[i] = lasting_tensor(type);
        STC_TRY(stc_trainer_read_weights(trainer, (stc_parameter){i + 1}, 0,
                                         stc_type_elements(type),
                                         rank == 0 ? r->weights[i].data : NULL));
    }
    return STC_OK;
}

static stc_status train_as_rank(stc_group *world, void *context) {
    const run_context *c = context;
    int rank = world ? stc_group_rank(world) : 0;
    stc_trainer_options options = c->run->options;
    options.world = world;
    stc_trainer *trainer = NULL;
    stc_status status = net_try_trainer(c->run->net, c->batches[0], options, &trainer);
    if (!status)
        status = use_trainer(c, trainer, rank);
    snprintf(c->run->errors[rank], sizeof c->run->errors[rank], "%s", stc_status_message(status));
    stc_trainer_destroy(trainer);
    return status;
}

stc_status train(run *r) {
    run_context c = {.run = r};
    for (int step = 0; step < RUN_STEPS; step++)
        c.batches[step] = run_batch(step);
    return r->apart ? stc_run_ranks(r->options.ranks * r->options.replicas, 120, train_as_rank, &c)
                    : train_as_rank(NULL, &c);
}

void expect_same_results(const run *actual, const run *expected, double tolerance) {
    for (int step = 0; step < RUN_STEPS; step++)
        cr_assert_leq(fabs(actual->losses[step] - expected->losses[step]),
                      tolerance * expected->losses[step], "the loss of step %d is %.9g, not %.9g",
                      step + 1, actual->losses[step], expected->losses[step]);
    for (int i = 0; i < expected->net->parameter_count; i++)
        expect_close(&actual->weights[i], &expected->weights[i], tolerance, "a weight");
}

double distance_of_gradients(stc_trainer *actual, stc_trainer *expected) {
    double difference = 0, size = 0;
    for (int i = 0; i < stc_model_parameter_count(stc_trainer_model(expected)); i++) {
        stc_tensor x = trainer_gradient(actual, i), y = trainer_gradient(expected, i);
        for (int64_t at = 0; at < stc_type_elements(y.type); at++) {
            difference += pow(stc_tensor_get(&x, at) - stc_tensor_get(&y, at), 2);
            size += pow(stc_tensor_get(&y, at), 2);
        }
    }
    return sqrt(difference / size);
}

int64_t planned_graphs(const stc_trainer *trainer) {
    stc_layout layout = stc_trainer_layout(trainer);
    int64_t graphs = 0;
    for (int rank = 0; rank < layout.ranks * layout.replicas; rank++)
        graphs += stc_trainer_memory(trainer, rank).graphs;
    return graphs;
}
