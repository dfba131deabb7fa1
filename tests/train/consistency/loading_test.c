// Ranks of a world that each read only their rows of a data set.
#include "io/data/reading.h"
#include "io/data/row.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

DATA_SUITE(loading);

enum { RANKS = 8, REPLICAS = 4, ROWS = 14, ROW_LENGTH = 24, STEPS = 3, RECORDS = 90 };

typedef struct findings {
    double figures[STEPS + 1][4]; // of each step, and of an evaluation
    float weights[64];
    pthread_t caller;
    atomic_int rows_read, rows_waited_for;
} findings;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
stc_status __real_stc_row_read(const stc_mixture *mixture, stc_cursor *cursor, int64_t epoch,
                               int64_t index, stc_row out_row);

stc_status __wrap_stc_row_read(const stc_mixture *mixture, stc_cursor *cursor, int64_t epoch,
                               int64_t index, stc_row out_row) {
    findings *f = mixture->options->context;
    f->rows_read++;
    f->rows_waited_for += pthread_equal(f->caller, pthread_self()) != 0;
    return __real_stc_row_read(mixture, cursor, epoch, index, out_row);
}
// NOLINTEND(bugprone-reserved-identifier)

typedef struct trial {
    const char *path;
    bool masked, pack, padding_free, balanced;
    int tp, cp;    // one of them may be 2, in place of the two pipeline ranks
    bool in_a_run; // with LoRA, so that evaluation shares the rows out otherwise than training

    const stc_tokenizer *tokenizer;
    findings *findings; // by rank
} trial;

static stc_status take_steps(stc_trainer *trainer, stc_dataset *dataset, bool whole, findings *f) {
    for (int step = 0; step <= STEPS; step++) {
        stc_mode mode = step < STEPS ? STC_TRAIN : STC_EVALUATE;
        int64_t first = (int64_t)step * ROWS;
        stc_batch batch;
        stc_result result = {0};
        STC_TRY(whole ? stc_dataset_batch(dataset, first, ROWS, &batch)
                      : stc_trainer_load_batch(trainer, mode, dataset, first, ROWS, &batch));
        STC_TRY((step < STEPS ? stc_trainer_step : stc_trainer_evaluate)(trainer, batch, &result));
        const double figures[] = {result.loss, result.gradient_norm, result.model_flops,
                                  (double)result.terms[0].count};
        memcpy(f->figures[step], figures, sizeof figures);
    }
    return stc_trainer_read_weights(trainer, (stc_parameter){1}, 0, STC_COUNT(f->weights),
                                    f->weights);
}

typedef struct source {
    stc_trainer *trainer;
    stc_dataset *dataset;
} source;

static stc_status get_batch(void *context, int64_t step, stc_batch *out_batch) {
    const source *from = context;
    return stc_trainer_load_batch(from->trainer, STC_TRAIN, from->dataset, (step - 1) * ROWS, ROWS,
                                  out_batch);
}

// A run that keeps one step tries its last update on a training batch. It has no example of that.
static stc_status take_run(stc_group *world, stc_trainer *trainer, stc_dataset *dataset) {
    stc_loop_options loop = {
        .steps = STEPS, .data = {get_batch, &(source){trainer, dataset}, NULL}, .keep = 1};
    stc_run *run = NULL;
    STC_TRY(stc_run_open(&(stc_run_options){.folder = "run", .world = world}, &run));
    stc_status status = stc_run_train(run, trainer, &loop);
    stc_run_close(run);
    return status;
}

static stc_status train(stc_group *world, const trial *t, stc_dataset *dataset, findings *f) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    stc_trainer_options options = {.world = world,
                                   .ranks = t->tp || t->cp ? 1 : RANKS / REPLICAS,
                                   .tensor_parallel = t->tp ? t->tp : 1,
                                   .context_parallel = t->cp ? t->cp : 1,
                                   .replicas = REPLICAS,
                                   .threads = 1,
                                   .scheduler = stc_scheduler_find("1f1b"),
                                   .micro_batch_rows = 3,
                                   .row_lengths = facts.records ? STC_LENGTHS : NULL,
                                   .padding_free = t->padding_free,
                                   .balance_micro_batches = t->balanced,
                                   .row_statistics = facts.row_statistics,
                                   .optimizer = stc_sgd(0.1)};
    stc_language_model model = {0};
    stc_trainer *trainer = NULL;
    stc_status status =
        stc_language_model_open(t->masked ? "bert.json" : "gpt2.json",
                                &(stc_language_model_options){.lora_rank = t->in_a_run}, &model);
    if (!status)
        status =
            stc_trainer_create(model.model, stc_dataset_example(dataset, ROWS), &options, &trainer);
    if (!status)
        status = t->in_a_run ? take_run(world, trainer, dataset)
                             : take_steps(trainer, dataset, !world, f);
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);
    return status;
}

