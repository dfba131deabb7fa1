// A mixture of experts that is made of plain ops alone, with a top-k router.
#include "device/cpu/cpu.h"
#include "model/compiled_model.h"
#include "ops/indexing/gather.h"
#include "ops/loss/cross_entropy_each.h"
#include "ops/reduction/reduction.h"
#include "support/samples.h"

#include <math.h>

enum { ROWS = 4, TOKENS = 7, CHANNELS = 16, EXPERTS = 8, CHOSEN = 2, BLOCKS = 2 };
enum { PARAMETERS = 2 + 2 * BLOCKS };

typedef struct block {
    stc_parameter router, experts;
} block;

static void embed(stc_graph *g, const void *data, stc_tuple *tuple) {
    stc_value table = stc_use(g, *(const stc_parameter *)data);
    *tuple = (stc_tuple){1, {stc_embedding(g, table, stc_batch_input(g, "tokens"))}};
}

// Each token may use only some experts.
static stc_value route(stc_graph *g, const block *b, stc_value x) {
    stc_value scores = stc_linear(g, x, stc_use(g, b->router), STC_ABSENT); // (B, T, EXPERTS)
    stc_value mask = stc_where(g, stc_batch_input(g, "allowed"), stc_scalar_like(g, scores, 0),
                               stc_scalar_like(g, scores, -INFINITY));
    stc_value p = stc_softmax(g, stc_add(g, scores, mask), -1);
    stc_value chosen = STC_ABSENT;
    stc_top_k(g, p, CHOSEN, -1, &chosen);
    stc_value weights = stc_gather(g, p, -1, chosen);
    weights = stc_divide(g, weights, stc_sum_over(g, weights, -1, true));
    stc_value gates = stc_scatter_add(g, stc_fill(g, stc_value_type(g, p), 0), -1, chosen, weights);

    stc_value load =
        stc_multiply(g, stc_mean_over(g, p, 1, false), stc_mean_over(g, gates, 1, false));
    stc_add_loss(g, "balance", stc_sum(g, load), STC_PER_ROW, NULL);
    return stc_add(g, gates, stc_scale(g, p, 0.125));
}

static void mix(stc_graph *g, const void *data, stc_tuple *tuple) {
    const block *b = data;
    stc_value x = tuple->values[0];
    stc_dtype dtype = stc_value_type(g, x).dtype;
    stc_value gates = stc_reshape(g, route(g, b, x), STC_TYPE(dtype, -1, TOKENS, EXPERTS, 1));
    stc_value each = stc_gelu(g, stc_linear(g, x, stc_use(g, b->experts), STC_ABSENT));
    each = stc_reshape(g, each, STC_TYPE(dtype, -1, TOKENS, EXPERTS, CHANNELS));
    tuple->values[0] = stc_add(g, x, stc_sum_over(g, stc_multiply(g, each, gates), -2, false));
}

static void classify(stc_graph *g, const void *data, stc_tuple *tuple) {
    stc_value weight = stc_use(g, *(const stc_parameter *)data);
    stc_value logits = stc_linear(g, tuple->values[0], weight, STC_ABSENT);
    stc_value targets = stc_batch_input(g, "targets");
    stc_add_loss(g, "classes", stc_sum(g, stc_cross_entropy_each(g, logits, targets, 0.1)),
                 STC_PER_TARGET, "targets");
    stc_value right = stc_equal(g, stc_argmax(g, logits, -1, false), targets);
    stc_add_metric(g, "accuracy", stc_sum(g, stc_cast(g, right, STC_F32)), STC_PER_TARGET,
                   "targets");
    tuple->count = 0;
}

