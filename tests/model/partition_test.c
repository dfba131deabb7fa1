// Models that are drawn from a seed, with placements that suit their ops or do not, learn on any
// mesh what they learn on one rank.
#include <stagecoach/stagecoach.h>

#include "base/heap.h"
#include "device/meta.h"
#include "model/compiled_model.h"
#include "ops/elementwise/elementwise.h"
#include "support/expect.h"
#include "support/grid.h"
#include "support/net.h"
#include "support/samples.h"

#include <math.h>

enum { ROWS = 5, TOKENS = 7, CHANNELS = 16, HEADS = 4, CLASSES = 11, BLOCKS = 5, MODELS = 70 };
enum { HEAD = CHANNELS / HEADS, WIDE = 3 * CHANNELS, MOST_PARAMETERS = 64 };

typedef struct block {
    stc_parameter wide, wide_bias, narrow, vector, gain, table, head_gain, distances, mean,
        variance;
    int kind;
    bool in_out, checkpoints, passes_bias;
} block;

static stc_value project(stc_graph *g, const block *b, stc_value x, stc_parameter weight,
                         stc_parameter bias) {
    return (b->in_out ? stc_matmul : stc_linear)(g, x, stc_use(g, weight), stc_use(g, bias));
}

// Each takes x (B, T, CHANNELS), and h (B, T, 3 * CHANNELS), which comes from x by the wide weight.
typedef stc_value mixer(stc_graph *g, const block *b, stc_value x, stc_value h);

static stc_value part(stc_graph *g, stc_value h, int64_t index) {
    return stc_slice(g, h, 2, index * CHANNELS, CHANNELS);
}

static stc_value gate(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    return stc_subtract(g, stc_dropout(g, stc_swiglu(g, part(g, h, 0), part(g, h, 2)), 0.2), x);
}

static stc_value attend_packed(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b, (void)x;
    return stc_self_attention(g, stc_dropout(g, h, 0.1),
                              (stc_attention_options){HEADS, .dropout = 0.2, .window = 3});
}

static stc_value attend_to_fewer(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    stc_value query =
        stc_rope(g, part(g, h, 1), stc_range(g, TOKENS), (stc_rope_options){.head_size = HEAD});
    stc_value sources = stc_slice(g, x, 1, 2, 3);
    return stc_attention(g, query, sources, sources, (stc_attention_options){.heads = HEADS});
}

static stc_value attend_with_bias(stc_graph *g, const block *b, stc_value x, stc_value h) {
    return stc_biased_attention(g, part(g, h, 0), part(g, h, 1), x,
                                (stc_attention_bias){.by_distance = stc_use(g, b->distances)},
                                (stc_attention_rows){0}, (stc_attention_options){.heads = HEADS});
}

static stc_value normalize_heads(stc_graph *g, const block *b, stc_value x, stc_value h) {
    stc_type type = stc_value_type(g, x);
    stc_value heads =
        stc_reshape(g, part(g, h, 2), STC_TYPE(type.dtype, type.shape[0], TOKENS, HEADS, HEAD));
    stc_value gain = stc_use(g, b->head_gain);
    return stc_reshape(g, stc_dropout(g, stc_layer_norm(g, heads, gain, gain, 0.1), 0.1), type);
}

static stc_value normalize_all(stc_graph *g, const block *b, stc_value x, stc_value h) {
    stc_value y = stc_rms_norm(g, part(g, h, 0), stc_use(g, b->gain), 0.1);
    return stc_add(g, y, stc_rms_norm(g, x, stc_use(g, b->gain), 0));
}

static stc_value broadcast(stc_graph *g, const block *b, stc_value x, stc_value h) {
    stc_value y = stc_multiply(g, part(g, h, 1), stc_use(g, b->gain));
    y = stc_add(g, stc_add(g, y, stc_use(g, b->table)), stc_tanh(g, stc_use(g, b->vector)));
    stc_value factor = stc_scale(g, stc_sum(g, stc_sigmoid(g, x)), 0.01);
    return stc_multiply(g, y, stc_cast(g, factor, stc_value_type(g, y).dtype));
}