// With no world, it reads whole batches for ranks that are threads.
static stc_status run_rank(stc_group *world, void *context) {
    const trial *t = context;
    findings *f = &t->findings[world ? stc_group_rank(world) : RANKS];
    f->caller = pthread_self();
    stc_dataset_options options = {.batch_rows = ROWS,
                                   .row_length = ROW_LENGTH,
                                   .tokenizer = t->tokenizer,
                                   .masked = t->masked,
                                   .pack = t->pack,
                                   .shuffle = true,
                                   .context = f};
    stc_dataset *dataset = NULL;
    STC_TRY(stc_dataset_open(&t->path, 1, &options, &dataset));
    stc_status status = train(world, t, dataset, f);
    stc_dataset_close(dataset);
    return status;
}

static void put_files(void) {
    put_json("gpt2.json", "{'model_type': 'gpt2', 'vocab_size': 300, 'n_positions': 32, "
                          "'n_embd': 8, 'n_layer': 1, 'n_head': 2}");
    put_json("bert.json", "{'model_type': 'bert', 'vocab_size': 300, 'max_position_embeddings': "
                          "32, 'hidden_size': 8, 'intermediate_size': 8, 'num_hidden_layers': 1, "
                          "'num_attention_heads': 2}");
    FILE *text = fopen("text.txt", "w"), *records = fopen("records.jsonl", "w");
    cr_assert(text && records);
    for (int record = 0; record < RECORDS; record++) {
        const char *words = &"a b c a a b c c b a b b c a c b a a c b"[2 * (size_t)(record % 7)];
        fprintf(text, "%.*s ", 1 + record % 11, words);
        fprintf(records, "{\"text\": \"%.*s\"}\n", 1 + record * record % 23, words);
    }
    cr_assert(fclose(text) == 0 && fclose(records) == 0);
}

static void expect_own_rows(trial t) {
    put_files();
    findings found[RANKS + 1] = {0};
    t.findings = found;
    t.tokenizer = t.masked ? wordpiece_tokenizer() : byte_tokenizer();
    must_succeed(run_rank(NULL, &t));
    must_succeed(stc_run_ranks(RANKS, 60, run_rank, &t));
    const findings *whole = &found[RANKS];
    int read = 0, waited_for = 0;
    for (const findings *f = found; f < found + RANKS; f++) {
        cr_expect_arr_eq(f->figures, whole->figures, sizeof f->figures);
        cr_expect_arr_eq(f->weights, whole->weights, sizeof f->weights);
        cr_expect_lt(f->rows_read, whole->rows_read / 2);
        read += f->rows_read;
        waited_for += f->rows_waited_for;
    }

    // Each pipeline rank's replicas read every row once, and all but the first batch ahead of time.
    cr_expect_eq(whole->rows_read, (STEPS + 2) * ROWS);
    cr_expect_eq(read, RANKS / REPLICAS * whole->rows_read);
    cr_expect_eq(waited_for, RANKS / REPLICAS * ROWS);
}

Test(loading, a_stream) {
    expect_own_rows((trial){.path = "text.txt"});
}

Test(loading, a_masked_stream) {
    expect_own_rows((trial){.path = "text.txt", .masked = true});
}

Test(loading, padded_records) {
    expect_own_rows((trial){.path = "records.jsonl"});
}

Test(loading, masked_records_end_to_end) {
    expect_own_rows((trial){.path = "records.jsonl", .masked = true, .padding_free = true});
}

Test(loading, balanced_records) {
    expect_own_rows((trial){.path = "records.jsonl", .padding_free = true, .balanced = true});
}

Test(loading, packed_and_balanced_records) {
    expect_own_rows(
        (trial){.path = "records.jsonl", .pack = true, .padding_free = true, .balanced = true});
}

Test(loading, balanced_records_under_tensor_parallelism) {
    expect_own_rows(
        (trial){.path = "records.jsonl", .padding_free = true, .balanced = true, .tp = 2});
}

Test(loading, a_stream_under_context_parallelism) {
    expect_own_rows((trial){.path = "text.txt", .cp = 2});
}

Test(loading, a_run_that_evaluates_a_training_batch_gets_the_rows_for_that) {
    put_files();
    findings found[RANKS] = {0};
    trial t = {.path = "records.jsonl",
               .padding_free = true,
               .balanced = true,
               .in_a_run = true,
               .tokenizer = byte_tokenizer(),
               .findings = found};
    must_succeed(stc_run_ranks(RANKS, 60, run_rank, &t));
}
