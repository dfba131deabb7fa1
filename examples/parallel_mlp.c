// Megatron's MLP, with its collectives written out: a column-parallel layer, and then a
// row-parallel one. It fits a sine wave with the hidden units divided among tp ranks, which are
// threads or mpirun's processes.
//
//     parallel_mlp [TP]
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 64, HIDDEN = 48 };

typedef struct mlp {
    stc_parameter up, up_bias, down, down_bias;
} mlp;

static void forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const mlp *m = data;
    stc_value x = stc_batch_input(g, "x");

    // Each rank has some of the hidden units, and so a share of the sum over them.
    stc_value h =
        stc_tanh(g, stc_linear(g, x, stc_use_local(g, m->up), stc_use_local(g, m->up_bias)));
    stc_value share = stc_linear(g, h, stc_use_local(g, m->down), STC_ABSENT);
    stc_value y = stc_all_reduce(g, stc_mesh_group(g, STC_AXIS_TP), share, STC_SUM);
    y = stc_add(g, y, stc_use(g, m->down_bias));

    // Every rank has the same loss, so it counts once.
    stc_add_loss(g, "fit", stc_squared_error(g, y, stc_batch_input(g, "y")), STC_PER_ROW, NULL);
    *tuple = (stc_tuple){1, {y}};
}

static void add_mlp(stc_model *model) {
    stc_parameter_options by_column = {.deviation = 1, .placement = {STC_AXIS_TP, .axis = 0}};
    stc_parameter_options by_row = {.deviation = 0.1, .placement = {STC_AXIS_TP, .axis = 1}};
    mlp m;
    m.up = stc_model_add_parameter(model, STC_TYPE(STC_F32, HIDDEN, 1), by_column, "up.weight");
    m.up_bias = stc_model_add_parameter(model, STC_TYPE(STC_F32, HIDDEN), by_column, "up.bias");
    m.down = stc_model_add_parameter(model, STC_TYPE(STC_F32, 1, HIDDEN), by_row, "down.weight");
    m.down_bias = stc_model_add_parameter(model, STC_TYPE(STC_F32, 1), (stc_parameter_options){0},
                                          "down.bias");
    stc_model_add_layer(model, forward, &m, sizeof m, "mlp");
}

int main(int argc, char **argv) {
    float x[ROWS], y[ROWS];
    for (int i = 0; i < ROWS; i++)
        y[i] = sinf(x[i] = 6 * (float)i / ROWS - 3);
    stc_type column = STC_TYPE(STC_F32, ROWS, 1);
    stc_batch batch = {(stc_batch_tensor[]){{"x", column, x, 0}, {"y", column, y, 0}}, 2};

    stc_model *model = NULL;
    stc_status status = stc_model_create(&model);
    if (!status)
        add_mlp(model);

    stc_trainer_options options = {.micro_batch_rows = 16, .optimizer = stc_adamw(0.01)};
    options.tensor_parallel = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2;
    options.device = stc_default_device();
    stc_trainer *trainer = NULL;
    stc_result result = {0};
    status = status ? status : stc_launcher_join(0, &options.world);
    status = status ? status : stc_trainer_create(model, batch, &options, &trainer);
    while (!status && result.step < 200)
        status = stc_trainer_step(trainer, batch, &result);
    if (stc_group_rank(options.world) == 0)
        printf("loss %.4f %s\n", result.loss, stc_status_message(status));

    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