static stc_value cut_and_join(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    stc_value phony = STC_ABSENT;
    h = stc_fork(g, h, &phony);
    stc_value y =
        stc_concatenate(g, stc_slice(g, h, 2, 3, 5), stc_slice(g, x, 2, 0, CHANNELS - 5), 2);
    return stc_add(g, stc_join(g, y, phony), stc_detach(g, part(g, h, 0)));
}

static stc_value normalize_batch(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)x;
    return stc_batch_norm(g, part(g, h, 0), stc_use(g, b->gain), STC_ABSENT,
                          (stc_running_moments){.mean = b->mean, .variance = b->variance}, 0.1);
}

static stc_value penalize(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    stc_add_loss(g, "squares", stc_scale(g, stc_sum(g, stc_multiply(g, h, h)), 0.01), STC_PER_ROW,
                 NULL);
    return stc_add(g, x, stc_fetch(g, "first"));
}

// Operands of every kind: for each token, each channel, each position, and one for all.
static stc_value broadcast_any_way(stc_graph *g, const block *b, stc_value x, stc_value h) {
    stc_dtype dtype = stc_value_type(g, x).dtype;
    stc_value gain = stc_reshape(g, stc_use(g, b->gain), STC_TYPE(dtype, 1, 1, -1));
    stc_value by_position = stc_slice(g, stc_use(g, b->table), -1, 0, 1);
    stc_value y = stc_multiply(g, stc_slice(g, x, -1, 3, 1), part(g, h, 0));
    y = stc_maximum(g, stc_subtract(g, gain, y), by_position);
    y = stc_add(g, stc_slice(g, stc_use(g, b->vector), 0, 1, 1), stc_log_sigmoid(g, y));
    stc_value chosen = stc_less(g, part(g, h, 1), stc_slice(g, x, -1, 0, 1));
    return stc_multiply(g, stc_clamp(g, y, -2, 2), stc_cast(g, chosen, dtype));
}

// A filled tensor is padded with 0, and so is `size`. That would make these infinite or NaN.
static stc_value unbounded(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    stc_value one = stc_scalar_like(g, x, 1), half = stc_fill(g, stc_value_type(g, x), 0.5);
    stc_value size = stc_multiply(g, stc_add(g, stc_abs(g, x), one), half);
    stc_value y = stc_multiply(g, stc_tanh(g, stc_log(g, size)), stc_sqrt(g, size));
    y = stc_add(g, y, stc_divide(g, part(g, h, 0), stc_add(g, stc_power(g, size, -0.7), one)));
    stc_value own = stc_slice(g, x, -1, 0, 1);
    return stc_where(g, stc_greater(g, own, stc_negate(g, one)), y, stc_exp(g, own));
}

// Within a head, over the heads, over all channels, and over the tokens.
static stc_value reduce(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    stc_type type = stc_value_type(g, x);
    stc_value heads = stc_reshape(g, part(g, h, 1), STC_TYPE(type.dtype, -1, TOKENS, HEADS, HEAD));
    stc_value y = stc_add(g, stc_softmax(g, heads, -1), stc_log_softmax(g, heads, 2));
    y = stc_reshape(g, stc_add(g, y, stc_max_over(g, heads, 3, true)), type);
    stc_value few = stc_concatenate(g, stc_mean_over(g, heads, -1, false),
                                    stc_top_k(g, h, CHANNELS - HEADS, -1, NULL), -1);
    return stc_add(g, stc_add(g, y, few), stc_mean_over(g, stc_softmax(g, x, 0), 1, true));
}

// Within a head, with indices that are divided by heads, and over all channels.
static stc_value choose(stc_graph *g, const block *b, stc_value x, stc_value h) {
    stc_type type = stc_value_type(g, x), by_head = STC_TYPE(type.dtype, -1, TOKENS, HEADS, HEAD);
    stc_value heads = stc_reshape(g, part(g, h, 0), by_head), chosen = STC_ABSENT;
    stc_top_k(g, heads, 2, -1, &chosen);
    stc_value taken = stc_gather(g, stc_reshape(g, x, by_head), -1, chosen);
    stc_value y = stc_reshape(g, stc_scatter_add(g, heads, -1, chosen, taken), type);
    stc_value best = stc_argmax(g, x, -1, true);
    stc_value table = stc_broadcast_to(g, stc_use(g, b->table), type);
    return stc_scatter_add(g, y, 2, best, stc_gather(g, table, 2, best));
}

