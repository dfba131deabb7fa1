// What a layer that divides its own work computes, and what it is refused.
#include "device/meta.h"
#include "model/compiled_model.h"
#include "support/samples.h"

#include <math.h>

// ---- Collectives, against what one graph computes for both ranks ----

// From PART on, they leave the ranks with different values.
enum {
    SUM_OF_SAME,
    GATHER,
    BROADCAST,
    MEAN,
    MINIMUM,
    MAXIMUM,
    PART,
    SCATTERED_MEAN,
    SCATTERED_MAXIMUM,
    EXCHANGE,
    CALLS
};

static stc_mesh_axis axis_of(const net_context *c) {
    return c->argument < CALLS ? STC_AXIS_CP : STC_AXIS_TP;
}

static stc_value on_a_rank(stc_graph *g, stc_mesh_axis axis, int call, stc_value h) {
    stc_group *ranks = stc_mesh_group(g, axis);
    stc_value own = stc_local_part(g, axis, h, 1), constant = stc_detach(g, own);
    switch (call) {
    case PART:
        return own;
    case SUM_OF_SAME:
        return stc_all_reduce(g, ranks, h, STC_SUM);
    case GATHER:
        return stc_all_gather(g, ranks, stc_tanh(g, own), 1);
    case BROADCAST:
        return stc_broadcast(g, ranks, own, 1);
    case MEAN:
        return stc_all_reduce(g, ranks, own, STC_MEAN);
    case MINIMUM:
        return stc_all_reduce(g, ranks, constant, STC_MINIMUM);
    case MAXIMUM:
        return stc_all_reduce(g, ranks, constant, STC_MAXIMUM);
    case SCATTERED_MEAN:
        return stc_reduce_scatter(g, ranks, own, STC_MEAN, 1);
    case SCATTERED_MAXIMUM:
        return stc_reduce_scatter(g, ranks, constant, STC_MAXIMUM, 1);
    default:
        return stc_all_to_all(g, ranks, own, NULL, NULL);
    }
}

static stc_value for_a_rank(stc_graph *g, int rank, int call, stc_value h) {
    stc_value a = stc_slice(g, h, 1, 0, 2), b = stc_slice(g, h, 1, 2, 2);
    stc_value mean = stc_scale(g, stc_add(g, a, b), 0.5);
    stc_value excess = stc_relu(g, stc_subtract(g, a, b));
    stc_value maximum = stc_detach(g, stc_add(g, b, excess));
    switch (call) {
    case PART:
        return rank ? b : a;
    case SUM_OF_SAME:
        return stc_scale(g, h, 2);
    case GATHER:
        return stc_tanh(g, h);
    case BROADCAST:
        return b;
    case MEAN:
        return mean;
    case MINIMUM:
        return stc_detach(g, stc_subtract(g, a, excess));
    case MAXIMUM:
        return maximum;
    case SCATTERED_MEAN:
        return stc_slice(g, mean, 1, rank, 1);
    case SCATTERED_MAXIMUM:
        return stc_slice(g, maximum, 1, rank, 1);
    default:
        return stc_concatenate(g, stc_slice(g, a, 0, rank, 1), stc_slice(g, b, 0, rank, 1), 0);
    }
}

static void add_squares(net_context *c, const char *name, stc_value x) {
    net_loss(c, name, stc_sum(c->graph, stc_multiply(c->graph, x, x)), STC_PER_ROW, NULL);
}

// The trainer has divided h by the time that the call takes it.
static void call_collective(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = stc_reshape(g, net_input(c, "x"), STC_TYPE(STC_F64, 2, 4, WIDTH));
    stc_value h = stc_tanh(g, stc_linear(g, x, net_use(c, 0), STC_ABSENT));
    add_squares(c, "before", h);
    int call = c->argument % CALLS;
    *tuple = c->plain ? (stc_tuple){2, {for_a_rank(g, 0, call, h), for_a_rank(g, 1, call, h)}}
                      : (stc_tuple){1, {on_a_rank(g, axis_of(c), call, h)}};
}

// One loss depends on the coordinate. The other counts once if the call leaves the ranks alike.
static void score_each_rank(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    int call = c->argument % CALLS;
    for (int rank = 0; rank < tuple->count; rank++) {
        stc_value coordinate = c->plain ? stc_fill(g, STC_SCALAR(STC_F64), rank)
                                        : stc_cast(g, stc_mesh_coordinate(g, axis_of(c)), STC_F64);
        stc_value y = stc_linear(g, tuple->values[rank], net_use(c, 1), STC_ABSENT);
        add_squares(c, "ranked", stc_tanh(g, stc_add(g, y, coordinate)));
        if (!rank || call >= PART)
            add_squares(c, "after", y);
    }
    tuple->count = 0;
}

