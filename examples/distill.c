// Distils a frozen teacher into a student, as Hinton, Vinyals and Dean (2015) do. The student is a
// built-in backbone under a task of our own, and is written to student/ for transformers.
//
//     distill TEACHER STUDENT DATA [STEPS]       as in: distill runs/small/model tiny book.txt
#include <stagecoach/stagecoach.h>

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 8, TOKENS = 32 };

static const double temperature = 2, alpha = 0.9;

typedef struct head {
    stc_backbone backbone;
    stc_language_head language;
} head;

// alpha * T^2 * KL(softmax(teacher / T) || softmax(student / T)) + (1 - alpha) * cross-entropy
static void forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head *h = data;
    stc_value student = stc_logits(g, &h->language, stc_hidden_states(g, &h->backbone, tuple));
    stc_value teacher = stc_batch_input(g, "teacher"), targets = stc_batch_input(g, STC_TARGETS);

    stc_value log_p = stc_log_softmax(g, stc_scale(g, teacher, 1 / temperature), -1);
    stc_value log_q = stc_log_softmax(g, stc_scale(g, student, 1 / temperature), -1);
    stc_value terms = stc_multiply(g, stc_exp(g, log_p), stc_subtract(g, log_p, log_q));
    stc_value kl = stc_sum_over(g, terms, -1, false);

    stc_value is_real = stc_not_equal(g, targets, stc_scalar_like(g, targets, STC_IGNORE));
    stc_value soft = stc_sum(g, stc_where(g, is_real, kl, stc_scalar_like(g, kl, 0)));
    stc_value hard = stc_cross_entropy(g, student, targets);
    stc_add_loss(g, "soft", stc_scale(g, soft, alpha * temperature * temperature), STC_PER_TARGET,
                 STC_TARGETS);
    stc_add_loss(g, "hard", stc_scale(g, hard, 1 - alpha), STC_PER_TARGET, STC_TARGETS);
    stc_add_metric(g, "kl", soft, STC_PER_TARGET, STC_TARGETS);
    tuple->count = 0;
}

static void add_head(stc_language_model *model) {
    head h = {model->backbone, stc_add_language_head(model)};
    stc_model_add_layer(model->model, forward, &h, sizeof h, "head");
}

static const stc_task distillation = {.name = "distillation", .add_head = add_head};

typedef struct program {
    stc_language_model teacher, student;
    stc_tokenizer *tokenizer;
    stc_dataset *data;
    stc_trainer *teaching, *learning;
    stc_tensor logits; // the teacher's
    stc_batch_tensor tensors[3];
} program;

// The tokens and the targets of a batch, and the teacher's logits for them.
static stc_batch with_logits(program *p, stc_batch batch) {
    p->tensors[0] = batch.tensors[0];
    p->tensors[1] = batch.tensors[1];
    p->tensors[2] = (stc_batch_tensor){"teacher", p->logits.type, p->logits.data, 0};
    return (stc_batch){p->tensors, 3};
}

static stc_status start(program *p, const char *teacher, const char *student, const char *data) {
    stc_language_model_options distilled = {.task = &distillation};
    STC_TRY(stc_language_model_open(teacher, NULL, &p->teacher));
    STC_TRY(stc_language_model_open(student, &distilled, &p->student));
    STC_TRY(stc_tokenizer_open(p->teacher.folder.text, &p->tokenizer));
    stc_dataset_options rows = {ROWS, TOKENS, .tokenizer = p->tokenizer, .shuffle = true};
    STC_TRY(stc_dataset_open(&data, 1, &rows, &p->data));

    p->logits.type = STC_TYPE(STC_F32, ROWS, TOKENS, p->teacher.vocabulary);
    if (!(p->logits.data = malloc((size_t)stc_type_bytes(p->logits.type))))
        return stc_out_of_memory();

    // A trainer that only predicts holds no gradients and no optimizer state.
    stc_batch example = stc_dataset_example(p->data, ROWS);
    stc_trainer_options options = {.purpose = STC_PREDICT, .weights = p->teacher.weights};
    options.micro_batch_rows = ROWS / 2;
    options.device = stc_default_device();
    STC_TRY(stc_trainer_create(p->teacher.model, example, &options, &p->teaching));
    options.purpose = STC_TRAIN;
    options.weights = p->student.weights;
    options.optimizer = stc_adamw(1e-3);
    return stc_trainer_create(p->student.model, with_logits(p, example), &options, &p->learning);
}

static stc_status distil(program *p, int64_t steps) {
    for (int64_t step = 0; step < steps; step++) {
        stc_batch batch;
        stc_result result;
        STC_TRY(stc_dataset_batch(p->data, step * ROWS, ROWS, &batch));
        STC_TRY(stc_trainer_predict(p->teaching, batch, &p->logits, 1));
        STC_TRY(stc_trainer_step(p->learning, with_logits(p, batch), &result));
        if (step == 0 || step == steps - 1)
            printf("step %d: kl %.4f\n", (int)result.step,
                   result.metrics[0].sum / (double)result.metrics[0].count);
    }
    stc_export_options options = {.tokenizer = p->tokenizer};
    return stc_language_model_export(&p->student, p->learning, "student", &options);
}

int main(int argc, char **argv) {
    program p = {0};
    stc_status status = argc < 4 ? stc_fail(STC_INVALID, "give TEACHER STUDENT DATA [STEPS]")
                                 : start(&p, argv[1], argv[2], argv[3]);
    status = status ? status : distil(&p, argc > 4 ? strtol(argv[4], NULL, 10) : 500);
    if (status)
        fprintf(stderr, "%s\n", stc_status_message(status));

    stc_trainer_destroy(p.learning);
    stc_trainer_destroy(p.teaching);
    free(p.logits.data);
    stc_dataset_close(p.data);
    stc_tokenizer_destroy(p.tokenizer);
    stc_language_model_close(&p.student);
    stc_language_model_close(&p.teacher);
    stc_status_free(status);
    return status != STC_OK;
}
