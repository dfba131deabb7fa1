// A classifier's predictions are what its loss and its accuracy are made of.
#include <stagecoach/ext/architecture.h>

#include "models/small.h"

#include <math.h>

SCRATCH_SUITE(classify);

enum { ROWS = 5, CLASSES = 3 };
static const int labels[ROWS] = {2, 0, 1, 1, 0};

typedef struct classifier {
    stc_language_model model;
    stc_tokenizer *tokenizer;
    stc_dataset *data;
    stc_batch batch;
    stc_trainer *trainer;

    // Given by some tests.
    const stc_architecture *const *architectures;
    bool pads_by_tokenizer;
} classifier;

static void open_tokenizer(classifier *c) {
    EXPECT_OK(stc_tokenizer_open("bytes", &c->tokenizer));
    if (!c->pads_by_tokenizer)
        return;
    EXPECT_OK(stc_tokenizer_save(c->tokenizer, "."));
    stc_tokenizer_destroy(c->tokenizer);
    put_text("tokenizer_config.json", "{\"eos_token\": \".\"}");
    EXPECT_OK(stc_tokenizer_open(".", &c->tokenizer));
    cr_assert_eq(stc_tokenizer_role(c->tokenizer, STC_TOKEN_END), '.');
}

// The padding token is a full stop, which some texts end with, and one is made of.
static void open_classifier(const char *family, int outputs, classifier *c) {
    static const char *const names[] = {"a", "b", "c"};
    put_text("records.jsonl",
             "{\"text\": \"a coach\", \"label\": 2}\n{\"text\": \"the. inn..\", \"label\": 0}\n"
             "{\"text\": \"x\", \"text_pair\": \"night mail\", \"label\": 1}\n"
             "{\"text\": \"..\", \"label\": 1}\n{\"text\": \"oats\", \"label\": 0}\n");
    stc_classify_options asked = {.labels = names, .label_count = outputs};
    stc_language_model_options options = {.task = stc_find_task("classify"),
                                          .task_options = &asked,
                                          .architectures = c->architectures};
    const char *changes =
        c->pads_by_tokenizer ? "\"vocab_size\": 256" : "\"vocab_size\": 256, \"pad_token_id\": 46";
    EXPECT_OK(open_small(family, changes, &options, &c->model));
    open_tokenizer(c);
    stc_dataset_options data = {ROWS, .tokenizer = c->tokenizer, .format = options.task->format,
                                .format_context = &c->model};
    EXPECT_OK(stc_dataset_open((const char *[]){"records.jsonl"}, 1, &data, &c->data));
    EXPECT_OK(stc_dataset_batch(c->data, 0, ROWS, &c->batch));
    c->trainer = small_trainer(
        &c->model, c->batch,
        (stc_trainer_options){
            .ranks = 2, .micro_batch_rows = 2, .row_lengths = STC_LENGTHS, .padding_free = true});
}

static void close_classifier(classifier *c) {
    stc_trainer_destroy(c->trainer);
    stc_dataset_close(c->data);
    stc_tokenizer_destroy(c->tokenizer);
    stc_language_model_close(&c->model);
}

Test(classify, the_loss_and_the_accuracy_are_those_of_the_predicted_logits) {
    for (int turn = 0; turn < 2 * FAMILY_COUNT; turn++) {
        int family = turn / 2;
        classifier c = {.pads_by_tokenizer = turn % 2};
        open_classifier(families[family], CLASSES, &c);
        float logits[ROWS][CLASSES];
        stc_tensor output = {STC_TYPE(STC_F32, ROWS, CLASSES), logits};
        EXPECT_OK(stc_trainer_predict(c.trainer, c.batch, &output, 1));
        double loss = 0, right = 0;
        for (int row = 0; row < ROWS; row++) {
            const float *x = logits[row];
            loss += logf(expf(x[0]) + expf(x[1]) + expf(x[2])) - x[labels[row]];
            right += x[labels[row]] == fmaxf(x[0], fmaxf(x[1], x[2]));
        }
        stc_result result;
        EXPECT_OK(stc_trainer_evaluate(c.trainer, c.batch, &result));
        cr_expect_float_eq(result.loss, loss / ROWS, 1e-5, "%s", families[family]);
        cr_assert_eq(result.metric_count, 1);
        cr_expect(result.metrics[0].sum == right && result.metrics[0].count == ROWS);
        close_classifier(&c);
    }
}

Test(classify, one_output_is_a_score_with_a_squared_error) {
    for (int family = 0; family < FAMILY_COUNT; family++) {
        classifier c = {0};
        open_classifier(families[family], 1, &c);
        float scores[ROWS];
        stc_tensor output = {STC_TYPE(STC_F32, ROWS, 1), scores};
        EXPECT_OK(stc_trainer_predict(c.trainer, c.batch, &output, 1));
        double loss = 0;
        for (int row = 0; row < ROWS; row++)
            loss += pow((double)scores[row] - labels[row], 2);
        stc_result result;
        EXPECT_OK(stc_trainer_evaluate(c.trainer, c.batch, &result));
        cr_expect_float_eq(result.loss, loss / ROWS, 1e-5, "%s", families[family]);
        cr_expect_eq(result.metric_count, 0);
        close_classifier(&c);
    }
}

Test(classify, an_encoder_with_no_pooler_is_read_at_its_first_token) {
    stc_architecture bare = *stc_architectures()[0];
    cr_assert_str_eq(bare.model_type, "bert");
    bare.pooler = NULL;
    classifier c = {.architectures = (const stc_architecture *const[]){&bare, NULL}};
    open_classifier("bert", CLASSES, &c);
    cr_expect_eq(((const int32_t *)c.batch.tensors[1].data)[0], labels[0]);
    close_classifier(&c);
}

Test(classify, a_classifier_cannot_generate) {
    stc_language_model model;
    stc_language_model_options options = {.task = stc_find_task("classify"), .cache_rows = 1};
    EXPECT_OK(open_small("llama", "", &options, &model));
    stc_generation *generation = NULL;
    EXPECT_ERROR(stc_generation_create(&model, 1, &generation), STC_INVALID, "the task classify");
    stc_language_model_close(&model);
}