static stc_model *create_model(void) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_type table = STC_TYPE(STC_F32, VOCABULARY, CHANNELS);
    stc_parameter_options whole = {.deviation = 0.25}, by_column = whole,
                          by_token = {.deviation = 1};
    by_column.placement = (stc_parameter_placement){.mesh_axis = STC_AXIS_TP};
    by_token.placement = (stc_parameter_placement){.mesh_axis = STC_AXIS_TP, .padded = true};
    stc_parameter embedding = stc_model_add_parameter(model, table, by_token, "embedding");
    stc_model_add_layer(model, embed, &embedding, sizeof embedding, "embedding");
    for (int i = 0; i < BLOCKS; i++) {
        block b = {.router = stc_model_add_parameter(model, STC_TYPE(STC_F32, EXPERTS, CHANNELS),
                                                     whole, "router%d", i)};
        b.experts =
            stc_model_add_parameter(model, STC_TYPE(STC_F32, (int64_t)EXPERTS * CHANNELS, CHANNELS),
                                    by_column, "experts%d", i);
        stc_model_add_layer(model, mix, &b, sizeof b, "block%d", i);
    }
    stc_parameter head = stc_model_add_parameter(model, table, whole, "head");
    stc_model_add_layer(model, classify, &head, sizeof head, "head");
    return model;
}

// A token's target is a function of the token, so there is something to learn.
static stc_batch create_batch(void) {
    stc_type type = STC_TYPE(STC_I32, ROWS, TOKENS),
             masks = STC_TYPE(STC_U8, ROWS, TOKENS, EXPERTS);
    int32_t *tokens = random_indices(type, VOCABULARY, 1).data,
            *targets = lasting_tensor(type).data;
    uint8_t *allowed = lasting_tensor(masks).data;
    for (int i = 0; i < ROWS * TOKENS; i++)
        targets[i] = i % 9 == 4 ? STC_IGNORE : tokens[i] * 7 % VOCABULARY;
    for (int i = 0; i < ROWS * TOKENS * EXPERTS; i++)
        allowed[i] = i % 5 != 0;
    stc_batch_tensor *tensors = lasting(3 * sizeof *tensors);
    tensors[0] = (stc_batch_tensor){"tokens", type, tokens, 0};
    tensors[1] = (stc_batch_tensor){"targets", type, targets, 0};
    tensors[2] = (stc_batch_tensor){"allowed", masks, allowed, 0};
    return (stc_batch){tensors, 3};
}

typedef struct ending {
    double first_loss, loss, accuracy;
    stc_tensor first_router, weights[PARAMETERS];
    stc_layout layout; // without what it points to
} ending;

static ending train(stc_trainer_options options, int steps) {
    stc_model *model = create_model();
    stc_batch batch = create_batch();
    options.ranks = options.ranks ? options.ranks : 1;
    options.replicas = options.replicas ? options.replicas : 1;
    options.threads = options.threads ? options.threads : 1;
    options.micro_batch_rows = 1;
    options.optimizer = stc_adamw(0.02);
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_create(model, batch, &options, &trainer));
    ending end = {.first_router = trainer_weights(trainer, 1),
                  .layout = stc_trainer_layout(trainer)};
    for (int step = 0; step < steps; step++) {
        stc_result result;
        EXPECT_OK(stc_trainer_step(trainer, batch, &result));
        end.first_loss = step ? end.first_loss : result.loss;
        end.loss = result.loss;
        end.accuracy = result.metrics[0].sum / (double)result.metrics[0].count;
    }
    for (int i = 0; i < PARAMETERS; i++)
        end.weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return end;
}

static stc_layout expect_bits_of(const ending *expected, stc_trainer_options options,
                                 const char *what) {
    ending actual = train(options, 3);
    cr_assert_eq(actual.loss, expected->loss, "%s", what);
    cr_assert_eq(actual.accuracy, expected->accuracy, "%s", what);
    for (int i = 0; i < PARAMETERS; i++)
        expect_close(&actual.weights[i], &expected->weights[i], 0, what);
    return actual.layout;
}

static const stc_dtype precisions[] = {STC_F32, STC_BF16};

Test(router, it_learns) {
    ending end = train((stc_trainer_options){0}, 25);
    cr_assert_lt(end.loss, end.first_loss / 3);
    cr_assert_eq(end.accuracy, 1);
    cr_assert_neq(stc_tensor_get(&end.weights[1], 0), stc_tensor_get(&end.first_router, 0));
}

