#include "support/moving_net.h"

enum { T = MOVING_TOKENS, C = MOVING_CHANNELS, MOST_ROWS = 16 };

// (rows, T, C), the same in each row. Some tokens are named twice, and some never.
static stc_value some_tokens(stc_graph *g, int64_t rows, int offset) {
    int32_t indices[MOST_ROWS * T * C];
    cr_assert_leq(rows, MOST_ROWS);
    for (int i = 0; i < rows * T * C; i++)
        indices[i] = (i % (T * C) * (i % (T * C)) / 5 + offset) % T;
    return stc_constant(g, STC_TYPE(STC_I32, rows, T, C), indices);
}

static void move(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_type flat = stc_value_type(g, tuple->values[0]);
    stc_dtype dtype = flat.dtype;
    if (c->argument == 1)
        stc_checkpoint_begin(g);
    stc_value x = stc_reshape(g, tuple->values[0], STC_TYPE(dtype, -1, T, 1, C));
    stc_value weights = stc_reshape(g, net_use(c, c->argument), STC_TYPE(dtype, T, C, C));
    x = stc_reshape(g, stc_batched_matmul(g, x, weights), STC_TYPE(dtype, -1, T, C));

    stc_value keys = stc_gather(g, x, 1, some_tokens(g, flat.shape[0], 0));
    stc_value scores = stc_tanh(g, stc_batched_matmul(g, x, stc_transpose(g, keys, -1, -2)));
    stc_value mixed = stc_permute(g, stc_batched_matmul(g, scores, x), (int[]){0, 2, 1});
    mixed = stc_reshape(g, stc_dropout(g, mixed, c->net->dropout), STC_TYPE(dtype, -1, T, C));
    x = stc_scatter_add(g, x, -2, some_tokens(g, flat.shape[0], 1), mixed);

    stc_value gains = stc_constant(g, STC_TYPE(STC_F32, C), (float[C]){0.5F, -0.25F, 0.75F, 0.3F});
    x = stc_tanh(g, stc_multiply(g, x, stc_cast(g, gains, dtype)));
    if (c->argument == 1)
        stc_checkpoint_end(g);
    tuple->values[0] = stc_reshape(g, x, flat);
}

net *moving_net(void) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < MOVING_LAYERS; i++)
        net_add_layer(n, move, net_add_parameter(n, WIDTH, C));
    net_add_layer(n, fit_y, 0);
    return n;
}
