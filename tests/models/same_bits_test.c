// The layout does not change what any family learns.
#include "models/small.h"
#include "support/grid.h"
#include "support/samples.h"

SCRATCH_SUITE(family_bits);

enum { STEPS = 2 };

typedef struct ending {
    stc_result results[STEPS];
    stc_tensor weights[NET_PARAMETERS];
} ending;

static const ending *train(const stc_language_model *model, stc_batch batch,
                           stc_trainer_options options) {
    options.optimizer = stc_adamw(0.01);
    options.optimizer.clip = 0.05;
    ending *end = lasting(sizeof *end);
    stc_trainer *trainer = small_trainer(model, batch, options);
    for (int step = 0; step < STEPS; step++)
        EXPECT_OK(stc_trainer_step(trainer, batch, &end->results[step]));
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        end->weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_same_ending(const stc_language_model *model, const ending *actual,
                               const ending *expected) {
    for (int step = 0; step < STEPS; step++) {
        const stc_result *a = &actual->results[step], *b = &expected->results[step];
        cr_assert(a->loss == b->loss && a->gradient_norm == b->gradient_norm, "%s, step %d",
                  model->family, step + 1);
    }
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        expect_close(&actual->weights[i], &expected->weights[i], 0,
                     stc_model_parameter(model->model, (stc_parameter){i + 1})->name);
}

Test(family_bits, with_dropout_and_a_tied_head_under_every_cut_schedule_and_recomputation) {
    stc_batch batch = ragged_batch(7, (int32_t[]){9, 1, 4, 9, 7, 2, 5}, 9);
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], WITH_DROPOUT ", \"tie_word_embeddings\": true", NULL,
                             &model));
        const ending *expected = train(&model, batch, (stc_trainer_options){.micro_batch_rows = 2});
        for (int variant = 0; variant < 3 * SCHEDULERS; variant = grid_next(variant)) {
            stc_trainer_options options = {.micro_batch_rows = 2,
                                           .ranks = 1 + variant % 3,
                                           .scheduler = scheduler_number(variant / 3),
                                           .recompute =
                                               STC_RECOMPUTE_NEVER + (variant + family) % 4};
            expect_same_ending(&model, train(&model, batch, options), expected);
        }
        stc_trainer_options layer_each = {.micro_batch_rows = 2,
                                          .ranks = stc_model_layer_count(model.model)};
        expect_same_ending(&model, train(&model, batch, layer_each), expected);
        stc_language_model_close(&model);
    }
}

// The blocks' values have over 65,536 elements, from which on threads share even an addition.
Test(family_bits, at_sizes_that_threads_share) {
    stc_batch batch = ragged_batch(11, (int32_t[]){97, 1, 64, 65, 97, 30, 8, 90, 97, 50, 3}, 97);
    for (int family = 0; family < FAMILY_COUNT; family = grid_next(family)) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family],
                             WITH_DROPOUT ", \"num_hidden_layers\": 1, \"hidden_size\": 64, "
                                          "\"head_dim\": 64, \"intermediate_size\": 64, "
                                          "\"n_inner\": 64",
                             NULL, &model));
        stc_trainer_options options = {.micro_batch_rows = 11};
        const ending *expected = train(&model, batch, options);
        options.threads = 2 + family % 2;
        expect_same_ending(&model, train(&model, batch, options), expected);
        // With one micro-batch, whichever rank is not at work lends its core to the other.
        stc_trainer_options lending = {.micro_batch_rows = 11, .ranks = 2, .threads = 1};
        expect_same_ending(&model, train(&model, batch, lending), expected);
        stc_language_model_close(&model);
    }
}