Test(mesh_calls, each_gives_the_loss_and_the_gradients_of_the_plain_function) {
    stc_batch batch = vector_batch(STC_F64, 8, 1);
    for (int variant = 0; variant < 2 * CALLS; variant++) {
        net *n = net_create(STC_F64);
        for (int i = 0; i < 2; i++)
            net_add_parameter(n, WIDTH, WIDTH);
        n->options[0].placement.mesh_axis = STC_AXIS_TP;
        n->options[1].ignored = variant % 3 == 1;
        net_add_layer(n, call_collective, variant);
        net_add_layer(n, score_each_rank, variant);
        expect_equals_plain(n, &batch, 1,
                            (stc_trainer_options){.ranks = 1,
                                                  .replicas = 1,
                                                  .tensor_parallel = 2,
                                                  .context_parallel = 2,
                                                  .micro_batch_rows = 8,
                                                  .threads = 1});
    }
}

// ---- Dropout ----

enum { QUARTER = 64 };

static const stc_trainer_options two_by_two = {.ranks = 1,
                                               .replicas = 1,
                                               .tensor_parallel = 2,
                                               .context_parallel = 2,
                                               .micro_batch_rows = 1,
                                               .threads = 1};

// With the argument set, the cp ranks part only after the dropout.
static void drop_own_part(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_type type = stc_value_type(g, net_input(c, "x"));
    stc_value own = stc_use_local(g, net_parameter(c, 0));
    own = c->argument ? own : stc_local_part(g, STC_AXIS_CP, own, 0);
    type.shape[1] = stc_value_type(g, own).shape[0];
    stc_value y = stc_dropout(g, stc_add(g, stc_fill(g, type, 0), own), 0.5);
    y = c->argument ? stc_local_part(g, STC_AXIS_CP, y, 1) : y;
    net_loss(c, "kept", stc_sum(g, y), STC_PER_ROW, NULL);
}

Test(mesh_calls, ranks_drop_the_same_elements_only_of_the_same_value) {
    stc_batch batch = vector_batch(STC_F64, 1, 1);
    for (int parts_late = 0; parts_late < 2; parts_late++) {
        net *n = net_create(STC_F64);
        net_add_parameter(n, 0, (int64_t)4 * QUARTER);
        n->options[0].placement.mesh_axis = STC_AXIS_TP;
        net_add_layer(n, drop_own_part, parts_late);
        stc_trainer *trainer = net_trainer(n, batch, two_by_two);
        stc_result result;
        EXPECT_OK(stc_trainer_backward(trainer, batch, &result));

        // The gradient is the mask.
        stc_tensor gradient = trainer_gradient(trainer, 0);
        uint64_t masks[4] = {0};
        double kept = 0;
        for (int i = 0; i < 4 * QUARTER; i++) {
            double factor = stc_tensor_get(&gradient, i);
            cr_assert(factor == 0 || factor == 2);
            masks[i / QUARTER] |= (uint64_t)(factor != 0) << i % QUARTER;
            kept += factor * stc_tensor_get(&n->weights[0], i);
        }
        cr_expect_float_eq(result.loss, kept, 1e-12);
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < i; j++)
                cr_expect_neq(masks[i], masks[j]);
        stc_trainer_destroy(trainer);
    }
}

// ---- Buffers ----

enum { WEIGHT, TABLE, MEAN_BUFFER, VARIANCE_BUFFER };

static net *net_with_buffers(net_layer *layer, int argument) {
    net *n = net_create(STC_F64);
    net_add_parameter(n, WIDTH, WIDTH);
    n->options[WEIGHT].placement.mesh_axis = STC_AXIS_TP;
    for (int i = TABLE; i <= VARIANCE_BUFFER; i++)
        n->options[net_add_parameter(n, i == TABLE, WIDTH)].buffer = true;
    net_add_layer(n, layer, argument);
    return n;
}

static void read_around_an_update(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_value x = net_input(c, "x"), table = net_use(c, TABLE);
    stc_value h = stc_linear(g, x, net_use(c, WEIGHT), STC_ABSENT);
    if (stc_graph_mode(g) != STC_TRAIN) {
        h = stc_multiply(g, h, table);
        stc_store_rows(g, table, stc_range(g, 1), x);
        h = stc_multiply(g, h, table);
    }
    add_squares(c, "read", h);
}