Test(router, stages_threads_and_recomputation_change_no_bit) {
    for (int i = 0; i < STC_COUNT(precisions); i++) {
        stc_trainer_options options = {.precision.parameters = precisions[i]};
        ending expected = train(options, 3);
        options.ranks = options.threads = 2;
        expect_bits_of(&expected, options, "two stages");
        options.threads = 1;
        options.scheduler = stc_scheduler_find("gpipe");
        options.recompute = STC_RECOMPUTE_ALWAYS;
        cr_assert_eq(expect_bits_of(&expected, options, "recomputation").recompute,
                     options.recompute);
        options.recompute = STC_RECOMPUTE_SELECTIVE;
        cr_assert(expect_bits_of(&expected, options, "selective recomputation").selective);
    }
}

Test(router, nor_does_any_mesh_under_exact_sharding) {
    static const int degrees[][3] = {{2, 1, 1}, {1, 2, 1}, {1, 1, 2}, {2, 2, 2}};
    for (int i = 0; i < STC_COUNT(precisions); i++) {
        stc_trainer_options options = {.precision.parameters = precisions[i],
                                       .sharding.exact = true};
        ending expected = train(options, 3);
        for (int mesh = 0; mesh < STC_COUNT(degrees); mesh++) {
            options.replicas = degrees[mesh][0];
            options.tensor_parallel = degrees[mesh][1];
            options.context_parallel = degrees[mesh][2];
            options.sharding.strategy = STC_SHARD_FULL;
            options.recompute = mesh % 2 ? STC_RECOMPUTE_SELECTIVE : STC_RECOMPUTE_NEVER;
            char what[32];
            snprintf(what, sizeof what, "mesh %d", mesh);
            expect_bits_of(&expected, options, what);
        }
    }
}

// The elements that a rank gives to a layer's first node of an op.
static int64_t local_elements(const stc_graph *graph, const stc_op *op) {
    for (int i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i].op == op)
            return stc_type_elements(stc_value_type(graph, graph->nodes.items[i].inputs[0]));
    return -1;
}

Test(router, each_rank_takes_only_its_own_tokens_unless_an_op_runs_over_them) {
    for (int i = 0; i < 4; i++) {
        int64_t rows = i % 2 ? ROWS : 1, slices = i / 2 ? 4 : 1, own = (rows * TOKENS + 3) / 4;
        stc_model *model = create_model();
        stc_compiled_model *compiled = NULL;
        EXPECT_OK(stc_model_compile(
            &(stc_compiled_model_options){
                .model = model,
                .backend = &stc_cpu_backend,
                .partitioning = {.cp = 2, .tp = 2, .slices = (int)slices}},
            &(stc_compiled_model_key){.mode = STC_TRAIN, .batch = create_batch(), .rows = rows},
            &compiled));
        const stc_graph *first = compiled->graphs[1], *head = compiled->graphs[BLOCKS + 1];
        cr_expect_eq(local_elements(first, &stc_op_softmax), own * EXPERTS);
        cr_expect_eq(local_elements(first, &stc_op_top_k), own * EXPERTS);
        cr_expect_eq(local_elements(first, &stc_op_gather), own * EXPERTS);
        cr_expect_eq(local_elements(first, &stc_op_scatter_add), own * EXPERTS);
        cr_expect_eq(local_elements(first, &stc_op_sum_over), own * CHOSEN);
        cr_expect_eq(local_elements(first, &stc_op_mean_over), rows * TOKENS * EXPERTS);
        cr_expect_eq(local_elements(head, &stc_op_cross_entropy_each), own * VOCABULARY);
        cr_expect_eq(local_elements(head, &stc_op_argmax), own * VOCABULARY);
        stc_compiled_model_destroy(compiled);
        stc_model_destroy(model);
    }
}

Test(router, a_target_that_is_no_class_is_refused_before_the_step) {
    stc_model *model = create_model();
    stc_batch batch = create_batch();
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {
        .ranks = 1, .replicas = 1, .threads = 1, .optimizer = stc_sgd(1)};
    EXPECT_OK(stc_trainer_create(model, batch, &options, &trainer));
    ((int32_t *)batch.tensors[1].data)[TOKENS + 2] = VOCABULARY;
    stc_result result;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, &result), STC_INVALID,
                 "'targets'[1][2] is 19, outside 0 to 18, which is what cross_entropy_each takes");
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
}
