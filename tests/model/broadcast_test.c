// Graphs of elementwise ops and reductions, drawn from a seed with operands that broadcast in every
// way, learn on any mesh and under any schedule what they learn on one rank.
#include <stagecoach/stagecoach.h>

#include "base/heap.h"
#include "support/expect.h"
#include "support/grid.h"
#include "support/net.h"
#include "support/samples.h"

#include <math.h>

// A value runs along some of four axes, and its `span` has a bit for each of those.
enum { ROW = 1, TOKEN = 2, HEAD = 4, LANE = 8, CHANNEL = HEAD | LANE, ALL = 15, AXES = 4 };
enum { ROWS = 5, HEADS = 4, LANES = 2, CHANNELS = HEADS * LANES, CLASSES = 11 };
enum { OPS = 14, OPERANDS = 8, WEIGHTS = 3, PARAMETERS = OPERANDS + WEIGHTS + 1 };
enum { GRAPHS = 42, MOST_VALUES = 32 };

typedef struct drawing {
    uint64_t seed;
    uint32_t turn;
} drawing;

static int draw(drawing *d, int count) {
    return (int)(stc_random_bits(d->seed, d->turn++) % (uint32_t)count);
}

// ---- Shapes ----

// How an op sees the four axes: each is part of one of its own, or of none.
typedef struct view {
    int axes, of[AXES];
} view;

// Neighbours may merge if each operand has both or neither, and an axis that none has may go.
static view draw_view(drawing *d, const int *spans, int count) {
    view v = {0};
    for (int axis = 0; axis < AXES; axis++) {
        bool used = false, merges = axis > 0 && v.of[axis - 1] >= 0;
        for (int i = 0; i < count; i++) {
            used |= spans[i] >> axis & 1;
            merges = merges && (spans[i] >> axis & 1) == (spans[i] >> (axis - 1) & 1);
        }
        merges &= draw(d, 6) < (1 << axis == LANE ? 4 : 1);
        v.of[axis] = merges ? v.axes - 1 : used || draw(d, 2) ? v.axes++ : -1;
    }
    return v;
}

static stc_type type_in(view v, int span, const int64_t sizes[AXES], stc_dtype dtype) {
    stc_type type = {dtype, v.axes, {0}};
    for (int axis = 0; axis < v.axes; axis++)
        type.shape[axis] = 1;
    for (int axis = 0; axis < AXES; axis++)
        if (span >> axis & 1)
            type.shape[v.of[axis]] *= sizes[axis];
    return type;
}

// ---- Drawing a graph ----

typedef struct network {
    drawing d;
    int64_t tokens;
    stc_parameter table, weights[WEIGHTS], operands[OPERANDS]; // operand i has the span 2i
} network;

typedef struct value {
    stc_value value;
    int span;
} value;

typedef struct builder {
    stc_graph *g;
    const network *n;
    drawing d;
    int64_t sizes[AXES];
    value values[MOST_VALUES];
    int count;
} builder;

static value pick(builder *b) {
    int operand = draw(&b->d, 4 * OPERANDS);
    if (operand < OPERANDS)
        return (value){stc_use(b->g, b->n->operands[operand]), 2 * operand};
    return b->values[b->count - 1 - draw(&b->d, draw(&b->d, 2) ? b->count : 2)];
}

// With `trims`, it loses the axes in front along which it does not run.
static stc_value seen_in(builder *b, view v, value x, bool trims) {
    for (int axis = 0; trims && axis < AXES && !(x.span >> axis & 1); axis++) {
        if (v.of[axis] != 0)
            continue;
        v.axes--;
        for (int i = 0; i < AXES; i++)
            v.of[i]--;
    }
    stc_type own = stc_value_type(b->g, x.value), type = type_in(v, x.span, b->sizes, own.dtype);
    return stc_type_equal(own, type) ? x.value : stc_reshape(b->g, x.value, type);
}