Test(mesh_calls, an_op_sees_the_update_of_a_buffer_that_an_earlier_op_has_read) {
    stc_batch batch = vector_batch(STC_F64, 1, 1);
    const net *n = net_with_buffers(read_around_an_update, 0);
    const double *x = batch.tensors[0].data, *weight = n->weights[WEIGHT].data;
    double loss = 0;
    for (int out = 0; out < WIDTH; out++) {
        double h = 0;
        for (int in = 0; in < WIDTH; in++)
            h += x[in] * weight[out * WIDTH + in];
        loss += pow(h * stc_tensor_get(&n->weights[TABLE], out) * x[out], 2);
    }
    stc_trainer *trainer = net_trainer(n, batch, two_by_two);
    stc_result result;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
    cr_expect_float_eq(result.loss, loss, 1e-12 * loss);
    stc_trainer_destroy(trainer);
}

// ---- Refusals ----

static void reduce_gradient(stc_graph *g, stc_backward *backward) {
    stc_group *ranks = *(stc_group *const *)backward->attributes;
    backward->input_gradients[0] = stc_all_reduce(g, ranks, backward->output_gradients[0], STC_SUM);
}

static void rank_gradient(stc_graph *g, stc_backward *backward) {
    stc_value coordinate = stc_cast(g, stc_mesh_coordinate(g, STC_AXIS_TP), STC_F64);
    backward->input_gradients[0] = stc_multiply(g, backward->output_gradients[0], coordinate);
}

static stc_status run_nothing(const stc_call *call) {
    (void)call;
    return STC_OK;
}

static const stc_op reducing_op = {.name = "reducing",
                                   .attributes_size = sizeof(stc_group *),
                                   .gradient = reduce_gradient,
                                   .kernel = run_nothing};
static const stc_op ranking_op = {
    .name = "ranking", .gradient = rank_gradient, .kernel = run_nothing};

static const char *const refusals[] = {
    "stc_mesh_group takes dp, cp or tp",
    "stc_mesh_coordinate takes dp, cp or tp",
    "there is no axis 2",
    "there is no axis -1",
    "the 2 cp ranks do not divide axis 0",
    "the 2 tp ranks do not divide axis 0",
    "a mean needs a real dtype",
    "a gradient reaches a collective of minima or maxima",
    "a transfer cannot be part of a layer",
    "an all-to-all of unequal runs cannot be part of a layer",
    "names rank 2, in a group of 2",
    "cannot update a buffer that would differ among ranks",
    "a tracked moment differs from one cp rank to another",
    "a gradient rule cannot call a collective",
    "a gradient rule cannot call stc_mesh_coordinate",
    "stc_group_rank has no answer",
};

static stc_value make_mistake(net_context *c, stc_value h) {
    stc_graph *g = c->graph;
    stc_group *ranks = stc_mesh_group(g, STC_AXIS_TP);
    stc_value row = stc_reshape(g, h, STC_TYPE(STC_F64, WIDTH));
    stc_value shifted = stc_add(g, row, stc_cast(g, stc_mesh_coordinate(g, STC_AXIS_CP), STC_F64));
    const int64_t runs[] = {5, 7};
    switch (c->argument) {
    case 0:
        return stc_scale(g, h, stc_group_size(stc_mesh_group(g, STC_AXIS_PP)));
    case 1:
        return stc_mesh_coordinate(g, STC_AXIS_NONE);
    case 2:
        return stc_all_gather(g, ranks, h, 2);
    case 3:
        return stc_local_part(g, STC_AXIS_TP, h, -1);
    case 4:
        return stc_local_part(g, STC_AXIS_CP, h, 0);
    case 5:
        return stc_reduce_scatter(g, ranks, h, STC_SUM, 0);
    case 6:
        return stc_all_reduce(g, ranks, stc_range(g, 2), STC_MEAN);
    case 7:
        return stc_all_reduce(g, ranks, h, STC_MAXIMUM);
    case 8:
        return stc_send(g, ranks, h, 1);
    case 9:
        return stc_all_to_all(g, ranks, row, runs, runs);
    case 10:
        return stc_broadcast(g, ranks, h, 2);
    case 11:
        stc_store_rows(g, net_use(c, TABLE), stc_range(g, 1),
                       stc_reshape(g, shifted, stc_value_type(g, h)));
        return h;
    case 12:
        stc_track_moments(g,
                          (stc_running_moments){.mean = net_parameter(c, MEAN_BUFFER),
                                                .variance = net_parameter(c, VARIANCE_BUFFER)},
                          shifted, row, 2);
        return h;
    case 15:
        return stc_scale(g, h, stc_group_rank(ranks));
    case 13:
        return STC_APPLY(g, &reducing_op, (const void *)&ranks, h);
    default:
        return STC_APPLY(g, &ranking_op, NULL, h);
    }
}

