// Rows that lie end to end give what each gives alone, in every family.
#include "models/small.h"
#include "support/grid.h"
#include "support/samples.h"

#include <math.h>

SCRATCH_SUITE(padding_free);

enum { ROWS = 12, POSITIONS = 150, BATCHES = 4 };

static const stc_row_statistics statistics = {.mean_length = 12, .length_deviation = 6};

// One as the statistics say, one with a long row, one with too many tokens, and one with few.
static stc_batch batch_number(int number) {
    static const int32_t lengths[BATCHES][ROWS] = {
        {9, 1, 14, 22, 7, 12, 5, 18, 11, 13, 20, 8},
        {9, 1, 14, 22, 7, POSITIONS, 5, 18, 11, 70, 20, 8},
        {30, 28, 25, 31, 33, 19, 27, 24, 32, 29, 17, 26},
        {1, 1, 2, 1, 3, 1, 1, 1, 2, 1, 1, 1},
    };
    return ragged_batch(ROWS, lengths[number], POSITIONS);
}

static stc_trainer_options flattened(bool balanced) {
    return (stc_trainer_options){.micro_batch_rows = 3,
                                 .row_lengths = STC_LENGTHS,
                                 .padding_free = true,
                                 .balance_micro_batches = balanced,
                                 .row_statistics = statistics};
}

typedef struct ending {
    stc_result steps[BATCHES], evaluations[BATCHES];
    stc_tensor weights[NET_PARAMETERS];
} ending;

static const ending *train(const stc_language_model *model, stc_trainer_options options) {
    ending *end = lasting(sizeof *end);
    options.optimizer = stc_sgd(0.02);
    stc_trainer *trainer = small_trainer(model, batch_number(0), options);
    EXPECT_OK(stc_trainer_prepare(trainer, STC_EVALUATE, batch_number(0)));
    int64_t peak = stc_trainer_memory(trainer, 0).peak_bytes;
    for (int i = 0; i < BATCHES; i++) {
        EXPECT_OK(stc_trainer_evaluate(trainer, batch_number(i), &end->evaluations[i]));
        EXPECT_OK(stc_trainer_step(trainer, batch_number(i), &end->steps[i]));
    }
    cr_expect_eq(stc_trainer_memory(trainer, 0).peak_bytes, peak);
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        end->weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_ending(const stc_language_model *model, const ending *actual,
                          const ending *expected, double tolerance) {
    for (int i = 0; i < BATCHES; i++) {
        const double pairs[][2] = {
            {actual->steps[i].loss, expected->steps[i].loss},
            {actual->steps[i].gradient_norm, expected->steps[i].gradient_norm},
            {actual->evaluations[i].loss, expected->evaluations[i].loss}};
        for (int k = 0; k < STC_COUNT(pairs); k++)
            cr_assert_leq(fabs(pairs[k][0] - pairs[k][1]), tolerance * pairs[k][1],
                          "%s, batch %d, figure %d: %.9g and %.9g", model->family, i, k,
                          pairs[k][0], pairs[k][1]);
    }
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        expect_close(&actual->weights[i], &expected->weights[i], tolerance,
                     stc_model_parameter(model->model, (stc_parameter){i + 1})->name);
}

Test(padding_free, with_dropout_the_result_is_that_of_padded_rows_one_at_a_time) {
    for (int family = 0; family < FAMILY_COUNT; family = grid_next_for_races(family)) {
        stc_language_model model;
        stc_language_model_options lora = {.lora_rank = 2, .lora_dropout = 0.2};
        EXPECT_OK(open_small(families[family], WITH_DROPOUT, family == 2 ? &lora : NULL, &model));
        const ending *alone = train(&model, (stc_trainer_options){.row_lengths = STC_LENGTHS});
        for (int balanced = 0; balanced < 2; balanced++)
            expect_ending(&model, train(&model, flattened(balanced)), alone, rounding_of(STC_F32));
        stc_language_model_close(&model);
    }
}

// Which rows count as long changes the passes, and so must not change the micro-batches.
Test(padding_free, no_layout_changes_a_bit) {
    for (int family = 0; family < FAMILY_COUNT; family = grid_next(family)) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], WITH_DROPOUT ", \"tie_word_embeddings\": true", NULL,
                             &model));
        stc_trainer_options options = flattened(family != 1);
        options.sharding.exact = true;
        const ending *expected = train(&model, options);
        for (int variant = 0; variant < SCHEDULERS; variant = grid_next(variant)) {
            int mixed = variant + family;
            options.ranks = 1 + mixed % 3;
            options.replicas = 1 + mixed / 2 % 3;
            options.scheduler = scheduler_number(variant);
            options.recompute = STC_RECOMPUTE_NEVER + mixed % 4;
            options.usual_row_length = (int64_t[]){0, 33, 75}[variant % 3];
            expect_ending(&model, train(&model, options), expected, 0);
        }
        stc_language_model_close(&model);
    }
}

