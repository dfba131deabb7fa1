// Tasks and families that a program defines, on the public headers alone.
#include <stagecoach/ext/architecture.h>

#include "models/small.h"

#include <math.h>

SCRATCH_SUITE(own);

enum { ROWS = 4, TOKENS = 9, OUTPUTS = 3 };
static const int32_t lengths[ROWS] = {9, 4, 7, 2};

static stc_tensor weights_of(stc_trainer *trainer, const stc_model *model, const char *name) {
    stc_parameter parameter = stc_model_find_parameter(model, name);
    cr_assert(parameter.id, "%s", name);
    stc_tensor weights = lasting_tensor(stc_model_parameter(model, parameter)->type);
    EXPECT_OK(stc_trainer_read_weights(trainer, parameter, 0, stc_type_elements(weights.type),
                                       weights.data));
    return weights;
}

// ---- The language head, by hand ----

typedef struct by_logits {
    stc_backbone backbone;
    stc_language_head head;
} by_logits;

static void by_logits_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const by_logits *layer = data;
    stc_value logits = stc_logits(g, &layer->head, stc_hidden_states(g, &layer->backbone, tuple));
    stc_value losses = stc_cross_entropy_each(g, logits, stc_batch_input(g, STC_TARGETS), 0);
    stc_add_loss(g, "own", stc_sum(g, losses), STC_PER_TARGET, STC_TARGETS);
    tuple->count = 0;
}

static void add_by_logits(stc_language_model *model) {
    by_logits layer = {model->backbone, stc_add_language_head(model)};
    stc_model_add_layer(model->model, by_logits_forward, &layer, sizeof layer, "own");
}

Test(own, a_loss_on_the_logits_trains_as_the_built_in_one_does) {
    static const stc_task task = {.name = "own", .add_head = add_by_logits};
    stc_batch batch = ragged_batch(ROWS, lengths, TOKENS);
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_result results[2];
        for (int is_own = 0; is_own < 2; is_own++) {
            stc_language_model model;
            stc_language_model_options options = {.task = is_own ? &task : NULL};
            EXPECT_OK(open_small(families[family], "", &options, &model));
            stc_trainer *trainer =
                small_trainer(&model, batch, (stc_trainer_options){.ranks = 1 + is_own});
            for (int step = 0; step < 2; step++)
                EXPECT_OK(stc_trainer_step(trainer, batch, &results[is_own]));
            stc_trainer_destroy(trainer);
            stc_language_model_close(&model);
        }
        cr_expect_float_eq(results[1].loss, results[0].loss, 1e-5, "%s", families[family]);
        cr_expect_float_eq(results[1].gradient_norm, results[0].gradient_norm, 1e-4);
    }
}

// ---- A new head ----

typedef struct tagger {
    stc_backbone backbone;
    stc_projection tags;
} tagger;

static void tagger_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const tagger *layer = data;
    stc_value logits = stc_project(g, &layer->tags, stc_hidden_states(g, &layer->backbone, tuple));
    stc_add_loss(g, "size", stc_sum(g, stc_multiply(g, logits, logits)), STC_PER_ROW, NULL);
    tuple->count = 0;
}

static void add_tagger(stc_language_model *model) {
    stc_parameter_options fresh = {.deviation = 0.1, .optional = true};
    stc_type type = STC_TYPE(STC_F32, OUTPUTS, model->backbone.width);
    tagger layer = {model->backbone,
                    {.weight = stc_model_add_parameter(model->model, type, fresh, "score.weight")}};
    stc_model_add_layer(model->model, tagger_forward, &layer, sizeof layer, "tags");
}

// Its weight has the name of a classifier's, but no labels.
static const stc_task *const taggings[] = {
    &(const stc_task){.name = "tagging", .class_suffix = "ForTags", .add_head = add_tagger},
    &(const stc_task){.name = "tagging", .add_head = add_tagger},
};

static stc_trainer *trainer_of(const stc_language_model *model, stc_batch batch) {
    stc_trainer_options options = {.ranks = 2, .threads = 1, .optimizer = stc_sgd(0.01)};
    options.weights = model->weights;
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_create(model->model, batch, &options, &trainer));
    return trainer;
}

Test(own, a_new_head_starts_fresh_beside_loaded_weights_and_is_exported_with_them) {
    stc_batch batch = ragged_batch(ROWS, lengths, TOKENS);
    stc_language_model model;
    EXPECT_OK(open_small("llama", "", NULL, &model));
    stc_trainer *trainer = small_trainer(&model, batch, (stc_trainer_options){0});
    stc_tensor norm = weights_of(trainer, model.model, "model.norm.weight");
    EXPECT_OK(stc_language_model_export(&model, trainer, "base", NULL));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);

    for (int turn = 0; turn < 4; turn++) {
        stc_language_model_options options = {.task = taggings[turn / 2], .lora_rank = turn % 2};
        EXPECT_OK(stc_language_model_open("base", &options, &model));
        cr_expect_null(model.unused_tensor, "the untied language head is left out");
        EXPECT_ERROR(stc_language_model_export(&model, NULL, "tags", NULL), STC_INVALID, "draws");
        trainer = trainer_of(&model, batch);
        stc_tensor loaded = weights_of(trainer, model.model, "model.norm.weight");
        expect_close(&loaded, &norm, 0, "the backbone");
        stc_tensor fresh = weights_of(trainer, model.model, "score.weight");
        stc_result result, again;
        EXPECT_OK(stc_trainer_step(trainer, batch, &result));
        stc_tensor trained = weights_of(trainer, model.model, "score.weight");
        cr_expect_arr_neq(trained.data, fresh.data, (size_t)stc_type_bytes(fresh.type));
        EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
        EXPECT_OK(stc_language_model_export(&model, trainer, "tags", NULL));
        stc_trainer_destroy(trainer);
        stc_language_model_close(&model);

        options.lora_rank = 0;
        EXPECT_OK(stc_language_model_open("tags", &options, &model));
        trainer = trainer_of(&model, batch);
        EXPECT_OK(stc_trainer_evaluate(trainer, batch, &again));
        cr_expect_eq(again.loss, result.loss);
        stc_trainer_destroy(trainer);
        stc_language_model_close(&model);
    }
}

