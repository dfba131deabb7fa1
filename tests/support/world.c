#include "support/world.h"

#include <stdio.h>

stc_sharding sharding_number(int index, int replicas) {
    stc_strategy strategy = STC_SHARD_NONE + index;
    return (stc_sharding){.strategy = strategy,
                          .shard_size = strategy == STC_SHARD_HYBRID ? 2 - replicas % 2 : 0};
}

void mlp(net_context *c, stc_tuple *tuple) {
    stc_value h = stc_tanh(
        c->graph, stc_linear(c->graph, tuple->values[0], net_use(c, c->argument), STC_ABSENT));
    tuple->values[0] =
        stc_scale(c->graph, stc_matmul(c->graph, h, net_use(c, c->argument + 1), STC_ABSENT), 0.1);
}

net *deep_net(int layers) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < layers; i++) {
        net_add_layer(n, mlp, net_add_parameter(n, HIDDEN, WIDTH));
        net_add_parameter(n, HIDDEN, WIDTH);
    }
    net_add_layer(n, fit_y, 0);
    return n;
}

void tell_spy(void *context, const stc_hook_event *event) {
    spy *s = context;
    spy_event *noted = &s->events[s->count++];
    *noted = (spy_event){0};
    snprintf(noted->label.text, sizeof noted->label.text, "%c%d", event->backward ? 'B' : 'F',
             event->layer);
}

static stc_status run_rank(stc_group *world, spy *s, void *context) {
    world_run *run = context;
    int rank = stc_group_rank(world);
    const net *n = run->net;
    stc_trainer_options options = run->options;
    options.world = world;
    options.hook.context = s;
    if (run->adjust)
        run->adjust(rank, &n, &options);
    stc_trainer *trainer = NULL;
    STC_TRY(net_try_trainer(n, run->batch, options, &trainer));
    s->count = 0;
    stc_status status = run->drive ? run->drive(run, trainer, rank, s)
                                   : stc_trainer_step(trainer, run->batch, NULL);
    if (rank == 0)
        *run->seen = *s;
    stc_trainer_destroy(trainer);
    return status;
}

stc_status run_world(world_run *run, int ranks) {
    if (!run->seen)
        run->seen = lasting(sizeof(spy));
    return run_spied_nodes(ranks, run->node_size, run_rank, run);
}