// Rows 2i and 2i + 1 of a batch, as the documents of row i.
static stc_batch packed_in_pairs(stc_batch batch) {
    stc_type type = STC_TYPE(STC_I32, ROWS / 2, INT64_C(2) * POSITIONS);
    int32_t *ids = lasting_tensor(type).data, *targets = lasting_tensor(type).data;
    int32_t *positions = lasting_tensor(type).data, *lengths = lasting(ROWS * sizeof *lengths);
    for (int64_t at = 0; at < stc_type_elements(type); at++)
        targets[at] = STC_IGNORE;
    for (int row = 0; row < ROWS; row++) {
        for (int t = 0; t < ((const int32_t *)batch.tensors[2].data)[row]; t++) {
            int to = row / 2 * 2 * POSITIONS + lengths[row / 2]++;
            ids[to] = ((const int32_t *)batch.tensors[0].data)[row * POSITIONS + t];
            targets[to] = ((const int32_t *)batch.tensors[1].data)[row * POSITIONS + t];
            positions[to] = t;
        }
    }
    stc_batch_tensor *tensors = lasting(4 * sizeof *tensors);
    tensors[0] = (stc_batch_tensor){STC_INPUT_IDS, type, ids, 0};
    tensors[1] = (stc_batch_tensor){STC_TARGETS, type, targets, 0};
    tensors[2] = (stc_batch_tensor){STC_LENGTHS, STC_TYPE(STC_I32, ROWS / 2), lengths, 0};
    tensors[3] = (stc_batch_tensor){STC_POSITIONS, type, positions, 0};
    return (stc_batch){tensors, 4};
}

static stc_result first_step(const stc_language_model *model, stc_batch batch,
                             stc_trainer_options options) {
    stc_result result;
    stc_trainer *trainer = small_trainer(model, batch, options);
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    stc_trainer_destroy(trainer);
    return result;
}

Test(padding_free, packed_rows_keep_their_documents_apart_whether_or_not_they_are_flattened) {
    for (int family = 0; family < FAMILY_COUNT; family = grid_next(family)) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], "\"max_position_embeddings\": 300", NULL, &model));
        stc_result alone = first_step(&model, batch_number(1), (stc_trainer_options){0});
        for (int flat = 0; flat < 2; flat++) {
            stc_trainer_options options =
                flat ? flattened(true) : (stc_trainer_options){.micro_batch_rows = 2};
            stc_result packed = first_step(&model, packed_in_pairs(batch_number(1)), options);
            cr_expect_float_eq(packed.loss / alone.loss, 1, rounding_of(STC_F32));
            cr_expect_float_eq(packed.gradient_norm / alone.gradient_norm, 1, rounding_of(STC_F32));
        }
        stc_language_model_close(&model);
    }
}

Test(padding_free, model_flops_are_those_of_the_rows_without_their_padding) {
    stc_language_model model;
    EXPECT_OK(open_small("llama", "", NULL, &model));
    stc_batch batch = batch_number(1);
    double expected = 0;
    for (int row = 0; row < ROWS; row++) {
        const int32_t *length = (const int32_t *)batch.tensors[2].data + row;
        expected += first_step(&model, ragged_batch(1, length, *length), (stc_trainer_options){0})
                        .model_flops;
    }
    cr_expect_float_eq(first_step(&model, batch, flattened(true)).model_flops / expected, 1, 1e-12);
    stc_language_model_close(&model);
}

Test(padding_free, the_plan_has_room_to_record_the_passes_of_a_batch_that_overflows) {
    static const int32_t full[ROWS] = {40, 40, 40, 40, 40, 40, 40, 40, 40, 40, 40, 40};
    stc_language_model model;
    EXPECT_OK(open_small("llama", "", NULL, &model));
    stc_batch batch = ragged_batch(ROWS, full, 40);
    stc_trainer *trainer = small_trainer(&model, batch, flattened(true));
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_timeline timeline = stc_trainer_timeline(trainer);
    cr_assert_eq(timeline.pass_count, 3);
    cr_expect_lt(timeline.count * (int64_t)sizeof(stc_span) + INT64_C(512) * timeline.pass_count,
                 stc_trainer_memory(trainer, 0).timeline_bytes);
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);
}

// ---- Refusals ----

