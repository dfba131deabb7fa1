#include "support/samples.h"

#include "pipe/schedule/schedule.h"
#include "support/tangle.h"

// Each layer's argument is the first of its parameters.
static void embed(net_context *c, stc_tuple *tuple) {
    stc_value x = stc_embedding(c->graph, net_use(c, c->argument), net_input(c, "tokens"));
    *tuple = (stc_tuple){1, {stc_dropout(c->graph, x, c->net->dropout)}};
}

static void add_branch(net_context *c, stc_tuple *tuple, stc_value branch) {
    stc_value y = stc_linear(c->graph, branch, net_use(c, c->argument + 3), STC_ABSENT);
    tuple->values[0] =
        stc_add(c->graph, tuple->values[0], stc_dropout(c->graph, y, c->net->dropout));
}

static stc_value widen(net_context *c, stc_value x) {
    x = stc_layer_norm(c->graph, x, net_use(c, c->argument), STC_ABSENT, 1e-5);
    return stc_matmul(c->graph, x, net_use(c, c->argument + 1), net_use(c, c->argument + 2));
}

static void attend(net_context *c, stc_tuple *tuple) {
    stc_attention_options options = {.heads = 2, .causal = true, .dropout = c->net->dropout};
    add_branch(c, tuple, stc_self_attention(c->graph, widen(c, tuple->values[0]), options));
}

static void mix(net_context *c, stc_tuple *tuple) {
    add_branch(c, tuple, stc_gelu_tanh(c->graph, widen(c, tuple->values[0])));
}

static void head(net_context *c, stc_tuple *tuple) {
    stc_value x = stc_rms_norm(c->graph, tuple->values[0], net_use(c, c->argument), 1e-5);
    tuple->values[0] = stc_linear(c->graph, x, net_use(c, 0), STC_ABSENT);
    if (stc_graph_mode(c->graph) != STC_PREDICT)
        net_loss(c, "tokens",
                 stc_cross_entropy(c->graph, tuple->values[0], net_input(c, "targets")),
                 STC_PER_TARGET, "targets");
}

static void add_half_block(net *n, net_layer *forward, int64_t wide, int64_t branch) {
    net_add_layer(n, forward, net_add_parameter(n, 0, WIDTH));
    net_add_parameter(n, WIDTH, wide);
    net_add_parameter(n, 0, wide);
    net_add_parameter(n, WIDTH, branch);
}

net *transformer(stc_dtype dtype, int blocks) {
    const int64_t width = WIDTH;
    net *n = net_create(dtype);
    net_add_layer(n, embed, net_add_parameter(n, VOCABULARY, width));
    for (int block = 0; block < blocks; block++) {
        add_half_block(n, attend, 3 * width, width);
        add_half_block(n, mix, 4 * width, 4 * width);
    }
    net_add_layer(n, head, net_add_parameter(n, 0, width));
    return n;
}

static stc_batch pair(const char *first_name, stc_tensor first, const char *second_name,
                      stc_tensor second) {
    stc_batch_tensor *tensors = lasting(2 * sizeof *tensors);
    tensors[0] = (stc_batch_tensor){first_name, first.type, first.data, 0};
    tensors[1] = (stc_batch_tensor){second_name, second.type, second.data, 0};
    return (stc_batch){tensors, 2};
}

stc_batch token_batch(int64_t rows, int64_t length, uint64_t seed) {
    stc_tensor targets = random_indices(STC_TYPE(STC_I64, rows, length), VOCABULARY, 2 * seed);
    for (int64_t i = 1; i < rows * length; i++)
        if (stc_random_uniform(seed, (uint64_t)i) < 0.2)
            stc_tensor_set(&targets, i, STC_IGNORE);
    return pair("tokens", random_indices(STC_TYPE(STC_I32, rows, length), VOCABULARY, 2 * seed + 1),
                "targets", targets);
}

void read_x(net_context *c, stc_tuple *tuple) {
    *tuple = (stc_tuple){1, {net_input(c, "x")}};
}

void dense(net_context *c, stc_tuple *tuple) {
    stc_value y = stc_linear(c->graph, tuple->values[0], net_use(c, c->argument), STC_ABSENT);
    tuple->values[0] = stc_tanh(c->graph, y);
}

