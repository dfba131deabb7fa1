// Fits a surface in a run that saves, evaluates and leaves runs/surface/report.html. Stop it with
// Ctrl-C, or give it a time limit in seconds, and start it again: it goes on where it stopped.
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 128, WIDTH = 64, LAYERS = 4, STEPS = 1000 };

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

// A batch depends on its number alone, so a resumed run sees what an unbroken one would have.
static stc_status get_batch(void *split, int64_t number, stc_batch *out_batch) {
    static float x[2 * ROWS], y[ROWS];
    static stc_batch_tensor tensors[2];
    uint64_t key = stc_random_derive_name((uint64_t)number, split);
    for (int i = 0; i < 2 * ROWS; i++)
        x[i] = 4 * (float)stc_random_uniform(key, (uint64_t)i) - 2;
    for (size_t row = 0; row < ROWS; row++)
        y[row] = sinf(x[2 * row] * x[2 * row + 1]);
    tensors[0] = (stc_batch_tensor){"x", STC_TYPE(STC_F32, ROWS, 2), x, 0};
    tensors[1] = (stc_batch_tensor){"y", STC_TYPE(STC_F32, ROWS, 1), y, 0};
    *out_batch = (stc_batch){tensors, 2};
    return STC_OK;
}

static stc_requests requests;

static void on_signal(int number) {
    stc_request_stop(&requests, number); // NOLINT(bugprone-signal-handler): it is safe
}

int main(int count, char **words) {
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    stc_model *model = NULL;
    stc_status status = stc_model_create(&model);
    for (int i = 0; !status && i < LAYERS; i++) {
        int in = i ? WIDTH : 2, out = i + 1 < LAYERS ? WIDTH : 1;
        stc_parameter_options fresh = {.deviation = 1 / sqrt(in)};
        dense d = {stc_model_add_parameter(model, STC_TYPE(STC_F32, out, in), fresh, "w%d", i),
                   stc_model_add_parameter(model, STC_TYPE(STC_F32, out), fresh, "b%d", i),
                   i + 1 == LAYERS};
        stc_model_add_layer(model, forward, &d, sizeof d, "dense%d", i);
    }

    stc_run_options where = {.folder = "runs/surface", .resume = true};
    stc_trainer_options how = {.ranks = 2, .micro_batch_rows = 32, .optimizer = stc_adamw(0.01)};
    stc_loop_options loop = {.steps = STEPS,
                             .data = {.get = get_batch, .context = "train"},
                             .rates = &(stc_rate_schedule){.decay = STC_DECAY_COSINE, .peak = 0.01},
                             .eval_data = {.get = get_batch, .context = "held out"},
                             .eval_batches = 4,
                             .eval_every.steps = 100,
                             .save_every.steps = 200,
                             .requests = &requests,
                             .time_limit = count > 1 ? strtod(words[1], NULL) : 0};
    stc_run *run = NULL;
    stc_trainer *trainer = NULL;
    stc_batch example;
    status = status ? status : get_batch("train", 1, &example);
    status = status ? status : stc_launcher_join(0, &where.world);
    status = status ? status : stc_run_open(&where, &run);
    status = status ? status : stc_run_create_trainer(run, model, example, &how, &trainer);
    status = status ? status : stc_run_train(run, trainer, &loop);
    if (status) {
        fprintf(stderr, "%s\n", stc_status_message(status));
    } else if (stc_group_rank(where.world) == 0) {
        stc_step_metrics last = stc_run_get_state(run)->totals.last;
        printf("step %d of %d, loss %.4f\n", (int)last.step, STEPS, last.loss);
    }
    stc_trainer_destroy(trainer);
    stc_run_close(run);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
