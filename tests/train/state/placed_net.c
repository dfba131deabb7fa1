#include "train/state/placed_net.h"

static void parallel_mlp(net_context *c, stc_tuple *tuple) {
    stc_value up = net_use(c, c->argument), down = net_use(c, c->argument + 1);
    stc_value h = stc_tanh(c->graph, stc_linear(c->graph, tuple->values[0], up, STC_ABSENT));
    tuple->values[0] = stc_linear(c->graph, h, down, STC_ABSENT);
}

static void scale(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_multiply(c->graph, tuple->values[0], net_use(c, c->argument));
}

static int add_placed(net *n, int64_t rows, int64_t columns, stc_parameter_placement placement) {
    int index = net_add_parameter(n, rows, columns);
    placement.mesh_axis = STC_AXIS_TP;
    n->options[index].placement = placement;
    return index;
}

net *placed_net(void) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int layer = 0; layer < 2; layer++) {
        net_add_layer(n, parallel_mlp, add_placed(n, INNER, WIDTH, (stc_parameter_placement){0}));
        add_placed(n, WIDTH, INNER, (stc_parameter_placement){.axis = 1});
    }
    net_add_layer(n, scale, net_add_parameter(n, 0, WIDTH));
    net_add_layer(n, fit_y, 0);
    add_placed(n, 7, INNER * 3L, (stc_parameter_placement){.axis = 1, .parts = 3});
    add_placed(n, 37, 104, (stc_parameter_placement){.padded = true});
    n->options[add_placed(n, 5, 24, (stc_parameter_placement){.axis = 1})].ignored = true;
    return n;
}

int tp_rank_of(const net *n, int parameter, int64_t element, const stc_trainer_options *options) {
    stc_parameter_placement placement = n->options[parameter].placement;
    const int64_t *shape = n->weights[parameter].type.shape;
    if (!placement.mesh_axis)
        return -1;
    int64_t entry = placement.axis ? element % shape[1] : element / shape[1];
    int64_t part = shape[placement.axis] / (placement.parts ? placement.parts : 1);
    int slices = options->sharding.exact ? 8 : options->tensor_parallel;
    while (placement.padded && part % (8L * slices))
        part++;
    return (int)(entry % part * options->tensor_parallel / part);
}

stc_trainer_options mesh_number(int number) {
    static const struct {
        int pp, dp, cp, tp, sharding;
    } meshes[MESHES] = {{1, 1, 1, 1, 0}, {1, 1, 1, 4, 0}, {1, 3, 1, 2, 2}, {2, 1, 2, 2, 1},
                        {1, 2, 2, 1, 3}, {1, 2, 1, 4, 0}, {1, 2, 2, 2, 3}};
    int at = number % MESHES;
    stc_trainer_options options = {
        .ranks = meshes[at].pp,
        .replicas = meshes[at].dp,
        .context_parallel = meshes[at].cp,
        .tensor_parallel = meshes[at].tp,
        .threads = 1,
        .sharding = sharding_number(meshes[at].sharding, meshes[at].dp * meshes[at].cp),
        .optimizer = stc_adamw(0.01)};
    options.sharding.exact = true;
    return options;
}

int rank_count(const stc_trainer_options *options) {
    return options->ranks * options->replicas * options->context_parallel *
           options->tensor_parallel;
}

stc_status resume_net(const net *n, stc_trainer_options options, stc_trainer **out_trainer) {
    stc_saved *saved = NULL;
    STC_TRY(stc_saved_find("steps", &(stc_find_options){.world = options.world}, &saved));
    options.resume = saved;
    stc_status status = net_try_trainer(n, vectors_of(1), options, out_trainer);
    stc_saved_close(saved);
    return status;
}
