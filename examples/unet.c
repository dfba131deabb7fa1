// A U-Net that learns to mark the discs, and not the squares, in noisy pictures. Each level on the
// way down leaves its features by name for its level on the way up, whichever stage that is on.
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 16, LEVELS = 2, WIDTH = 8, ROWS = 8, STEPS = 300 };

// ---- The model. Images are (rows, height, width, channels). ----

// A convolution, batch norm and ReLU, with a change of level before them.
typedef struct block {
    int level;
    stc_parameter enlarge; // only on the way up
    stc_parameter filter, gain, bias;
    stc_running_moments running;
} block;

typedef struct head {
    stc_parameter weight, bias;
} head;

static const char *const skips[LEVELS] = {"full size", "half size"};

static stc_value convolve(stc_graph *g, const block *b, stc_value x) {
    x = stc_convolution(g, x, stc_use(g, b->filter), STC_ABSENT, (stc_window){.padding = {1, 1}});
    return stc_relu(
        g, stc_batch_norm(g, x, stc_use(g, b->gain), stc_use(g, b->bias), b->running, 1e-5));
}

static void descend(stc_graph *g, const void *data, stc_tuple *tuple) {
    const block *b = data;
    stc_value x = b->level ? stc_max_pool(g, tuple->values[0], (stc_window){.size = {2, 2}})
                           : stc_batch_input(g, "pictures");
    *tuple = (stc_tuple){1, {convolve(g, b, x)}};
    if (b->level < LEVELS)
        stc_stash(g, skips[b->level], tuple->values[0]);
}

static void ascend(stc_graph *g, const void *data, stc_tuple *tuple) {
    const block *b = data;
    stc_value x = stc_transposed_convolution(g, tuple->values[0], stc_use(g, b->enlarge),
                                             STC_ABSENT, (stc_window){.stride = {2, 2}});
    tuple->values[0] = convolve(g, b, stc_concatenate(g, x, stc_fetch(g, skips[b->level]), 3));
}

static void mark(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head *h = data;
    stc_value logits = stc_linear(g, tuple->values[0], stc_use(g, h->weight), stc_use(g, h->bias));
    tuple->values[0] = logits;
    stc_add_loss(g, "marks", stc_binary_cross_entropy(g, logits, stc_batch_input(g, "masks")),
                 STC_PER_ELEMENT, "masks");
}

static void add_block(stc_model *m, bool up, int level) {
    int out = WIDTH << level, in = up ? 2 * out : level ? out / 2 : 1;
    char name[16];
    snprintf(name, sizeof name, "%s%d", up ? "up" : "down", level);
    stc_type vector = STC_TYPE(STC_F32, out);
    stc_parameter_options fresh = {.deviation = 1 / sqrt(9 * in)}, zeros = {0}, ones = {.mean = 1};
    block b = {.level = level, .running.deferred = true};
    if (up)
        b.enlarge =
            stc_model_add_parameter(m, STC_TYPE(STC_F32, in, 2, 2, out), fresh, "%s.enlarge", name);
    b.filter =
        stc_model_add_parameter(m, STC_TYPE(STC_F32, out, 3, 3, in), fresh, "%s.filter", name);
    b.gain = stc_model_add_parameter(m, vector, ones, "%s.gain", name);
    b.bias = stc_model_add_parameter(m, vector, zeros, "%s.bias", name);
    zeros.buffer = ones.buffer = true;
    b.running.mean = stc_model_add_parameter(m, vector, zeros, "%s.mean", name);
    b.running.variance = stc_model_add_parameter(m, vector, ones, "%s.variance", name);
    stc_model_add_layer(m, up ? ascend : descend, &b, sizeof b, "%s", name);
}

static void build(stc_model *m) {
    for (int level = 0; level <= LEVELS; level++)
        add_block(m, false, level);
    for (int level = LEVELS - 1; level >= 0; level--)
        add_block(m, true, level);
    stc_parameter_options fresh = {.deviation = 0.3};
    head h = {.weight = stc_model_add_parameter(m, STC_TYPE(STC_F32, 1, WIDTH), fresh, "weight")};
    h.bias = stc_model_add_parameter(m, STC_TYPE(STC_F32, 1), fresh, "bias");
    stc_model_add_layer(m, mark, &h, sizeof h, "head");
}

// ---- The run ----

static float pictures[ROWS][SIDE * SIDE], masks[ROWS][SIDE * SIDE], logits[ROWS][SIDE * SIDE];

// The disc and the square are equally bright, so only their shapes tell them apart.
static void draw_batch(uint64_t key) {
    uint32_t draws = 0;
    for (int row = 0; row < ROWS; row++) {
        int centres[4];
        for (int i = 0; i < 4; i++)
            centres[i] = 3 + (int)(stc_random_bits(key, draws++) % (SIDE - 6));
        for (int at = 0; at < SIDE * SIDE; at++) {
            int y = at / SIDE, x = at % SIDE;
            bool disc = hypot(y - centres[0], x - centres[1]) < 3.2;
            bool square = abs(y - centres[2]) <= 2 && abs(x - centres[3]) <= 2;
            float noise = (float)(stc_random_bits(key, draws++) % 1000) / 1000;
            pictures[row][at] = (float)(disc || square) + noise;
            masks[row][at] = disc;
        }
    }
}

// The pixels that are both marked and in a disc, as a share of those that are either.
static double overlap(void) {
    int both = 0, either = 0;
    for (int row = 0; row < ROWS; row++) {
        for (int at = 0; at < SIDE * SIDE; at++) {
            both += logits[row][at] > 0 && masks[row][at] > 0;
            either += logits[row][at] > 0 || masks[row][at] > 0;
        }
    }
    return (double)both / either;
}

static stc_status train(stc_model *model, stc_group *world, stc_trainer **out_trainer) {
    stc_type type = STC_TYPE(STC_F32, ROWS, SIDE, SIDE, 1);
    stc_batch_tensor tensors[] = {{"pictures", type, pictures, 0}, {"masks", type, masks, 0}};
    stc_batch batch = {tensors, 2};
    stc_trainer_options options = {
        .ranks = 2,
        .micro_batch_rows = ROWS / 4,
        .optimizer = stc_adamw(0.01),
        .device = stc_default_device(),
        .world = world,
    };
    STC_TRY(stc_trainer_create(model, batch, &options, out_trainer));
    stc_rate_schedule rates = {
        .decay = STC_DECAY_COSINE, .peak = 0.03, .warmup_steps = 10, .total_steps = STEPS};
    for (int step = 1; step <= STEPS; step++) {
        draw_batch(stc_random_derive(1, (uint64_t)step));
        STC_TRY(stc_trainer_set_learning_rate(*out_trainer, stc_rate_at(&rates, step)));
        STC_TRY(stc_trainer_step(*out_trainer, batch, NULL));
    }

    draw_batch(stc_random_derive(2, 0));
    STC_TRY(stc_trainer_predict(*out_trainer, batch, &(stc_tensor){type, logits}, 1));
    if (!world || stc_group_rank(world) == 0)
        printf("overlap %.3f on unseen pictures\n", overlap());
    return STC_OK;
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
