// Defines Lion (Chen et al., 2023), and fits a sine wave with it: on threads or under mpirun.
#include <stagecoach/ext/optimizer.h>
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// β m + (1 - β) g
static stc_value mix(stc_graph *g, double beta, stc_value m, stc_value gradient) {
    return stc_add(g, stc_scale(g, m, beta), stc_scale(g, gradient, 1 - beta));
}

// c = β₁ m + (1 - β₁) g      θ ← θ - η (sign(c) + λ θ)      m ← β₂ m + (1 - β₂) g
static void lion_step(stc_graph *g, stc_optimizer_step *s) {
    const double *betas = s->optimizer->betas;
    stc_value c = mix(g, betas[0], s->states[0], s->gradient);
    stc_value change = stc_add(g, stc_sign(g, c), stc_multiply(g, s->weight, s->decay));
    s->weight = stc_subtract(g, s->weight, stc_multiply(g, change, s->rate));
    s->states[0] = mix(g, betas[1], s->states[0], s->gradient);
}

static const stc_optimizer_rule lion = {.name = "lion", .states = {"momentum"}, .step = lion_step};

enum { ROWS = 64, WIDTH = 32, LAYERS = 3, STEPS = 400 };

typedef struct dense {
    stc_parameter weight, bias;
    bool last;
} dense;

static void forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const dense *d = data;
    stc_value x = tuple->count ? stc_tanh(g, tuple->values[0]) : stc_batch_input(g, "x");
    stc_value y = stc_linear(g, x, stc_use(g, d->weight), stc_use(g, d->bias));
    *tuple = (stc_tuple){1, {y}};
    if (d->last)
        stc_add_loss(g, "fit", stc_squared_error(g, y, stc_batch_input(g, "y")), STC_PER_ROW, NULL);
}

// lion [REPLICAS]: they shard Lion's state, and any count of them prints the same.
int main(int argc, char **argv) {
    float x[ROWS], y[ROWS];
    for (int i = 0; i < ROWS; i++)
        y[i] = sinf(x[i] = 6 * (float)i / ROWS - 3);
    stc_type column = STC_TYPE(STC_F32, ROWS, 1);
    stc_batch batch = {(stc_batch_tensor[]){{"x", column, x, 0}, {"y", column, y, 0}}, 2};

    stc_model *model = NULL;
    stc_status status = stc_model_create(&model);
    for (int i = 0; !status && i < LAYERS; i++) {
        int in = i ? WIDTH : 1, out = i + 1 < LAYERS ? WIDTH : 1;
        stc_parameter_options fresh = {.deviation = 1 / sqrt(in)};
        dense d = {stc_model_add_parameter(model, STC_TYPE(STC_F32, out, in), fresh, "w%d", i),
                   stc_model_add_parameter(model, STC_TYPE(STC_F32, out), fresh, "b%d", i),
                   i + 1 == LAYERS};
        stc_model_add_layer(model, forward, &d, sizeof d, "dense%d", i);
    }

    stc_rate_schedule rates = {STC_DECAY_COSINE, .peak = 3e-3, .total_steps = STEPS};
    stc_trainer_options options = {.optimizer = stc_optimizer_with(&lion, rates.peak),
                                   .micro_batch_rows = 16,
                                   .replicas = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0,
                                   .sharding = {.strategy = STC_SHARD_FULL, .exact = true},
                                   .device = stc_default_device()};
    options.optimizer.betas[0] = 0.9;
    options.optimizer.betas[1] = 0.99;
    options.optimizer.weight_decay = 0.01;

    stc_trainer *trainer = NULL;
    stc_result result = {0};
    status = status ? status : stc_launcher_join(0, &options.world);
    status = status ? status : stc_trainer_create(model, batch, &options, &trainer);
    while (!status && result.step < STEPS) {
        status = stc_trainer_set_learning_rate(trainer, stc_rate_at(&rates, result.step + 1));
        status = status ? status : stc_trainer_step(trainer, batch, &result);
    }
    if (!options.world || stc_group_rank(options.world) == 0)
        printf("loss %.6f %s\n", result.loss, stc_status_message(status));

    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
