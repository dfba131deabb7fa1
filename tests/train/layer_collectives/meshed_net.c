#include "train/layer_collectives/meshed_net.h"

#include <math.h>
#include <string.h>

enum { REGION = 1 << 8, ALONG_CP = 1 << 9, PARAMETER_BITS = REGION - 1 };

// Of the whole batch, which the plain model of one round does not see.
static struct { double rows, targets, rounds; } totals;

// ---- Layers. They pass on (tokens, WIDTH), and the same shape of ones for real tokens ----

static stc_value weight(net_context *c, int offset) {
    return net_use(c, (c->argument & PARAMETER_BITS) + offset);
}

static stc_value by_token(net_context *c, const char *name) {
    stc_value x = net_input(c, name);
    stc_type type = stc_value_type(c->graph, x);
    return stc_reshape(c->graph, x, STC_TYPE(type.dtype, stc_type_elements(type) / WIDTH, WIDTH));
}

// Nothing but the row mask keeps a padding row out of a batch of full rows.
static void read_tokens(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = by_token(c, "x");
    stc_type type = stc_value_type(g, x);
    stc_value live = stc_fill(g, type, 1);
    if (c->plain || stc_batch_has(g, "lengths")) {
        live = by_token(c, "live");
    }
    if (!c->plain && !stc_batch_has(g, STC_POSITIONS)) {
        stc_value mask = stc_cast(g, stc_batch_row_mask(g), type.dtype);
        int64_t rows = stc_value_type(g, mask).shape[0];
        stc_value ones = stc_fill(g, STC_TYPE(type.dtype, 1, stc_type_elements(type) / rows), 1);
        mask = stc_matmul(g, stc_reshape(g, mask, STC_TYPE(type.dtype, rows, 1)), ones, STC_ABSENT);
        live = stc_multiply(g, live, stc_reshape(g, mask, type));
    }
    *tuple = (stc_tuple){2, {stc_tanh(g, stc_linear(g, x, weight(c, 0), weight(c, 1))), live}};
}

static stc_group *group_of(net_context *c, stc_mesh_axis axis) {
    return c->plain ? NULL : stc_mesh_group(c->graph, axis);
}

static stc_value begin_layer(net_context *c, const stc_tuple *tuple) {
    if (c->argument & REGION)
        stc_checkpoint_begin(c->graph);
    return stc_tanh(c->graph, stc_linear(c->graph, tuple->values[0], weight(c, 0), STC_ABSENT));
}

static void end_layer(net_context *c, stc_tuple *tuple, stc_value added, double factor) {
    tuple->values[0] =
        stc_add(c->graph, tuple->values[0], stc_tanh(c->graph, stc_scale(c->graph, added, factor)));
    if (c->argument & REGION)
        stc_checkpoint_end(c->graph);
}

// H H^T H, for the rows H of all replicas.
static void gather_and_scatter(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_group *replicas = group_of(c, STC_AXIS_DP);
    stc_value h = stc_multiply(g, begin_layer(c, tuple), tuple->values[1]);
    stc_value all = replicas ? stc_all_gather(g, replicas, h, 0) : h;
    stc_value share = stc_matmul(g, stc_linear(g, all, h, STC_ABSENT), h, STC_ABSENT);
    end_layer(c, tuple, replicas ? stc_reduce_scatter(g, replicas, share, STC_SUM, 0) : share,
              0.01);
}

// Other replicas, the empty ones too, apply the second weight to this one's tokens.
static void exchange_and_reduce(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_group *replicas = group_of(c, STC_AXIS_DP);
    stc_value h = begin_layer(c, tuple);
    h = replicas ? stc_all_to_all(g, replicas, h, NULL, NULL) : h;
    h = stc_tanh(g, stc_linear(g, h, weight(c, 1), STC_ABSENT));
    h = replicas ? stc_all_to_all(g, replicas, h, NULL, NULL) : h;
    stc_type type = stc_value_type(g, h);
    stc_value sum = stc_matmul(g, stc_fill(g, STC_TYPE(type.dtype, 1, type.shape[0]), 1),
                               stc_multiply(g, h, tuple->values[1]), STC_ABSENT);
    sum = replicas ? stc_all_reduce(g, replicas, sum, STC_SUM) : sum;
    end_layer(c, tuple, stc_multiply(g, h, stc_reshape(g, sum, STC_TYPE(type.dtype, WIDTH))), 0.05);
}

