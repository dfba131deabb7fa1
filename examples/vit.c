// A Vision Transformer that learns which of four shapes is in a noisy picture, wherever it lies.
// It prints the same numbers for any count of ranks.
//
//     vit [PIPELINE_RANKS]
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 12, PATCH = 4, GRID = SIDE / PATCH, TOKENS = 1 + GRID * GRID, CLASSES = 4 };
enum { WIDTH = 32, HEADS = 4, HIDDEN = 64, BLOCKS = 2 };
enum { ROWS = 64, STEPS = 500 };

// ---- The model. B is rows, T tokens and C channels, which H heads share, D to each. ----

typedef struct affine {
    stc_parameter weight, bias;
} affine;

typedef struct embedding {
    affine project;
    stc_parameter class_token, positions;
} embedding;

typedef struct block {
    affine attention_norm, query, key, value, mix;
    affine mlp_norm, up, down;
} block;

typedef struct head {
    affine norm, classify;
} head;

static stc_value linear(stc_graph *g, affine a, stc_value x) {
    return stc_linear(g, x, stc_use(g, a.weight), stc_use(g, a.bias));
}

static stc_value norm(stc_graph *g, affine a, stc_value x) {
    return stc_layer_norm(g, x, stc_use(g, a.weight), stc_use(g, a.bias), 1e-5);
}

// A type in the dtype of x, which follows the trainer's precision.
#define LIKE(x, ...) STC_TYPE(stc_value_type(g, x).dtype, __VA_ARGS__)

// z = [class token; patches E] + positions
static void embed(stc_graph *g, const void *data, stc_tuple *tuple) {
    const embedding *e = data;
    stc_value x = stc_batch_input(g, "pictures"); // (B, SIDE, SIDE)
    int64_t rows = stc_value_type(g, x).shape[0];
    x = stc_reshape(g, x, LIKE(x, rows, GRID, PATCH, GRID, PATCH));
    x = stc_permute(g, x, (int[]){0, 1, 3, 2, 4});
    x = linear(g, e->project, stc_reshape(g, x, LIKE(x, rows, TOKENS - 1, -1)));
    stc_value first = stc_broadcast_to(g, stc_use(g, e->class_token), LIKE(x, rows, 1, WIDTH));
    *tuple =
        (stc_tuple){1, {stc_add(g, stc_concatenate(g, first, x, 1), stc_use(g, e->positions))}};
}

// (B, T, C) → (B, H, T, D)
static stc_value split_heads(stc_graph *g, stc_value x) {
    return stc_transpose(g, stc_reshape(g, x, LIKE(x, -1, TOKENS, HEADS, WIDTH / HEADS)), 1, 2);
}

// softmax(q kᵀ / √D) v. stc_attention does this in one op, and never holds the scores.
static stc_value attend(stc_graph *g, const block *b, stc_value x) {
    stc_value q = split_heads(g, linear(g, b->query, x));
    stc_value k = split_heads(g, linear(g, b->key, x));
    stc_value v = split_heads(g, linear(g, b->value, x));
    stc_value scores = stc_batched_matmul(g, q, stc_transpose(g, k, -2, -1)); // (B, H, T, T)
    stc_value weights = stc_softmax(g, stc_scale(g, scores, sqrt((double)HEADS / WIDTH)), -1);
    stc_value heads = stc_transpose(g, stc_batched_matmul(g, weights, v), 1, 2);
    return linear(g, b->mix, stc_reshape(g, heads, stc_value_type(g, x)));
}

// z += attention(norm(z)), and z += mlp(norm(z))
static void transform(stc_graph *g, const void *data, stc_tuple *tuple) {
    const block *b = data;
    stc_value z = tuple->values[0];
    z = stc_add(g, z, attend(g, b, norm(g, b->attention_norm, z)));
    stc_value hidden = stc_gelu(g, linear(g, b->up, norm(g, b->mlp_norm, z)));
    tuple->values[0] = stc_add(g, z, linear(g, b->down, hidden));
}

static void classify(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head *h = data;
    stc_value first = stc_slice(g, tuple->values[0], 1, 0, 1);
    first = stc_reshape(g, first, LIKE(first, -1, WIDTH));
    stc_value logits = tuple->values[0] = linear(g, h->classify, norm(g, h->norm, first));
    stc_value labels = stc_batch_input(g, "labels");
    stc_value losses = stc_cross_entropy_each(g, logits, labels, 0.1);
    stc_value right = stc_cast(g, stc_equal(g, stc_argmax(g, logits, -1, false), labels), STC_F32);
    stc_add_loss(g, "cross_entropy", stc_sum(g, losses), STC_PER_ROW, NULL);
    stc_add_metric(g, "accuracy", stc_sum(g, right), STC_PER_ROW, NULL);
}

// With `in` 0, it is a norm's gain and bias.
static affine add_affine(stc_model *m, int out, int in, const char *layer, const char *name) {
    stc_type vector = STC_TYPE(STC_F32, out), weight = in ? STC_TYPE(STC_F32, out, in) : vector;
    stc_parameter_options fresh = {.mean = in ? 0 : 1, .deviation = in ? 0.7 / sqrt(in) : 0};
    affine a = {.weight = stc_model_add_parameter(m, weight, fresh, "%s.%s.weight", layer, name)};
    a.bias =
        stc_model_add_parameter(m, vector, (stc_parameter_options){0}, "%s.%s.bias", layer, name);
    return a;
}