static void mistaken(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_value h = stc_linear(c->graph, net_input(c, "x"), net_use(c, WEIGHT), STC_ABSENT);
    add_squares(c, "result", make_mistake(c, h));
}

static stc_status try_trainer(const net *n, stc_trainer_options options) {
    stc_trainer *trainer = NULL;
    stc_status status = net_try_trainer(n, vector_batch(STC_F64, 1, 1), options, &trainer);
    stc_trainer_destroy(trainer);
    return status;
}

Test(mesh_calls, a_call_that_all_ranks_cannot_make_alike_is_refused) {
    for (int i = 0; i < STC_COUNT(refusals); i++)
        EXPECT_ERROR(try_trainer(net_with_buffers(mistaken, i), two_by_two), STC_INVALID,
                     refusals[i]);
}

static void give_own_part(net_context *c, stc_tuple *tuple) {
    stc_value h = stc_linear(c->graph, net_input(c, "x"), net_use(c, WEIGHT), STC_ABSENT);
    *tuple = (stc_tuple){1, {stc_local_part(c->graph, (stc_mesh_axis)c->argument, h, 1)}};
    add_squares(c, "own", tuple->values[0]);
}

Test(mesh_calls, so_are_exact_sharding_and_a_count_of_replicas_that_is_left_open) {
    stc_trainer_options options = two_by_two;
    options.sharding.exact = true;
    EXPECT_ERROR(try_trainer(net_with_buffers(give_own_part, STC_AXIS_CP), options), STC_INVALID,
                 "it divides its own work along cp");

    stc_model *model = NULL;
    EXPECT_OK(net_model(net_with_buffers(give_own_part, STC_AXIS_DP), &model));
    stc_compiled_model_options open = {
        .model = model, .backend = &stc_meta_backend, .partitioning = STC_UNPARTITIONED};
    stc_compiled_model_key key = {
        .mode = STC_TRAIN, .batch = vector_batch(STC_F64, 1, 1), .rows = 1};
    stc_compiled_model *compiled = NULL;
    EXPECT_ERROR(stc_model_compile(&open, &key, &compiled), STC_INVALID,
                 "it depends on the count of replicas");
    open.partitioning = (stc_partitioning){.dp = 1, .cp = 1, .tp = 3, .slices = 4};
    EXPECT_ERROR(stc_model_compile(&open, &key, &compiled), STC_INVALID,
                 "tp times cp must divide 4");
    stc_model_destroy(model);
}

Test(mesh_calls, so_is_a_prediction_that_differs_among_ranks) {
    stc_batch batch = vector_batch(STC_F64, 1, 1);
    stc_trainer *trainer =
        net_trainer(net_with_buffers(give_own_part, STC_AXIS_TP), batch, two_by_two);
    stc_tensor output = lasting_tensor(STC_TYPE(STC_F64, 1, WIDTH / 2));
    EXPECT_ERROR(stc_trainer_predict(trainer, batch, &output, 1), STC_INVALID,
                 "a result differs from one tp rank to another");
    stc_trainer_destroy(trainer);
}

Test(mesh_calls, so_is_a_placement_that_does_not_suit_its_parameter) {
    static const struct {
        stc_parameter_options options;
        const char *words;
    } cases[] = {
        {{.placement = {.mesh_axis = STC_AXIS_CP}}, "can be placed only along tp"},
        {{.buffer = true, .placement = {.mesh_axis = STC_AXIS_TP}}, "only if it is transient"},
        {{.placement = {STC_AXIS_TP, .axis = 2}}, "has no axis 2 to divide"},
        {{.placement = {STC_AXIS_TP, .axis = -1}}, "has no axis -1 to divide"},
        {{.placement = {STC_AXIS_TP, .parts = 5}}, "are not 5 parts of whole heads of 1"},
        {{.placement = {STC_AXIS_TP, .parts = -1}}, "are not -1 parts"},
        {{.placement = {STC_AXIS_TP, .parts = 3, .head_size = 3}}, "of whole heads of 3"},
        {{.placement = {STC_AXIS_TP, .axis = 1, .padded = true}}, "padded only along axis 0"},
        {{.placement = {STC_AXIS_TP, .parts = 2, .padded = true}}, "with no parts or heads"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stc_model *model = NULL;
        EXPECT_OK(stc_model_create(&model));
        stc_model_add_parameter(model, STC_TYPE(STC_F32, WIDTH, WIDTH), cases[i].options, "w");
        EXPECT_ERROR(stc_model_status(model), STC_INVALID, cases[i].words);
        stc_model_destroy(model);
    }
}