static stc_mesh_axis inner_axis(const net_context *c) {
    return c->argument & ALONG_CP ? STC_AXIS_CP : STC_AXIS_TP;
}

static stc_value own_rows(net_context *c, int offset) {
    int parameter = (c->argument & PARAMETER_BITS) + offset;
    if (c->plain)
        return weight(c, offset);
    return c->net->options[parameter].placement.mesh_axis
               ? stc_use_local(c->graph, net_parameter(c, parameter))
               : stc_local_part(c->graph, inner_axis(c), weight(c, offset), 0);
}

static stc_value share_of_mlp(net_context *c, const stc_tuple *tuple) {
    stc_value h = stc_linear(c->graph, begin_layer(c, tuple), own_rows(c, 1), STC_ABSENT);
    return stc_matmul(c->graph, stc_tanh(c->graph, h), own_rows(c, 2), STC_ABSENT);
}

static void reduced_mlp(net_context *c, stc_tuple *tuple) {
    stc_group *ranks = group_of(c, inner_axis(c));
    stc_value h = share_of_mlp(c, tuple);
    end_layer(c, tuple, ranks ? stc_all_reduce(c->graph, ranks, h, STC_SUM) : h, 1);
}

static void scattered_mlp(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_group *ranks = group_of(c, inner_axis(c));
    stc_value h = share_of_mlp(c, tuple);
    if (ranks)
        h = stc_all_to_all(g, ranks, stc_reduce_scatter(g, ranks, h, STC_SUM, 0), NULL, NULL);
    h = stc_tanh(g, stc_linear(g, h, weight(c, 0), STC_ABSENT));
    if (ranks)
        h = stc_all_gather(g, ranks, stc_all_to_all(g, ranks, h, NULL, NULL), 0);
    end_layer(c, tuple, h, 1);
}

static void add_loss(net_context *c, const char *name, stc_value sum, stc_divisor divisor,
                     double total) {
    if (c->plain)
        net_loss(c, name, stc_scale(c->graph, sum, 1 / total), STC_PER_STEP, NULL);
    else
        net_loss(c, name, sum, divisor, divisor == STC_PER_TARGET ? "labels" : NULL);
}

static void score(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value w = weight(c, 0), h = stc_linear(g, tuple->values[0], w, STC_ABSENT);
    stc_value error = stc_multiply(g, stc_subtract(g, h, by_token(c, "y")), tuple->values[1]);
    add_loss(c, "fit", stc_scale(g, stc_sum(g, stc_multiply(g, error, error)), 0.01), STC_PER_ROW,
             totals.rows);
    add_loss(c, "penalty", stc_sum(g, stc_multiply(g, w, w)), STC_PER_STEP, totals.rounds);
    stc_value labels = net_input(c, "labels");
    stc_type type = stc_value_type(g, labels);
    h = stc_reshape(g, h, STC_TYPE(c->net->dtype, type.shape[0], type.shape[1], WIDTH));
    add_loss(c, "labels", stc_cross_entropy(g, h, labels), STC_PER_TARGET, totals.targets);
    *tuple = (stc_tuple){1, {h}};
}

// Gives its first weight.
static int add_layer(net *n, net_layer *layer, int flags, int weights) {
    int first = n->parameter_count;
    while (weights--)
        net_add_parameter(n, WIDTH, WIDTH);
    net_add_layer(n, layer, first | flags);
    return first;
}

net *meshed_net(meshed_options options) {
    net *n = net_create(options.dtype);
    int flags = (options.regions ? REGION : 0) | (options.inner_axis == STC_AXIS_CP ? ALONG_CP : 0);
    add_layer(n, read_tokens, 0, 1);
    net_add_parameter(n, 0, WIDTH);
    if (!options.without_dp)
        add_layer(n, gather_and_scatter, flags, 1);
    int divided = add_layer(n, reduced_mlp, flags, 3) + 1;
    if (options.inner_axis == STC_AXIS_TP)
        n->options[divided].placement.mesh_axis = STC_AXIS_TP;
    if (!options.without_dp)
        add_layer(n, exchange_and_reduce, flags, 2);
    add_layer(n, scattered_mlp, flags, 3);
    add_layer(n, score, 0, 1);
    return n;
}

// ---- Batches ----

enum { X, Y, LIVE, LABELS, LENGTHS, TENSORS };