// It is at least 0.5 in every real token, and 0 in padding that a filled tensor was given.
static stc_value positive(stc_graph *g, stc_value x) {
    return stc_multiply(g, stc_add(g, stc_abs(g, x), stc_scalar_like(g, x, 1)),
                        stc_fill(g, stc_value_type(g, x), 0.5));
}

static value map(builder *b) {
    value x = pick(b);
    stc_graph *g = b->g;
    stc_value a = seen_in(b, draw_view(&b->d, &x.span, 1), x, false);
    int op = draw(&b->d, 7);
    x.value = op == 0   ? stc_exp(g, stc_tanh(g, a))
              : op == 1 ? stc_log(g, positive(g, a))
              : op == 2 ? stc_sqrt(g, positive(g, a))
              : op == 3 ? stc_power(g, positive(g, a), -0.5)
              : op == 4 ? stc_log_sigmoid(g, a)
              : op == 5 ? stc_clamp(g, a, -0.77, 0.93)
                        : stc_scale(g, a, -0.7);
    return x;
}

static value combine(builder *b) {
    stc_graph *g = b->g;
    value x[3];
    int op = draw(&b->d, 9), spans[3] = {0};
    for (int i = 0; i < (op == 0 ? 3 : 2); i++) {
        x[i] = pick(b);
        spans[i] = x[i].span;
    }
    view v = draw_view(&b->d, spans, 3);
    stc_value p = seen_in(b, v, x[0], draw(&b->d, 2)), q = seen_in(b, v, x[1], draw(&b->d, 2));
    stc_value other = stc_add(g, q, stc_scalar_like(g, q, 0.0137)); // so that nothing ties
    value y = {.span = spans[0] | spans[1] | spans[2]};
    y.value = op == 0   ? stc_where(g, stc_less(g, p, other), seen_in(b, v, x[2], true), q)
              : op == 1 ? stc_maximum(g, p, other)
              : op == 2 ? stc_subtract(g, p, q)
              : op == 3 ? stc_divide(g, p, positive(g, q))
              : op == 4 ? stc_broadcast_to(g, p, stc_value_type(g, stc_add(g, p, q)))
              : op <= 6 ? stc_add(g, p, q)
                        : stc_multiply(g, p, q);
    return y;
}

static value reduce(builder *b) {
    value x = pick(b);
    stc_graph *g = b->g;
    view v = draw_view(&b->d, &x.span, 1);
    if (!v.axes)
        return x;
    int axis = draw(&b->d, 2) ? v.axes - 1 : draw(&b->d, v.axes), op = draw(&b->d, 7);
    bool keeps = draw(&b->d, 2);
    stc_value a = seen_in(b, v, x, false);
    if (op == 0)
        return (value){stc_softmax(g, a, axis), x.span};
    if (op == 1 || op == 6) { // a sum of all, or a count
        stc_value terms = op == 1 ? a : stc_less(g, a, stc_scalar_like(g, a, 0.123));
        stc_value sum = stc_cast(g, stc_sum(g, terms), stc_value_type(g, a).dtype);
        return (value){stc_scale(g, sum, 0.03), 0};
    }
    for (int i = 0; i < AXES; i++)
        x.span &= ~((v.of[i] == axis) << i);
    x.value = op == 2   ? stc_sum_over(g, a, axis, keeps)
              : op == 3 ? stc_gather(g, a, axis, stc_argmax(g, a, axis, true))
                        : stc_mean_over(g, a, axis, keeps);
    return x;
}

// This is what divides a value: by channels or by sequence, as the weight is placed.
static value project(builder *b, value x, int weight) {
    if ((x.span & CHANNEL) != CHANNEL)
        return x;
    stc_value a = seen_in(b, (view){3, {0, 1, 2, 2}}, x, false);
    return (value){stc_linear(b->g, a, stc_use(b->g, b->n->weights[weight]), STC_ABSENT), x.span};
}