// A filled tensor is padded with 0. There, these would mask every channel, and give an index of -1.
static stc_value spoil_padding(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    stc_type type = stc_value_type(g, x), column = STC_TYPE(STC_I32, type.shape[0], TOKENS, 1);
    stc_value zero = stc_scale(g, part(g, h, 0), 0);
    stc_value masked = stc_cast(g, stc_equal(g, zero, stc_fill(g, type, 1)), type.dtype);
    stc_value y = stc_add(g, part(g, h, 1), stc_scale(g, stc_scale(g, masked, 1e30), -1e30));
    stc_value next = stc_add(g, stc_argmax(g, x, -1, true), stc_fill(g, column, 1));
    stc_value best = stc_subtract(g, next, stc_scalar_like(g, next, 1));
    return stc_add(g, stc_softmax(g, y, -1), stc_gather(g, x, -1, best));
}

static stc_value distill(stc_graph *g, const block *b, stc_value x, stc_value h) {
    (void)b;
    stc_value logits = part(g, h, 0);
    stc_value soft = stc_cross_entropy_each(g, logits, stc_softmax(g, x, -1), 0.1);
    stc_value hard = stc_cross_entropy_each(g, logits, stc_argmax(g, x, -1, false), 0);
    stc_value losses = stc_sum_over(g, stc_add(g, soft, hard), 1, false);
    stc_add_loss(g, "distilled", stc_scale(g, stc_sum(g, losses), 0.1), STC_PER_ROW, NULL);
    return x;
}

static mixer *const mixers[] = {broadcast_any_way,
                                unbounded,
                                gate,
                                attend_packed,
                                attend_to_fewer,
                                attend_with_bias,
                                normalize_heads,
                                normalize_all,
                                broadcast,
                                cut_and_join,
                                normalize_batch,
                                penalize,
                                reduce,
                                choose,
                                spoil_padding,
                                distill};

static void block_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const block *b = data;
    stc_value x = tuple->values[0];
    if (b->checkpoints)
        stc_checkpoint_begin(g);
    stc_value h = mixers[b->kind](g, b, x, project(g, b, x, b->wide, b->wide_bias));
    if (b->checkpoints)
        stc_checkpoint_end(g);
    tuple->values[0] = stc_tanh(g, stc_add(g, x, project(g, b, h, b->narrow, b->vector)));
    if (tuple->count > 1)
        stc_add_loss(g, "passed", stc_sum(g, stc_sigmoid(g, tuple->values[1])), STC_PER_ROW, NULL);
    tuple->count = 1;
    if (b->passes_bias)
        tuple->values[tuple->count++] = stc_use(g, b->wide_bias);
}

static void embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    stc_value table = stc_use(g, *(const stc_parameter *)data);
    *tuple = (stc_tuple){1, {stc_padded_embedding(g, table, stc_batch_input(g, "ids"), 2)}};
    stc_stash(g, "first", tuple->values[0]);
}

typedef struct head {
    stc_parameter weight, bias;
    bool fused;
} head;

static void head_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head *h = data;
    stc_value x = tuple->values[0], targets = stc_batch_input(g, "targets");
    stc_value weight = stc_use(g, h->weight), bias = stc_use(g, h->bias);
    stc_value loss = h->fused ? stc_sum(g, stc_linear_cross_entropy(g, x, weight, bias, targets, 0))
                              : stc_cross_entropy(g, stc_linear(g, x, weight, bias), targets);
    stc_add_loss(g, "classes", loss, STC_PER_TARGET, "targets");
    tuple->count = 0;
}

// ---- Drawing a model ----

typedef struct drawing {
    stc_model *model;
    stc_dtype dtype;
    uint64_t seed;
    uint32_t turn;
} drawing;

