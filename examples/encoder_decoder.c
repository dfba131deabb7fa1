// An encoder-decoder that learns to reverse a string of digits, with every stage sharded by FSDP.
// The encoder's output reaches each decoder layer by name, whichever stage that is on.
#include <stagecoach/stagecoach.h>

#include <stdio.h>

enum { DIGITS = 10, START = DIGITS, LENGTH = 4, WIDTH = 32, HEADS = 2, ROWS = 32, STEPS = 150 };

// ---- The model ----

typedef struct embedding {
    stc_parameter tokens, positions;
    const char *input;
} embedding;

typedef struct attention {
    stc_parameter gain, query, key, value, output;
    bool causal;
    bool cross; // it attends to the encoder's output
} attention;

typedef struct head {
    stc_parameter gain, weight;
} head;

// The decoder's embedding is where the encoder ends.
static void embed(stc_graph *g, const void *data, stc_tuple *tuple) {
    const embedding *e = data;
    if (tuple->count)
        stc_stash(g, "encoded", tuple->values[0]);
    stc_value x = stc_embedding(g, stc_use(g, e->tokens), stc_batch_input(g, e->input));
    *tuple = (stc_tuple){1, {stc_add(g, x, stc_use(g, e->positions))}};
}

static stc_value project(stc_graph *g, stc_value x, stc_parameter weight) {
    return stc_linear(g, x, stc_use(g, weight), STC_ABSENT);
}

static void attend(stc_graph *g, const void *data, stc_tuple *tuple) {
    const attention *a = data;
    stc_value x = stc_rms_norm(g, tuple->values[0], stc_use(g, a->gain), 1e-5);
    stc_value source = a->cross ? stc_fetch(g, "encoded") : x;
    x = stc_attention(g, project(g, x, a->query), project(g, source, a->key),
                      project(g, source, a->value),
                      (stc_attention_options){.heads = HEADS, .causal = a->causal});
    tuple->values[0] = stc_add(g, tuple->values[0], project(g, x, a->output));
}

static void score(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head *h = data;
    stc_value x = stc_rms_norm(g, tuple->values[0], stc_use(g, h->gain), 1e-5);
    stc_value loss = stc_cross_entropy(g, project(g, x, h->weight), stc_batch_input(g, "targets"));
    stc_add_loss(g, "digits", loss, STC_PER_TARGET, "targets");
}

static stc_parameter matrix(stc_model *m, const char *layer, const char *name, int rows) {
    return stc_model_add_parameter(m, STC_TYPE(STC_F32, rows, WIDTH),
                                   (stc_parameter_options){.deviation = 0.15}, "%s.%s", layer,
                                   name);
}

static stc_parameter gain(stc_model *m, const char *layer) {
    return stc_model_add_parameter(m, STC_TYPE(STC_F32, WIDTH), (stc_parameter_options){.mean = 1},
                                   "%s.gain", layer);
}

static void add_embedding(stc_model *m, const char *name, stc_parameter tokens) {
    embedding e = {tokens, matrix(m, name, "positions", LENGTH), name};
    stc_model_add_layer(m, embed, &e, sizeof e, "%s", name);
}

static void add_attention(stc_model *m, const char *name, bool causal, bool cross) {
    attention a = {.gain = gain(m, name), .causal = causal, .cross = cross};
    a.query = matrix(m, name, "query", WIDTH);
    a.key = matrix(m, name, "key", WIDTH);
    a.value = matrix(m, name, "value", WIDTH);
    a.output = matrix(m, name, "output", WIDTH);
    stc_model_add_layer(m, attend, &a, sizeof a, "%s", name);
}

static void build(stc_model *m) {
    stc_parameter tokens = matrix(m, "shared", "tokens", DIGITS + 1); // tied between the two sides
    add_embedding(m, "source", tokens);
    add_attention(m, "encoder", false, false);
    add_embedding(m, "so_far", tokens);
    add_attention(m, "decoder.self", true, false);
    add_attention(m, "decoder.cross", false, true);
    head h = {.gain = gain(m, "head")};
    h.weight = matrix(m, "head", "weight", DIGITS);
    stc_model_add_layer(m, score, &h, sizeof h, "head");
}

// ---- The run ----

static int32_t source[ROWS][LENGTH], so_far[ROWS][LENGTH], targets[ROWS][LENGTH];

// Every rank makes the same whole batch, and the trainer gives each its part.
static void draw_batch(uint64_t key) {
    for (int row = 0; row < ROWS; row++) {
        for (int at = 0; at < LENGTH; at++) {
            targets[row][at] =
                (int32_t)(stc_random_bits(key, (uint32_t)(row * LENGTH + at)) % DIGITS);
            source[row][LENGTH - 1 - at] = targets[row][at];
            so_far[row][at] = at ? targets[row][at - 1] : START;
        }
    }
}

static stc_status train(stc_model *model, stc_group *world, stc_trainer **out_trainer) {
    stc_type type = STC_TYPE(STC_I32, ROWS, LENGTH);
    stc_batch_tensor tensors[] = {
        {"source", type, source, 0}, {"so_far", type, so_far, 0}, {"targets", type, targets, 0}};
    stc_batch batch = {tensors, 3};
    stc_trainer_options options = {
        .ranks = 2,
        .replicas = world ? 0 : 2, // a launcher's ranks decide
        .sharding = {.strategy = STC_SHARD_FULL, .exact = true},
        .micro_batch_rows = ROWS / 4,
        .optimizer = stc_adamw(0.01),
        .device = stc_default_device(),
        .world = world,
    };
    STC_TRY(stc_trainer_create(model, batch, &options, out_trainer));
    stc_rate_schedule rates = {
        .decay = STC_DECAY_COSINE, .peak = 0.02, .warmup_steps = 10, .total_steps = STEPS};
    for (int step = 1; step <= STEPS; step++) {
        draw_batch(stc_random_derive(1, (uint64_t)step));
        STC_TRY(stc_trainer_set_learning_rate(*out_trainer, stc_rate_at(&rates, step)));
        STC_TRY(stc_trainer_step(*out_trainer, batch, NULL));
    }

    stc_result unseen;
    draw_batch(stc_random_derive(2, 0));
    STC_TRY(stc_trainer_evaluate(*out_trainer, batch, &unseen));
    if (!world || stc_group_rank(world) == 0)
        printf("loss %.4f on unseen strings\n", unseen.loss);
    return stc_trainer_save_weights(*out_trainer, "reverser.safetensors");
}

int main(void) {
    stc_model *model = NULL;
    stc_group *world = NULL;
    stc_trainer *trainer = NULL;
    stc_status status = stc_launcher_join(0, &world);
    if (!status)
        status = stc_model_create(&model);
    if (!status) {
        build(model);
        status = train(model, world, &trainer);
    }
    if (status)
        fprintf(stderr, "%s\n", stc_status_message(status));
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