Test(own, a_task_that_does_not_suit_the_backbone_is_refused) {
    stc_language_model model;
    stc_language_model_options options = {.task = stc_find_task("masked")};
    EXPECT_ERROR(open_small("gpt2", "", &options, &model), STC_INVALID,
                 "a gpt2 model, which cannot take the task masked; it takes causal, ");
    options.task = &(stc_task){.name = "headless"};
    EXPECT_ERROR(open_small("gpt2", "", &options, &model), STC_INVALID, "add_head");
}

// ---- A family ----

static void bigram_forward(stc_graph *g, const void *table, stc_tuple *tuple) {
    stc_value weight = stc_use(g, *(const stc_parameter *)table);
    *tuple = (stc_tuple){1, {stc_embedding(g, weight, stc_batch_input(g, STC_INPUT_IDS))}};
}

static void build_bigram(stc_language_model *model) {
    model->vocabulary = stc_config_size(model->config, "vocab_size", 1, 1000);
    model->positions = 100;
    model->cache_rows = 0;
    stc_parameter table =
        stc_model_add_parameter(model->model, STC_TYPE(STC_F32, model->vocabulary, SMALL_WIDTH),
                                (stc_parameter_options){.deviation = 1}, "model.embed.weight");
    stc_model_add_layer(model->model, bigram_forward, &table, sizeof table, "embedding");
    model->backbone = (stc_backbone){SMALL_WIDTH, .deviation = 0.1, .tokens = {.weight = table}};
}

static const stc_architecture bigram = {
    .model_type = "bigram",
    .kind = STC_DECODER_ONLY,
    .class_prefix = "Bigram",
    .language_class = "ForCausalLM",
    .build = build_bigram,
    .optional_prefix = "model.",
    .blocks = "model.layers.",
    .embedding = "model.embed",
    .decoder = "lm_head",
    .head = "lm_head.weight",
};

static double bigram_loss(stc_batch batch, const float *embedding, const float *head) {
    const int32_t *ids = batch.tensors[0].data, *targets = batch.tensors[1].data;
    double sum = 0;
    int count = 0;
    for (int at = 0; at < ROWS * TOKENS; at++) {
        if (targets[at] == STC_IGNORE)
            continue;
        double total = 0;
        for (int token = 0; token < SMALL_VOCABULARY; token++) {
            double logit = 0;
            for (int c = 0; c < SMALL_WIDTH; c++)
                logit += embedding[ids[at] * SMALL_WIDTH + c] * head[token * SMALL_WIDTH + c];
            total += exp(logit);
            sum -= token == targets[at] ? logit : 0;
        }
        sum += log(total);
        count++;
    }
    return sum / count;
}

Test(own, a_family_takes_the_built_in_tasks_and_its_export_opens_again) {
    stc_batch batch = ragged_batch(ROWS, lengths, TOKENS);
    stc_language_model model;
    EXPECT_ERROR(open_small("bigram", "", NULL, &model), STC_INVALID, "model_type");
    stc_language_model_options options = {
        .architectures = (const stc_architecture *const[]){&bigram, NULL}, .replace_dropout = true};
    EXPECT_OK(open_small("bigram", "", &options, &model));
    stc_trainer *trainer = trainer_of(&model, batch);
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    double expected =
        bigram_loss(batch, weights_of(trainer, model.model, "model.embed.weight").data,
                    weights_of(trainer, model.model, "lm_head.weight").data);
    EXPECT_OK(stc_language_model_export(&model, trainer, "export", NULL));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);

    cr_expect(strstr(contents_of("export/config.json", NULL), "BigramForCausalLM"));
    EXPECT_OK(stc_language_model_open("export", &options, &model));
    trainer = trainer_of(&model, batch);
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
    cr_expect_float_eq(result.loss, expected, 1e-6);
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);

    options.task = stc_find_task("classify");
    EXPECT_OK(stc_language_model_open("export", &options, &model));
    cr_expect(stc_model_find_parameter(model.model, "score.weight").id);
    stc_language_model_close(&model);
}

static void build_nothing(stc_language_model *model) {
    (void)model;
}

Test(own, a_family_that_lacks_a_field_is_refused_by_its_name) {
    stc_architecture family;
    stc_language_model model;
    stc_language_model_options options = {.architectures =
                                              (const stc_architecture *const[]){&family, NULL}};
#define EXPECT_REFUSED(field, value, words)                                                        \
    family = bigram;                                                                               \
    family.field = value;                                                                          \
    EXPECT_ERROR(open_small("bigram", "", &options, &model), STC_INVALID, words)
    EXPECT_REFUSED(model_type, NULL, "needs a model_type");
    EXPECT_REFUSED(class_prefix, NULL, "needs its `class_prefix`");
    EXPECT_REFUSED(language_class, NULL, "needs its `language_class`");
    EXPECT_REFUSED(build, NULL, "needs its `build`");
    EXPECT_REFUSED(embedding, NULL, "needs its `embedding`");
    EXPECT_REFUSED(decoder, NULL, "needs its `decoder`");
    EXPECT_REFUSED(head, NULL, "needs its `head`");
    EXPECT_REFUSED(build, build_nothing, "must set vocabulary");
}
