// Batch norm through a trainer, against sums made directly from the batch.
#include "support/samples.h"

#include <math.h>

// Rows come as 3 + 3 + 1. Each is an image of 2 by 2 pixels.
enum { ROWS = 7, SIZE = 3, PIXELS = 4, CHANNELS = 3, STEPS = 2 };
enum { GAIN, BIAS, MEAN, VARIANCE, FILTER, PARAMETERS };

static const double epsilon = 1e-3;

typedef struct layer {
    stc_parameter p[PARAMETERS];
    bool deferred;
} layer;

static void normalize(stc_graph *g, const void *data, stc_tuple *tuple) {
    const layer *l = data;
    stc_running_moments running = {l->p[MEAN], l->p[VARIANCE], .deferred = l->deferred};
    stc_value x = stc_batch_input(g, "x");
    *tuple = (stc_tuple){
        1,
        {stc_batch_norm(g, x, stc_use(g, l->p[GAIN]), stc_use(g, l->p[BIAS]), running, epsilon)}};
}

static void score(stc_graph *g, const void *data, stc_tuple *tuple) {
    const layer *l = data;
    stc_value y = stc_convolution(g, tuple->values[0], stc_use(g, l->p[FILTER]), STC_ABSENT,
                                  (stc_window){.padding = {1, 1}});
    y = stc_max_pool(g, y, (stc_window){.size = {2, 2}});
    stc_add_loss(g, "size", stc_sum(g, stc_multiply(g, y, y)), STC_PER_ROW, NULL);
}

static stc_batch batch_of(uint64_t seed) {
    stc_tensor x = random_tensor(STC_TYPE(STC_F32, ROWS, 2, 2, CHANNELS), seed);
    stc_batch_tensor *tensor = lasting(sizeof *tensor);
    *tensor = (stc_batch_tensor){"x", x.type, x.data, 0};
    return (stc_batch){tensor, 1};
}

static stc_trainer *trainer_of(bool deferred, stc_trainer_options options) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    layer l = {.deferred = deferred};
    for (int i = 0; i < PARAMETERS; i++)
        l.p[i] = stc_model_add_parameter(
            model, i == FILTER ? STC_TYPE(STC_F32, 2, 3, 3, CHANNELS) : STC_TYPE(STC_F32, CHANNELS),
            (stc_parameter_options){i == GAIN || i == VARIANCE, 0.2,
                                    .buffer = i == MEAN || i == VARIANCE},
            "p%d", i);
    stc_model_add_layer(model, normalize, &l, sizeof l, "norm");
    stc_model_add_layer(model, score, &l, sizeof l, "score");
    options.micro_batch_rows = SIZE;
    options.optimizer = stc_sgd(0.1);
    options.sharding.exact = true;
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_create(model, batch_of(1), &options, &trainer));
    stc_model_destroy(model);
    return trainer;
}

// PyTorch's rule, with its default momentum.
static void follow(const float *x, int first_row, int end_row, const stc_tensor *running) {
    int first = first_row * PIXELS, end = end_row * PIXELS;
    for (int c = 0; c < CHANNELS; c++) {
        double mean = 0, variance = 0;
        for (int i = first; i < end; i++)
            mean += x[i * CHANNELS + c] / (double)(end - first);
        for (int i = first; i < end; i++)
            variance += pow(x[i * CHANNELS + c] - mean, 2) / (end - first - 1);
        stc_tensor_set(&running[0], c, 0.9 * stc_tensor_get(&running[0], c) + 0.1 * mean);
        stc_tensor_set(&running[1], c, 0.9 * stc_tensor_get(&running[1], c) + 0.1 * variance);
    }
}

static void expect_prediction_from_buffers(stc_trainer *trainer, const stc_tensor *p) {
    stc_batch batch = batch_of(9);
    const float *x = batch.tensors[0].data;
    stc_tensor y = lasting_tensor(batch.tensors[0].type), expected = lasting_tensor(y.type);
    EXPECT_OK(stc_trainer_predict(trainer, batch, &y, 1));
    for (int i = 0; i < ROWS * PIXELS * CHANNELS; i++) {
        int c = i % CHANNELS;
        double n =
            (x[i] - stc_tensor_get(&p[MEAN], c)) / sqrt(stc_tensor_get(&p[VARIANCE], c) + epsilon);
        stc_tensor_set(&expected, i, n * stc_tensor_get(&p[GAIN], c) + stc_tensor_get(&p[BIAS], c));
    }
    expect_close(&y, &expected, rounding_of(STC_F32), "a prediction");
}

static void train(bool deferred, stc_trainer_options options, stc_tensor *out_parameters) {
    stc_trainer *trainer = trainer_of(deferred, options);
    stc_tensor running[] = {trainer_weights(trainer, MEAN), trainer_weights(trainer, VARIANCE)};
    for (uint64_t step = 1; step <= STEPS; step++) {
        stc_batch batch = batch_of(step);
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        EXPECT_OK(stc_trainer_evaluate(trainer, batch_of(8), NULL));
        for (int first = 0, size = deferred ? ROWS : SIZE; first < ROWS; first += size)
            follow(batch.tensors[0].data, first, first + size < ROWS ? first + size : ROWS,
                   running);
    }
    for (int i = 0; i < PARAMETERS; i++)
        out_parameters[i] = trainer_weights(trainer, i);
    expect_close(&out_parameters[MEAN], &running[0], rounding_of(STC_F32), "the running mean");
    expect_close(&out_parameters[VARIANCE], &running[1], rounding_of(STC_F32), "the variance");
    expect_prediction_from_buffers(trainer, out_parameters);
    stc_trainer_destroy(trainer);
}

Test(batch_norm, deferred_moments_are_the_whole_batchs_and_recomputation_does_not_count_twice) {
    for (int deferred = 0; deferred < 2; deferred++) {
        stc_tensor plain[PARAMETERS], other[PARAMETERS];
        train(deferred,
              (stc_trainer_options){.ranks = 1, .replicas = 1, .recompute = STC_RECOMPUTE_NEVER},
              plain);
        for (int variant = 0; variant < 6; variant++) {
            train(deferred,
                  (stc_trainer_options){.ranks = 2,
                                        .replicas = 1 + variant % 2,
                                        .scheduler =
                                            stc_scheduler_find(variant < 3 ? "gpipe" : "zb1p"),
                                        .recompute = STC_RECOMPUTE_NEVER + variant % 3},
                  other);
            for (int i = 0; i < PARAMETERS; i++)
                expect_close(&other[i], &plain[i], 0, "a parameter under another layout");
        }
    }
}

Test(batch_norm, in_bf16_it_follows_f32_in_training_and_in_evaluation) {
    double losses[2][2];
    for (int narrow = 0; narrow < 2; narrow++) {
        stc_trainer *trainer = trainer_of(
            true,
            (stc_trainer_options){.ranks = 2, .precision.parameters = narrow ? STC_BF16 : STC_F32});
        stc_result result;
        for (uint64_t step = 1; step <= STEPS; step++)
            EXPECT_OK(stc_trainer_step(trainer, batch_of(step), &result));
        losses[narrow][0] = result.loss;
        EXPECT_OK(stc_trainer_evaluate(trainer, batch_of(8), &result));
        losses[narrow][1] = result.loss;
        stc_trainer_destroy(trainer);
    }
    expect_close(&(stc_tensor){STC_TYPE(STC_F64, 2), losses[1]},
                 &(stc_tensor){STC_TYPE(STC_F64, 2), losses[0]}, rounding_of(STC_BF16), "a loss");
}
