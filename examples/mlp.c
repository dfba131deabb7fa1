// Fits a sine wave over two stages: on threads, on a GPU if there is one, or under mpirun.
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>

enum { ROWS = 64, WIDTH = 32, LAYERS = 3 };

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

int main(void) {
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

    stc_trainer_options options = {.ranks = 2, .micro_batch_rows = 16};
    options.optimizer = stc_adamw(0.01);
    options.device = stc_default_device();
    stc_trainer *trainer = NULL;
    stc_result result = {0};
    status = status ? status : stc_launcher_join(0, &options.world);
    status = status ? status : stc_trainer_create(model, batch, &options, &trainer);
    while (!status && result.step < 200)
        status = stc_trainer_step(trainer, batch, &result);
    if (!options.world || stc_group_rank(options.world) == 0)
        printf("loss %.4f %s\n", result.loss, stc_status_message(status));

    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