stc_batch meshed_batch(stc_dtype dtype, int64_t rows, const int32_t *lengths, uint64_t seed) {
    stc_type type = STC_TYPE(dtype, rows, MESHED_TOKENS, WIDTH);
    stc_tensor live = lasting_tensor(type);
    stc_tensor labels = random_indices(STC_TYPE(STC_I32, rows, MESHED_TOKENS), WIDTH, seed);
    for (int64_t token = 0; token < rows * MESHED_TOKENS; token++) {
        bool real = !lengths || token % MESHED_TOKENS < lengths[token / MESHED_TOKENS];
        for (int i = 0; i < WIDTH; i++)
            stc_tensor_set(&live, token * WIDTH + i, real);
        if (!real || token % 5 == 1)
            stc_tensor_set(&labels, token, STC_IGNORE);
    }
    stc_batch_tensor *tensors = lasting(TENSORS * (int64_t)sizeof *tensors);
    tensors[X] = (stc_batch_tensor){"x", type, random_tensor(type, seed + 100).data, 0};
    tensors[Y] = (stc_batch_tensor){"y", type, random_tensor(type, seed + 200).data, 0};
    tensors[LIVE] = (stc_batch_tensor){"live", type, live.data, 0};
    tensors[LABELS] = (stc_batch_tensor){"labels", labels.type, labels.data, 0};
    tensors[LENGTHS] = (stc_batch_tensor){"lengths", STC_TYPE(STC_I32, rows), lengths, 0};
    return (stc_batch){tensors, lengths ? TENSORS : LENGTHS};
}

static const outcome *run_round(const net *n, stc_batch batch, int64_t first, int64_t rows) {
    stc_batch_tensor tensors[TENSORS];
    for (int i = 0; i < batch.count; i++) {
        stc_batch_tensor *own = &tensors[i];
        *own = batch.tensors[i];
        own->data =
            (const char *)own->data + stc_type_bytes(own->type) / own->type.shape[0] * first;
        own->type.shape[0] = rows;
    }
    return net_run_plain(n, n->weights, (stc_batch){tensors, batch.count});
}

static void add_to(const stc_tensor *sum, const stc_tensor *more) {
    for (int64_t i = 0; i < stc_type_elements(sum->type); i++)
        stc_tensor_set(sum, i, stc_tensor_get(sum, i) + stc_tensor_get(more, i));
}

static const outcome *run_rounds(const net *n, stc_batch batch, int64_t round_rows) {
    int64_t rows = batch.tensors[X].type.shape[0];
    totals.rows = (double)rows;
    totals.rounds = ceil((double)rows / (double)round_rows);
    totals.targets = 0;
    for (int64_t i = 0; i < rows * MESHED_TOKENS; i++)
        totals.targets += ((const int32_t *)batch.tensors[LABELS].data)[i] != STC_IGNORE;
    const outcome *sum = run_round(n, batch, 0, rows < round_rows ? rows : round_rows);
    for (int64_t first = round_rows; first < rows; first += round_rows) {
        const outcome *more =
            run_round(n, batch, first, rows - first < round_rows ? rows - first : round_rows);
        add_to(&sum->output, &more->output);
        for (int i = 0; i < n->parameter_count; i++)
            add_to(&sum->gradients[i], &more->gradients[i]);
    }
    return sum;
}

void expect_equals_rounds(const net *n, stc_trainer *trainer, stc_batch batch, const char *what) {
    stc_layout layout = stc_trainer_layout(trainer);
    const outcome *plain = run_rounds(n, batch, layout.micro_batch_rows * layout.replicas);
    double loss = stc_tensor_get(&plain->output, 0), tolerance = rounding_of(n->dtype);
    stc_result result;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
    cr_assert_float_eq(result.loss, loss, tolerance * loss, "%s: %g, not %g", what, result.loss,
                       loss);
    EXPECT_OK(stc_trainer_backward(trainer, batch, &result));
    cr_assert_float_eq(result.loss, loss, tolerance * loss, "%s: %g, not %g", what, result.loss,
                       loss);
    for (int i = 0; i < n->parameter_count; i++) {
        stc_tensor gradient = trainer_gradient(trainer, i);
        expect_close(&gradient, &plain->gradients[i], tolerance, what);
    }
    EXPECT_OK(stc_trainer_update(trainer, NULL));
}