Test(padding_free, a_bad_batch_is_refused_by_its_own_row_and_place) {
    stc_language_model model;
    EXPECT_OK(open_small("gpt2", "\"max_position_embeddings\": 300", NULL, &model));
    stc_batch batch = packed_in_pairs(batch_number(0));
    stc_trainer_options options = flattened(true);
    options.row_statistics.most_documents = 2;
    stc_trainer *trainer = small_trainer(&model, batch, options);
    int32_t *ids = (int32_t *)batch.tensors[0].data + (int64_t)4 * 2 * POSITIONS;
    int32_t *positions = (int32_t *)batch.tensors[3].data + (int64_t)4 * 2 * POSITIONS;

    ids[7] = SMALL_VOCABULARY;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_INVALID, "'input_ids'[4][7] is 14");
    ids[7] = 0;
    positions[10] = 3;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_INVALID, "'positions'[4][10] is 3");
    positions[10] = 0;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_INVALID,
                 "row 4 of the batch has 3 documents");
    positions[10] = 10;
    ids[POSITIONS] = -1; // in the padding, which nothing reads
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);
}

Test(padding_free, evaluation_may_have_a_bound_on_documents_of_its_own) {
    stc_language_model model;
    EXPECT_OK(open_small("gpt2", "\"max_position_embeddings\": 300", NULL, &model));
    stc_batch batch = packed_in_pairs(batch_number(0));
    stc_trainer_options options = flattened(true);
    options.row_statistics.most_documents = 1;
    options.most_evaluated_documents = 2;
    stc_trainer *trainer = small_trainer(&model, batch, options);
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, NULL));
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_INVALID, "has 2 documents");
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);
}

typedef enum mistake { NO_DOCUMENTS, DROPOUT_OF_WEIGHTS, FEW_POSITIONS } mistake;

typedef struct mistaken_layer {
    mistake mistake;
    stc_parameter table;
} mistaken_layer;

static void mistaken_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const mistaken_layer *layer = data;
    stc_value table = stc_use(g, layer->table);
    if (layer->mistake == DROPOUT_OF_WEIGHTS)
        table = stc_dropout(g, table, 0.1);
    const char *indices = layer->mistake == FEW_POSITIONS ? STC_POSITIONS : STC_INPUT_IDS;
    stc_value x = stc_embedding(g, table, stc_batch_input(g, indices));
    if (layer->mistake == NO_DOCUMENTS)
        x = stc_attention(g, x, x, x, (stc_attention_options){.heads = 1, .causal = true});
    stc_value loss = stc_cross_entropy(g, x, stc_batch_input(g, STC_TARGETS));
    stc_add_loss(g, "loss", loss, STC_PER_ROW, NULL);
    tuple->count = 0;
}

static stc_status train_with(mistake made, stc_batch batch, stc_trainer_options options) {
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_model_create(&model));
    mistaken_layer layer = {made, stc_model_add_parameter(model, STC_TYPE(STC_F32, 21, 16),
                                                          (stc_parameter_options){0}, "table")};
    stc_model_add_layer(model, mistaken_forward, &layer, sizeof layer, "layer");
    options.optimizer = stc_sgd(0.1);
    stc_status status = stc_trainer_create(model, batch, &options, &trainer);
    if (!status)
        status = stc_trainer_step(trainer, batch, NULL);
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return status;
}

Test(padding_free, what_would_go_wrong_in_silence_is_refused) {
    stc_batch batch = batch_number(0);
    stc_trainer_options options = flattened(true);
    EXPECT_ERROR(train_with(NO_DOCUMENTS, batch, options), STC_INVALID, "stc_batch_documents");
    EXPECT_ERROR(train_with(DROPOUT_OF_WEIGHTS, batch, options), STC_INVALID,
                 "dropout's input must begin with");
    EXPECT_ERROR(train_with(FEW_POSITIONS, batch, options), STC_INVALID,
                 "row 3 of the batch has 22 positions");
    EXPECT_OK(train_with(FEW_POSITIONS, batch_number(3), options));

    stc_batch_tensor tensors[] = {batch.tensors[0], batch.tensors[1], batch.tensors[2],
                                  batch.tensors[2]};
    tensors[3].name = "labels";
    EXPECT_ERROR(train_with(FEW_POSITIONS, (stc_batch){tensors, 4}, options), STC_INVALID,
                 "'labels' must be (rows, T, ...)");
    options.row_statistics.mean_length = NAN;
    EXPECT_ERROR(train_with(FEW_POSITIONS, batch, options), STC_INVALID, "row_statistics has");
    options = (stc_trainer_options){.most_evaluated_documents = -1};
    EXPECT_ERROR(train_with(FEW_POSITIONS, batch, options), STC_INVALID, "documents is -1");
    options = (stc_trainer_options){.padding_free = true};
    EXPECT_ERROR(train_with(FEW_POSITIONS, batch, options), STC_INVALID, "row_lengths");
    options = (stc_trainer_options){.balance_micro_batches = true};
    EXPECT_ERROR(train_with(FEW_POSITIONS, batch, options), STC_INVALID, "needs padding_free");
}
