// A schedule of your own: GPipe in waves of two micro-batches, which holds two whatever the batch.
// It is verified before it runs, and gives the weights that a built-in one gives.
#include <stagecoach/stagecoach.h>

#include <stdio.h>

enum { WAVE = 2, RANKS = 3, ROWS = 7, WIDTH = 4 };

static stc_status generate_waves(stc_schedule *schedule, int ranks, int micro_batches) {
    for (int stage = 0; stage < ranks; stage++) {
        for (int first = 0; first < micro_batches; first += WAVE) {
            int end = first + WAVE < micro_batches ? first + WAVE : micro_batches;
            for (int m = first; m < end; m++)
                stc_schedule_append(schedule, (stc_action){stage, STC_FORWARD, m});
            for (int m = first; m < end; m++)
                stc_schedule_append(schedule, (stc_action){stage, STC_BACKWARD, m});
        }
    }
    return STC_OK;
}

static const stc_scheduler waves = {.name = "waves", .generate = generate_waves};

static void dense(stc_graph *g, const void *data, stc_tuple *tuple) {
    stc_value x = tuple->count ? tuple->values[0] : stc_batch_input(g, "x");
    x = stc_tanh(g, stc_linear(g, x, stc_use(g, *(const stc_parameter *)data), STC_ABSENT));
    stc_add_loss(g, "size", stc_sum(g, stc_multiply(g, x, x)), STC_PER_ROW, NULL);
    *tuple = (stc_tuple){1, {x}};
}

static stc_status train(stc_model *model, const stc_scheduler *scheduler) {
    float x[ROWS * WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++)
        x[i] = (float)stc_random_normal(1, (uint64_t)i);
    stc_batch batch = {&(stc_batch_tensor){"x", STC_TYPE(STC_F32, ROWS, WIDTH), x, 0}, 1};
    stc_trainer_options options = {
        .ranks = RANKS, .scheduler = scheduler, .optimizer = stc_sgd(0.1)};
    stc_trainer *trainer = NULL;
    STC_TRY(stc_trainer_create(model, batch, &options, &trainer));
    stc_result result = {0};
    stc_status status = STC_OK;
    while (!status && result.step < 10)
        status = stc_trainer_step(trainer, batch, &result);
    printf("%-5s  loss %.17g, bubble %.0f%%\n", scheduler->name, result.loss,
           100 * stc_trainer_layout(trainer).bubble);
    stc_trainer_destroy(trainer);
    return status;
}

int main(void) {
    stc_model *model = NULL;
    stc_status status = stc_model_create(&model);
    for (int i = 0; !status && i < RANKS; i++) {
        stc_parameter weight =
            stc_model_add_parameter(model, STC_TYPE(STC_F32, WIDTH, WIDTH),
                                    (stc_parameter_options){.deviation = 0.5}, "w%d", i);
        stc_model_add_layer(model, dense, &weight, sizeof weight, "dense%d", i);
    }
    if (!status)
        status = train(model, &waves);
    if (!status)
        status = train(model, stc_scheduler_find("1f1b"));
    if (status)
        fprintf(stderr, "%s\n", stc_status_message(status));
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