static void drawn_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const network *n = data;
    stc_value x = tuple->values[0];
    stc_type type = stc_value_type(g, x);
    builder b = {g, n, n->d, {type.shape[0], n->tokens, HEADS, LANES}, .count = 0};
    stc_value ids = stc_batch_input(g, "ids");
    stc_value mask = stc_greater(g, ids, stc_scalar_like(g, ids, 2));
    b.values[b.count++] = (value){stc_cast(g, mask, type.dtype), ROW | TOKEN};
    b.values[b.count++] = (value){x, ALL};
    b.values[b.count++] = project(&b, (value){x, ALL}, 0);
    for (int i = 0; i < OPS; i++) {
        int kind = draw(&b.d, 9);
        value y = kind < 4   ? combine(&b)
                  : kind < 6 ? reduce(&b)
                  : kind < 8 ? map(&b)
                             : project(&b, pick(&b), i % WEIGHTS);
        b.values[b.count++] = y;
    }
    stc_value loss = stc_sum(g, stc_sigmoid(g, x));
    for (int i = 2; i < b.count; i++)
        loss = stc_add(g, loss, stc_sum(g, stc_sigmoid(g, b.values[i].value)));
    stc_add_loss(g, "all", stc_scale(g, loss, 0.01), STC_PER_ROW, NULL);
    for (int i = 0; i < b.count; i++)
        if (b.values[i].span == ALL)
            tuple->values[0] = seen_in(&b, (view){3, {0, 1, 2, 2}}, b.values[i], false);
}

static void embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    stc_value table = stc_use(g, ((const network *)data)->table);
    *tuple = (stc_tuple){1, {stc_embedding(g, table, stc_batch_input(g, "ids"))}};
}

static void last_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_add_loss(g, "last", stc_scale(g, stc_sum(g, stc_tanh(g, tuple->values[0])), 0.01),
                 STC_PER_ROW, NULL);
    tuple->count = 0;
}

typedef void forward_function(stc_graph *g, const void *data, stc_tuple *tuple);

static int64_t tokens_of(int number) {
    static const int64_t tokens[] = {7, 8, 3, 1, 2, 7, 4};
    return tokens[number % STC_COUNT(tokens)];
}

static stc_model *draw_model(forward_function *forward, int number, stc_dtype dtype) {
    network n = {.d.seed = stc_random_derive(23, (uint64_t)number), .tokens = tokens_of(number)};
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_parameter_options options = {.deviation = 0.5,
                                     .placement = {.mesh_axis = STC_AXIS_TP, .padded = true}};
    n.table = stc_model_add_parameter(model, STC_TYPE(dtype, CLASSES, CHANNELS), options, "table");
    for (int i = 0; i < WEIGHTS; i++) { // by column, by row and not at all
        options.placement = (stc_parameter_placement){STC_AXIS_TP, i, 1, LANES, false};
        if (i == 2)
            options.placement = (stc_parameter_placement){0};
        n.weights[i] =
            stc_model_add_parameter(model, STC_TYPE(dtype, CHANNELS, CHANNELS), options, "w%d", i);
    }
    for (int i = 0; i < OPERANDS; i++) {
        int span = 2 * i;
        view v = draw_view(&n.d, &span, 1);
        options.placement = (stc_parameter_placement){0};
        if (span & HEAD && v.of[1] != v.of[2] && draw(&n.d, 2))
            options.placement = (stc_parameter_placement){STC_AXIS_TP, .axis = v.of[2]};
        options.frozen = draw(&n.d, 6) == 0;
        stc_type type = type_in(v, span, (int64_t[]){1, n.tokens, HEADS, LANES}, dtype);
        n.operands[i] = stc_model_add_parameter(model, type, options, "operand%d", i);
    }
    stc_model_add_layer(model, embedding_forward, &n, sizeof n, "embedding");
    stc_model_add_layer(model, forward, &n, sizeof n, "drawn");
    stc_model_add_layer(model, last_forward, NULL, 0, "last");
    return model;
}

// ---- Training it ----

typedef struct ending {
    stc_result result;
    stc_tensor weights[PARAMETERS];
} ending;