static void add_block(stc_model *m, int index) {
    char name[16];
    snprintf(name, sizeof name, "block%d", index);
    block b = {.attention_norm = add_affine(m, WIDTH, 0, name, "attention_norm")};
    b.query = add_affine(m, WIDTH, WIDTH, name, "query");
    b.key = add_affine(m, WIDTH, WIDTH, name, "key");
    b.value = add_affine(m, WIDTH, WIDTH, name, "value");
    b.mix = add_affine(m, WIDTH, WIDTH, name, "mix");
    b.mlp_norm = add_affine(m, WIDTH, 0, name, "mlp_norm");
    b.up = add_affine(m, HIDDEN, WIDTH, name, "up");
    b.down = add_affine(m, WIDTH, HIDDEN, name, "down");
    stc_model_add_layer(m, transform, &b, sizeof b, "%s", name);
}

static void build(stc_model *m) {
    stc_parameter_options fresh = {.deviation = 0.2};
    embedding e = {.project = add_affine(m, WIDTH, PATCH * PATCH, "embedding", "project")};
    e.class_token = stc_model_add_parameter(m, STC_TYPE(STC_F32, WIDTH), fresh, "class_token");
    e.positions = stc_model_add_parameter(m, STC_TYPE(STC_F32, TOKENS, WIDTH), fresh, "positions");
    stc_model_add_layer(m, embed, &e, sizeof e, "embedding");
    for (int i = 0; i < BLOCKS; i++)
        add_block(m, i);
    head h = {.norm = add_affine(m, WIDTH, 0, "head", "norm")};
    h.classify = add_affine(m, CLASSES, WIDTH, "head", "classify");
    stc_model_add_layer(m, classify, &h, sizeof h, "head");
}

// ---- The run ----

static float pictures[ROWS][SIDE * SIDE];
static int32_t labels[ROWS];

// A plus, a cross, a frame and a diamond, x and y away from their centres.
static bool is_on_shape(int shape, int x, int y) {
    bool on[CLASSES] = {x == 0 || y == 0, x == y, x == 2 || y == 2, x + y == 2};
    return x <= 2 && y <= 2 && on[shape];
}

static void draw_batch(uint64_t key) {
    uint32_t draws = 0;
    for (int row = 0; row < ROWS; row++) {
        labels[row] = (int32_t)(stc_random_bits(key, draws++) % CLASSES);
        int x = 2 + (int)(stc_random_bits(key, draws++) % (SIDE - 4));
        int y = 2 + (int)(stc_random_bits(key, draws++) % (SIDE - 4));
        for (int at = 0; at < SIDE * SIDE; at++) {
            bool on = is_on_shape(labels[row], abs(at % SIDE - x), abs(at / SIDE - y));
            float noise = (float)(stc_random_bits(key, draws++) % 1000) / 1000 - 0.5F;
            pictures[row][at] = 2 * (float)on + noise;
        }
    }
}

static stc_status train(stc_model *model, stc_trainer_options options, stc_trainer **out_trainer) {
    stc_batch_tensor tensors[] = {{"pictures", STC_TYPE(STC_F32, ROWS, SIDE, SIDE), pictures, 0},
                                  {"labels", STC_TYPE(STC_I32, ROWS), labels, 0}};
    stc_batch batch = {tensors, 2};
    STC_TRY(stc_trainer_create(model, batch, &options, out_trainer));
    stc_rate_schedule rates = {
        .decay = STC_DECAY_COSINE, .peak = 0.01, .warmup_steps = 20, .total_steps = STEPS};
    for (int step = 1; step <= STEPS; step++) {
        draw_batch(stc_random_derive(1, (uint64_t)step));
        STC_TRY(stc_trainer_set_learning_rate(*out_trainer, stc_rate_at(&rates, step)));
        STC_TRY(stc_trainer_step(*out_trainer, batch, NULL));
    }

    stc_result result;
    draw_batch(stc_random_derive(2, 0));
    STC_TRY(stc_trainer_evaluate(*out_trainer, batch, &result));
    if (stc_group_rank(options.world) == 0)
        printf("loss %.6f and accuracy %.3f on unseen pictures\n", result.loss,
               result.metrics[0].sum / (double)result.metrics[0].count);
    return STC_OK;
}

int main(int argc, char **argv) {
    stc_trainer_options options = {
        .ranks = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2,
        .micro_batch_rows = ROWS / 4,
        .optimizer = stc_adamw(0.01),
        .sharding.exact = true, // so that replicas, under mpirun, change no bit either
        .device = stc_default_device(),
    };
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    stc_status status = stc_launcher_join(0, &options.world);
    if (!status)
        status = stc_model_create(&model);
    if (!status) {
        build(model);
        status = train(model, options, &trainer);
    }
    if (status)
        fprintf(stderr, "%s\n", stc_status_message(status));
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