static int draw(drawing *d, int count) {
    return (int)(stc_random_bits(d->seed, d->turn++) % (uint32_t)count);
}

static stc_parameter add(drawing *d, stc_type type, stc_parameter_placement placement) {
    int oddity = draw(d, 12);
    stc_parameter_options options = {.deviation = type.axes == 2 ? 0.25 : 0.5,
                                     .frozen = oddity == 0,
                                     .ignored = oddity == 1,
                                     .placement = placement};
    type.dtype = d->dtype;
    return stc_model_add_parameter(d->model, type, options, "p%u", d->turn);
}

// Mostly along the axis that suits it, but also along the other, or not at all.
static stc_parameter add_placed(drawing *d, stc_type type, int axis, int parts) {
    int choice = draw(d, 6);
    stc_parameter_placement placement = {STC_AXIS_TP, axis, parts, HEAD, false};
    if (choice == 0)
        placement = (stc_parameter_placement){0};
    if (choice == 1)
        placement =
            (stc_parameter_placement){.mesh_axis = STC_AXIS_TP, .axis = type.axes - 1 - axis};
    return add(d, type, placement);
}

static stc_parameter add_buffer(drawing *d, double mean) {
    stc_parameter_options options = {.mean = mean, .buffer = true};
    return stc_model_add_parameter(d->model, STC_TYPE(d->dtype, CHANNELS), options, "b%u",
                                   d->turn++);
}

static void add_block(drawing *d, int index) {
    const stc_parameter_placement whole = {0}, by_channel = {STC_AXIS_TP, .axis = 1};
    block b = {.kind = draw(d, STC_COUNT(mixers))};
    b.in_out = draw(d, 2);
    b.checkpoints = draw(d, 3) == 0;
    b.passes_bias = index == 1;
    stc_type wide =
        b.in_out ? STC_TYPE(STC_F32, CHANNELS, WIDE) : STC_TYPE(STC_F32, WIDE, CHANNELS);
    b.wide = add_placed(d, wide, b.in_out, 3);
    b.wide_bias = add_placed(d, STC_TYPE(STC_F32, WIDE), 0, 3);
    b.narrow = add_placed(d, STC_TYPE(STC_F32, CHANNELS, CHANNELS), !b.in_out, 1);
    b.vector = add_placed(d, STC_TYPE(STC_F32, CHANNELS), 0, 1);
    b.gain = add_placed(d, STC_TYPE(STC_F32, CHANNELS), 0, 1);
    b.table = add(d, STC_TYPE(STC_F32, TOKENS, CHANNELS), index % 2 ? by_channel : whole);
    b.head_gain = add(d, STC_TYPE(STC_F32, HEAD), whole);
    b.distances = add(d, STC_TYPE(STC_F32, 5, HEADS), whole);
    b.mean = add_buffer(d, 0);
    b.variance = add_buffer(d, 1);
    stc_model_add_layer(d->model, block_forward, &b, sizeof b, "block%d", index);
}

static stc_parameter add_by_class(drawing *d, stc_type type) {
    stc_parameter_placement placement = {.mesh_axis = STC_AXIS_TP, .padded = true};
    return add(d, type, draw(d, 4) ? placement : (stc_parameter_placement){0});
}

static stc_model *draw_model(int number, stc_dtype dtype) {
    drawing d = {.dtype = dtype, .seed = stc_random_derive(17, (uint64_t)number)};
    EXPECT_OK(stc_model_create(&d.model));
    stc_parameter table = add_by_class(&d, STC_TYPE(STC_F32, CLASSES, CHANNELS));
    stc_model_add_layer(d.model, embedding_forward, &table, sizeof table, "embedding");
    for (int i = 0; i < BLOCKS; i++)
        add_block(&d, i);
    head h = {.fused = draw(&d, 2)};
    h.weight = draw(&d, 2) ? table : add_by_class(&d, STC_TYPE(STC_F32, CLASSES, CHANNELS));
    h.bias = add_by_class(&d, STC_TYPE(STC_F32, CLASSES));
    stc_model_add_layer(d.model, head_forward, &h, sizeof h, "head");
    return d.model;
}

// ---- Training it ----