static void ignore_warning(void *context, const char *warning) {
    (void)context, (void)warning;
}

// A micro-batch of four rows, and one of a single row.
static ending train(stc_model *model, int number, stc_trainer_options options) {
    stc_type type = STC_TYPE(STC_I32, ROWS, tokens_of(number));
    stc_batch_tensor ids = {"ids", type, random_indices(type, CLASSES, 1).data, 0};
    stc_batch batch = {&ids, 1};
    options.micro_batch_rows = 4;
    options.replicas = options.threads = 1;
    options.optimizer = stc_sgd(0.5);
    options.warn = ignore_warning;
    stc_trainer *trainer = NULL;
    ending end = {0};
    stc_status status = stc_trainer_create(model, batch, &options, &trainer);
    status = status ? status : stc_trainer_step(trainer, batch, &end.result);
    cr_assert(!status, "graph %d: %s", number, status ? stc_status_message(status) : "");
    for (int i = 0; i < PARAMETERS; i++)
        end.weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_as_on_one_rank(forward_function *forward, int number, stc_dtype dtype,
                                  stc_trainer_options options, double tolerance) {
    static const int degrees[][2] = {{2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
    stc_model *model = draw_model(forward, number, dtype);
    options.ranks = 1;
    ending expected = train(model, number, options);
    options.tensor_parallel = degrees[number % STC_COUNT(degrees)][0];
    options.context_parallel = degrees[number % STC_COUNT(degrees)][1];
    options.ranks = 1 + (number % 4 == 0);
    options.scheduler = stc_scheduler_find(number % 3 ? "zb1p" : "1f1b");
    options.recompute = STC_RECOMPUTE_NEVER + number / 3 % 4;
    options.detect_anomaly = number % 11 == 0;
    ending actual = train(model, number, options);

    cr_assert(fabs(actual.result.loss - expected.result.loss) <= tolerance,
              "graph %d has the loss %.17g, not %.17g", number, actual.result.loss,
              expected.result.loss);
    for (int i = 0; i < PARAMETERS; i++) {
        char what[64];
        snprintf(what, sizeof what, "parameter %d of graph %d", i, number);
        expect_close(&actual.weights[i], &expected.weights[i], tolerance, what);
    }
    stc_model_destroy(model);
}

Test(broadcast, any_graph_learns_what_it_does_on_one_rank) {
    for (int number = 0; number < GRAPHS; number = grid_next(number))
        expect_as_on_one_rank(drawn_forward, number, STC_F64, (stc_trainer_options){0}, 1e-12);
}

Test(broadcast, under_exact_sharding_to_the_bit) {
    static const stc_dtype precisions[] = {STC_F32, STC_BF16, STC_F16};
    for (int number = 0; number < GRAPHS; number = grid_next(number)) {
        stc_trainer_options options = {.sharding.exact = true};
        options.precision = (stc_precision){precisions[number / 2 % 3], .loss_scale = 1};
        expect_as_on_one_rank(drawn_forward, number, STC_F32, options, 0);
    }
}

// The vector (C) is divided, as one token. The temperature (1, 1) gives the result another axis.
static void pooled_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const network *n = data;
    stc_value x = stc_reshape(g, tuple->values[0], STC_TYPE(STC_F64, -1, CHANNELS));
    x = stc_linear(g, stc_mean_over(g, x, 0, false), stc_use(g, n->weights[0]), STC_ABSENT);
    stc_value temperature = stc_reshape(g, stc_use(g, n->operands[0]), STC_TYPE(STC_F64, 1, 1));
    tuple->values[0] = stc_add(g, tuple->values[0], stc_tanh(g, stc_multiply(g, x, temperature)));
}

Test(broadcast, a_single_token_stays_divided_when_it_gains_an_axis) {
    for (int number = 0; number < 3; number++)
        expect_as_on_one_rank(pooled_forward, number, STC_F64, (stc_trainer_options){0}, 1e-12);
}