void fit_y(net_context *c, stc_tuple *tuple) {
    net_loss(c, "fit", stc_squared_error(c->graph, tuple->values[0], net_input(c, "y")),
             STC_PER_ELEMENT, "y");
}

net *dense_net(stc_dtype dtype, int layers) {
    net *n = net_create(dtype);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < layers; i++)
        net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, fit_y, 0);
    return n;
}

static void read_x_and_sum_y(net_context *c, stc_tuple *tuple) {
    read_x(c, tuple);
    net_loss(c, "aside", stc_sum(c->graph, net_input(c, "y")), STC_PER_ROW, NULL);
}

static void fit_x(net_context *c, stc_tuple *tuple) {
    net_loss(c, "fit", stc_squared_error(c->graph, tuple->values[0], net_input(c, "x")),
             STC_PER_ELEMENT, "x");
}

net *bystander_net(stc_dtype dtype) {
    net *n = dense_net(dtype, 2);
    n->layers[0].forward = read_x_and_sum_y;
    n->layers[3].forward = fit_x;
    return n;
}

stc_batch vector_batch(stc_dtype dtype, int64_t rows, uint64_t seed) {
    stc_type type = STC_TYPE(dtype, rows, WIDTH);
    return pair("x", random_tensor(type, 2 * seed), "y", random_tensor(type, 2 * seed + 1));
}

enum { TANGLED_LAYERS = 7, TANGLED_WEIGHTS = 10 };

// The argument is the net's seed times TANGLED_LAYERS, plus the layer's number. Each layer stashes
// a value under that number.
static void tangled_layer(net_context *c, stc_tuple *tuple) {
    int number = c->argument % TANGLED_LAYERS;
    tangle t = {.graph = c->graph,
                .seed = (uint64_t)c->argument,
                .dropout = c->net->dropout,
                .checkpoints = !c->plain};
    for (int i = 0; i < TANGLE_WEIGHTS; i++) {
        t.matrices[i] = net_use(c, 2 * tangle_draw(&t, TANGLED_WEIGHTS));
        t.vectors[i] = net_use(c, 2 * tangle_draw(&t, TANGLED_WEIGHTS) + 1);
    }
    if (number > 0)
        t.values[t.count++] = net_fetch(c, tangle_draw(&t, number));
    for (int i = tuple->count - 1; i >= 0; i--)
        t.values[t.count++] = tuple->values[i];
    tangle_grow(&t, tangle_draw(&t, 7));

    net_stash(c, number, t.values[tangle_draw(&t, t.count)]);
    if (tangle_draw(&t, 5) == 0)
        net_loss(c, "aside", stc_sum(c->graph, stc_tanh(c->graph, tangle_pick(&t))),
                 STC_PER_ELEMENT, "x");
    tuple->count = 1 + tangle_draw(&t, 3);
    for (int i = 0; i < tuple->count; i++)
        tuple->values[i] = tangle_pick(&t);
}

net *tangled_net(stc_dtype dtype, int seed) {
    net *n = net_create(dtype);
    for (int i = 0; i < TANGLED_WEIGHTS; i++) {
        n->options[net_add_parameter(n, WIDTH, WIDTH)].frozen = (seed + i) % 4 == 0;
        net_add_parameter(n, 0, WIDTH);
    }
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < TANGLED_LAYERS; i++)
        net_add_layer(n, tangled_layer, seed * TANGLED_LAYERS + i);
    net_add_layer(n, fit_y, 0);
    return n;
}

static stc_status generate_folded(stc_schedule *schedule, int ranks, int micro_batches) {
    for (stc_action_kind kind = STC_FORWARD; kind <= STC_WEIGHT_GRADIENT; kind++)
        for (int i = 0; i < 2 * ranks; i++)
            for (int m = 0; m < micro_batches; m++)
                stc_schedule_append(
                    schedule, (stc_action){kind == STC_FORWARD ? i : 2 * ranks - 1 - i, kind, m});
    return STC_OK;
}

const stc_scheduler folded = {
    .name = "folded", .stages_per_rank = 2, .place = stc_place_in_v, .generate = generate_folded};

const stc_scheduler *scheduler_number(int index) {
    return stc_scheduler_at(index) ? stc_scheduler_at(index) : &folded;
}