typedef struct ending {
    stc_result result;
    stc_tensor weights[MOST_PARAMETERS];
} ending;

static void ignore_warning(void *context, const char *warning) {
    (void)context, (void)warning;
}

// Micro-batches of 28 tokens, which the degrees divide, and of 7, which they do not.
static ending train(stc_model *model, stc_trainer_options options) {
    stc_type type = STC_TYPE(STC_I32, ROWS, TOKENS);
    int32_t *targets = random_indices(type, CLASSES, 2).data;
    targets[3] = STC_IGNORE;
    stc_batch_tensor tensors[] = {{"ids", type, random_indices(type, CLASSES, 1).data, 0},
                                  {"targets", type, targets, 0}};
    stc_batch batch = {tensors, STC_COUNT(tensors)};
    options.micro_batch_rows = 4;
    options.ranks = options.ranks ? options.ranks : 1;
    options.replicas = options.threads = 1;
    options.optimizer = stc_sgd(0.5);
    options.optimizer.clip = 0.5;
    options.warn = ignore_warning;
    stc_trainer *trainer = NULL;
    ending end = {0};
    EXPECT_OK(stc_trainer_create(model, batch, &options, &trainer));
    for (int step = 0; step < 2; step++)
        EXPECT_OK(stc_trainer_step(trainer, batch, &end.result));
    for (int i = 0; i < stc_model_parameter_count(model); i++)
        end.weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_as_on_one_rank(int number, stc_dtype dtype, stc_trainer_options options,
                                  double tolerance) {
    static const int degrees[][2] = {{2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
    stc_model *model = draw_model(number, dtype);
    ending expected = train(model, options);
    options.tensor_parallel = degrees[number % STC_COUNT(degrees)][0];
    options.context_parallel = degrees[number % STC_COUNT(degrees)][1];
    options.ranks = 1 + number % 2;
    options.scheduler = scheduler_number(number / 2 % SCHEDULERS);
    options.recompute = STC_RECOMPUTE_NEVER + number / 3 % 4;
    options.sharding.strategy = STC_SHARD_NONE + number % 3;
    ending actual = train(model, options);

    cr_assert(fabs(actual.result.loss - expected.result.loss) <= tolerance * expected.result.loss,
              "model %d has the loss %.17g, not %.17g", number, actual.result.loss,
              expected.result.loss);
    for (int i = 0; i < stc_model_parameter_count(model); i++) {
        char what[64];
        snprintf(what, sizeof what, "parameter %d of model %d", i, number);
        expect_close(&actual.weights[i], &expected.weights[i], tolerance, what);
    }
    stc_model_destroy(model);
}

Test(partition, any_model_learns_what_it_does_on_one_rank) {
    for (int number = 0; number < MODELS; number = grid_next(number))
        expect_as_on_one_rank(number, STC_F64, (stc_trainer_options){0}, 1e-12);
}

Test(partition, under_exact_sharding_to_the_bit) {
    static const stc_dtype precisions[] = {STC_F32, STC_BF16};
    for (int number = 0; number < MODELS; number = grid_next(number)) {
        stc_trainer_options options = {.sharding.exact = true};
        options.precision.parameters = precisions[number / 7 % 2];
        expect_as_on_one_rank(number, STC_F32, options, 0);
    }
}

Test(partition, exact_sharding_changes_only_the_rounding) {
    for (int number = 0; number < MODELS / 3; number = grid_next(number)) {
        stc_model *model = draw_model(number, STC_F64);
        ending usual = train(model, (stc_trainer_options){0});
        ending exact = train(model, (stc_trainer_options){.sharding.exact = true});
        for (int i = 0; i < stc_model_parameter_count(model); i++)
            expect_close(&exact.weights[i], &usual.weights[i], 1e-12, "weights");
        stc_model_destroy(model);
    }
}

// ---- What a rank computes ----

static void elementwise_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_value x = stc_add(g, tuple->values[0], stc_fetch(g, "first")),
              own = stc_slice(g, x, -1, 0, 1);
    stc_value y = stc_maximum(g, stc_scalar_like(g, x, 0), stc_multiply(g, own, x));
    y = stc_where(g, stc_less(g, x, own), stc_exp(g, y), x);
    stc_add_loss(g, "sum", stc_sum(g, y), STC_PER_ROW, NULL);
    tuple->count = 0;
}

// Counts the forward's elementwise ops that a rank runs on all tokens, of the five that there are.
static int count_whole_ops(int64_t rows) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_parameter_options options = {.placement = {.mesh_axis = STC_AXIS_TP, .padded = true}};
    stc_parameter table =
        stc_model_add_parameter(model, STC_TYPE(STC_F32, CLASSES, CHANNELS), options, "table");
    stc_model_add_layer(model, embedding_forward, &table, sizeof table, "embedding");
    stc_model_add_layer(model, elementwise_forward, NULL, 0, "elementwise");
    stc_batch_tensor ids = {.name = "ids", .type = STC_TYPE(STC_I32, ROWS, TOKENS)};
    stc_compiled_model *compiled = NULL;
    EXPECT_OK(stc_model_compile(
        &(stc_compiled_model_options){.model = model,
                                      .backend = &stc_meta_backend,
                                      .partitioning = {.cp = 2, .tp = 2, .slices = 1}},
        &(stc_compiled_model_key){.mode = STC_TRAIN, .batch = {&ids, 1}, .rows = rows}, &compiled));
    const stc_graph *g = compiled->graphs[1];
    int all = 0, whole = 0;
    for (const stc_node *node = g->nodes.items; node < g->nodes.items + g->nodes.count; node++) {
        if (node->backward || (node->op != &stc_op_elementwise && node->op != &stc_op_comparison))
            continue;
        all++;
        whole += stc_type_rows(stc_value_type(g, node->outputs[0])) == rows * TOKENS;
    }
    cr_assert_eq(all, 5);
    stc_compiled_model_destroy(compiled);
    stc_model_destroy(model);
    return whole;
}

Test(partition, elementwise_ops_take_a_ranks_own_tokens_unless_they_could_spoil_its_padding) {
    cr_assert_eq(count_whole_ops(4), 0);
    cr_assert_eq(count_whole_ops(1), 2);
}

// ---- Rows that are added for tensor cores ----

static void padded_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)tuple;
    const head *h = data;
    stc_value y = stc_linear(g, stc_batch_input(g, "x"), stc_use_padded(g, h->weight),
                             stc_use_padded(g, h->bias));
    stc_add_loss(g, "sum", stc_sum(g, y), STC_PER_ROW, NULL);
}

// No rank has those rows, unless the placement is padded too. Collectives check their sizes.
Test(partition, a_weight_that_is_padded_for_a_gpu_may_have_any_placement) {
    static const struct {
        int64_t rows;
        int axis;
    } weights[] = {{12, 0}, {12, 1}, {64, 0}};
    for (int i = 0; i < STC_COUNT(weights); i++) {
        stc_model *model = NULL;
        EXPECT_OK(stc_model_create(&model));
        stc_parameter_options options = {.placement = {.mesh_axis = STC_AXIS_TP}};
        head h = {.bias = stc_model_add_parameter(model, STC_TYPE(STC_F32, 12), options, "bias")};
        options.placement.axis = weights[i].axis;
        h.weight = stc_model_add_parameter(model, STC_TYPE(STC_F32, weights[i].rows, CHANNELS),
                                           options, "weight");
        stc_model_add_layer(model, padded_forward, &h, sizeof h, "head");
        stc_batch_tensor x = {.name = "x", .type = STC_TYPE(STC_F32, ROWS, CHANNELS)};
        stc_compiled_model *compiled = NULL;
        EXPECT_OK(stc_model_compile(
            &(stc_compiled_model_options){.model = model,
                                          .backend = &stc_meta_backend,
                                          .precision.parameters = STC_BF16,
                                          .partitioning = {.cp = 1, .tp = 2, .slices = 1}},
            &(stc_compiled_model_key){.mode = STC_TRAIN, .batch = {&x, 1}, .rows = ROWS},
            &compiled));
        stc_compiled_model_destroy(compiled);
        stc_model_destroy(model);
    }
}
