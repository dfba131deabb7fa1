// Data with a few long records, and what a refusal for memory offers.
#include "cli/runs.h"

#include <stdio.h>

COMMAND_SUITE(long_record);

enum { RECORDS = 48, LONG_LINE = 31 };

#define MODEL "--model long.json --batch-size 16 --threads 1 "
#define OPTIONS MODEL "--data long.jsonl "

// Each record has some 20 bytes, but that on LONG_LINE has `longest`, as do `more` before it.
static void put_records(const char *path, int longest, int more) {
    FILE *file = fopen(path, "we");
    for (int line = 1; line <= RECORDS; line++) {
        bool is_long = line <= LONG_LINE && line >= LONG_LINE - more;
        fputs("{\"text\": \"", file);
        for (int at = 0; at < (is_long ? longest : 17 + line % 7); at++)
            fputc('a' + (at * line) % 26, file);
        fputs("\"}\n", file);
    }
    cr_assert_eq(fclose(file), 0);
}

static void put_model(int heads) {
    put_text("long.json",
             "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 32, "
             "\"intermediate_size\": 64, \"num_hidden_layers\": 2, \"num_attention_heads\": %d, "
             "\"max_position_embeddings\": 1024}",
             heads);
}

static void furnish(void) {
    put_model(2);
    put_records("long.jsonl", 601, 0);
    put_records("short.jsonl", 20, 0);
}

static double activations_of(const char *options) {
    return NUMBER_AT(
        stagecoach_json("plan " OPTIONS "--pp 2 --balance 3,3 --recompute never %s", options),
        "ranks.0.activation_bytes");
}

Test(long_record, it_needs_the_memory_of_one_long_row_and_the_layout_changes_no_bit) {
    furnish();
    double one = activations_of("--batch-size 1");
    cr_expect_eq(activations_of("--schedule gpipe"), one);
    cr_expect_eq(activations_of("--schedule 1f1b --seq-len 600"), one);

    static const char *const sizes[] = {"", "--micro-batch-size 1"};
    for (int i = 0; i < STC_COUNT(sizes); i++) {
        stagecoach_json("train " OPTIONS "--epochs 2 --pp 1 --overwrite --out reference %s",
                        sizes[i]);
        json_t *run = stagecoach_json("train " OPTIONS "--epochs 2 --pp 2 --balance 3,3 "
                                      "--schedule gpipe --recompute never --trace trace.json "
                                      "--trace-steps 1:6 --overwrite --out run %s",
                                      sizes[i]);
        cr_expect_eq(NUMBER_AT(run, "ranks.0.activation_bytes"), one);
        cr_expect(same_weights("run", "reference"));
        cr_expect_eq(stagecoach("timeline check trace.json").status, 0);
    }
    cr_expect(strstr(contents_of("trace.json", NULL), "\"empty\""));
}

#define GPIPE "--pp 2 --balance 3,3 --schedule gpipe --recompute never "
#define MANY MODEL "--data many.jsonl --micro-batch-size 1 " GPIPE

Test(long_record, more_than_a_few_run_alone_only_where_the_run_would_not_fit_otherwise) {
    furnish();
    put_records("many.jsonl", 601, 5);
    double one = activations_of("--batch-size 1");
    outcome roomy = stagecoach("train " MANY "--epochs 1 --out reference");
    cr_expect(roomy.status == 0 && !strstr(roomy.err, "alone"), "%s", roomy.err);
    json_t *plan = stagecoach_json("plan " MANY);
    cr_expect_gt(NUMBER_AT(plan, "ranks.0.activation_bytes"), 8 * one);

    double limit = 0.8 * NUMBER_AT(plan, "ranks.1.planned_bytes");
    outcome halved = stagecoach("plan " MANY "--memory-limit %.0f", limit);
    cr_expect(halved.status == 0 && strstr(halved.err, "more than 304 tokens"), "%s", halved.err);
    json_t *rare = stagecoach_json("plan " OPTIONS GPIPE); // it compiles fewer sizes
    limit = 1.1 * (NUMBER_AT(rare, "ranks.1.planned_bytes") -
                   NUMBER_AT(rare, "ranks.1.program_bytes")) +
            NUMBER_AT(plan, "ranks.1.program_bytes");
    json_t *run = stagecoach_json("train " MANY "--epochs 1 --memory-limit %.0f --out run", limit);
    cr_expect_leq(NUMBER_AT(run, "ranks.0.activation_bytes"), 2 * one);
    cr_expect(same_weights("run", "reference"));

    put_records("many.jsonl", 601, RECORDS / 2);
    must_fail(stagecoach("plan " MANY "--memory-limit %.0f", limit), 2, "too little");
    put_records("many.jsonl", 601, 5);
    limit += NUMBER_AT(run, "ranks.1.program_bytes"); // processes share no compiled model
    outcome ended =
        mpirun("-n 2 stagecoach train " MANY "--epochs 1 --memory-limit %.0f --out ranks", limit);
    cr_expect(ended.status == 0 && occurrences(ended.err, "stages alone") == 1, "%s", ended.err);
    cr_expect(same_weights("ranks", "reference"));
}

#define MANY_BY_DEFAULT MODEL "--data many.jsonl " GPIPE

Test(long_record, balanced_micro_batches_fit_in_as_little_and_keep_their_bits) {
    furnish();
    put_records("many.jsonl", 601, 5);
    json_t *roomy = stagecoach_json("train " MANY_BY_DEFAULT "--epochs 1 --out reference");
    cr_assert(json_is_true(value_at(roomy, "layout.balanced_micro_batches")));
    double limit = 0.5 * NUMBER_AT(roomy, "ranks.1.planned_bytes");
    json_t *run =
        stagecoach_json("train " MANY_BY_DEFAULT "--epochs 1 --memory-limit %.0f --out run", limit);
    cr_expect_leq(NUMBER_AT(run, "ranks.0.activation_bytes"), 2 * activations_of("--batch-size 1"));
    cr_expect(same_weights("run", "reference"));
}

// The options that follow `marker`, up to the end of that offer.
static const char *offer_in(outcome refused, const char *marker) {
    const char *start = strstr(refused.err, marker);
    cr_assert(refused.status == 2 && start, "%s", refused.err);
    start += strlen(marker);
    return scratch_keep(strndup(start, strcspn(start, ",.\n")));
}

Test(long_record, replicas_run_more_than_a_few_alone_only_where_that_changes_no_bit) {
    furnish();
    put_records("many.jsonl", 601, 5);
    double limit = 0.6 * NUMBER_AT(stagecoach_json("plan " MANY "--dp 2"), "ranks.2.planned_bytes");
    outcome refused = stagecoach("plan " MANY "--dp 2 --memory-limit %.0f", limit);
    must_fail(refused, 2, "with --exact");
    stagecoach_json("train " MANY "--dp 2 --exact --epochs 1 --out reference");
    outcome ended =
        stagecoach("train " MANY "--dp 2 --exact --epochs 1 --memory-limit %.0f --out run", limit);
    cr_expect(ended.status == 0 && strstr(ended.err, "stages alone"), "%s", ended.err);
    cr_expect(same_weights("run", "reference"));

    // Each process compiles the model for itself. With more than one slice, that would take more of
    // so small a limit than the long rows give back.
    put_model(1);
    must_fail(mpirun("-n 4 stagecoach train " MANY "--memory-limit %.0f --out ranks", limit), 2,
              "with --exact");
}

Test(long_record, a_refusal_names_it_and_offers_the_longest_rows_that_fit) {
    static const char *const commands[] = {"plan " OPTIONS "--pp 1 --memory-limit 5200K",
                                           "train " OPTIONS "--pp 1 --memory-limit 5200K --steps 1",
                                           "eval " OPTIONS "--pp 1 --memory-limit 1500K"};
    furnish();
    for (int index = 0; index < STC_COUNT(commands); index++) {
        outcome refused = stagecoach("%s", commands[index]);
        must_fail(refused, 2, "Rows have 600 tokens because of the record at long.jsonl, line 31");
        int length = atoi(offer_in(refused, "with --seq-len "));
        cr_expect_eq(stagecoach("%s --seq-len %d", commands[index], length).status, 0);
        outcome longer = stagecoach("%s --seq-len %d", commands[index], 2 * length);
        must_fail(longer, 2, "too little");
        cr_expect(!strstr(longer.err, "the record"), "%s", longer.err);
    }
}

Test(long_record, the_rows_that_are_offered_follow_the_lengths_that_the_records_then_have) {
    static const char line[] = "plan " MANY_BY_DEFAULT "--memory-limit 7400K";
    furnish();
    put_records("many.jsonl", 601, 5);
    cr_expect_str_eq(offer_in(stagecoach("%s", line), "with --seq-len "), "256");
    cr_expect_eq(stagecoach("%s --seq-len 256", line).status, 0);
    must_fail(stagecoach("%s --seq-len 512", line), 2, "too little");
}

Test(long_record, where_balanced_micro_batches_do_not_fit_single_rows_are_offered_once) {
    static const char line[] = "plan " MODEL "--data many.jsonl --pp 1 --recompute never";
    furnish();
    put_records("many.jsonl", 601, 5);
    for (int rows = 2; rows >= 1; rows--) {
        json_t *plan = stagecoach_json("%s --micro-batch-size %d", line, rows);
        double limit = 1.02 * NUMBER_AT(plan, "ranks.0.planned_bytes");
        outcome refused = stagecoach("%s --batch-size 32 --memory-limit %.0f", line, limit);
        must_fail(refused, 2, rows == 1 ? "a micro-batch size of 1" : "--micro-batch-size 1");
        cr_expect_eq(occurrences(refused.err, "--micro-batch-size 1"), rows - 1, "%s", refused.err);
    }
}

Test(long_record, where_the_weights_are_too_large_a_refusal_offers_lora) {
    static const char *const gpus[][2] = {{"60G", "--lora-rank 16"},
                                          {"16G", "--lora-rank 16 --quantize nf4"}};
    put_text("8b.json", LLAMA_8B_CONFIG);
    for (int index = 0; index < STC_COUNT(gpus); index++) {
        static const char line[] =
            "plan --model 8b.json --batch-size 1 --seq-len 2048 --gpu h100-80gb --gpu-memory";
        const char *offer = offer_in(stagecoach("%s %s", line, gpus[index][0]),
                                     "Beyond the layout, it would fit with ");
        cr_expect_str_eq(offer, gpus[index][1]);
        cr_expect_eq(stagecoach("%s %s %s", line, gpus[index][0], offer).status, 0);
    }
}

Test(long_record, a_refusal_offers_the_cheapest_recomputation_that_fits) {
    static const char *const modes[] = {"selective", "except-last"};
    furnish();
    for (int index = 0; index < STC_COUNT(modes); index++) {
        json_t *plan = stagecoach_json("plan " OPTIONS "--pp 1 --micro-batch-size 8 --recompute %s",
                                       modes[index]);
        outcome refused =
            stagecoach("plan " OPTIONS "--pp 1 --micro-batch-size 8 --recompute never "
                       "--memory-limit %.0f",
                       1.02 * NUMBER_AT(plan, "ranks.0.planned_bytes"));
        cr_expect_str_eq(offer_in(refused, "It would fit with recompute "), modes[index]);
    }
}

Test(long_record, on_a_gpu_shorter_rows_are_offered_with_the_micro_batches_that_were_planned) {
    static const char line[] =
        "plan --model 8b.json --lora-rank 16 --quantize nf4 --recompute never "
        "--gpu rtx4090-24gb --seq-len 8192";
    put_text("8b.json", LLAMA_8B_CONFIG);
    const char *offer = offer_in(stagecoach("%s", line), "Beyond the layout, it would fit with ");
    cr_expect_str_eq(offer, "--seq-len 2048 --micro-batch-size 1");
    cr_expect_eq(stagecoach("%s %s", line, offer).status, 0);
}

Test(long_record, processes_train_and_refuse_as_threads_do) {
    static const char line[] = "train " OPTIONS "--epochs 1 --pp 2 --dp 2 --shard full";
    furnish();
    outcome ended = mpirun("-n 4 stagecoach %s --out run", line);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    stagecoach_json("%s --out reference", line);
    cr_expect(same_weights("run", "reference"));
    ended = mpirun("-n 2 stagecoach train " OPTIONS "--pp 2 --memory-limit 5000K --out refused");
    cr_expect(occurrences(ended.err, "with --seq-len ") == 1 && strstr(ended.err, "line 31"), "%s",
              ended.err);
}

Test(long_record, a_refusal_offers_nothing_that_would_not_help) {
    furnish();
    outcome hopeless = stagecoach("plan " OPTIONS "--pp 1 --memory-limit 20K");
    must_fail(hopeless, 2, "No one change");
    cr_expect(!strstr(hopeless.err, "would fit"), "%s", hopeless.err);
    outcome strict = stagecoach("plan " OPTIONS "--pp 1 --memory-limit 5200K --overlong error");
    must_fail(strict, 2, "line 31");
    cr_expect(!strstr(strict.err, "--seq-len"), "%s", strict.err);
}

Test(long_record, a_refusal_offers_lora_and_quantizing_only_of_weights_that_may_be_trained_ones) {
    static const char rest[] = "--data short.jsonl --batch-size 1 --threads 1 --pp 1 --steps 1";
    furnish();
    put_text("wide.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_embd\": 256, "
                          "\"n_head\": 2, \"n_layer\": 1, \"n_positions\": 32}");
    stagecoach_json("train --model wide.json %s --out first", rest);
    outcome fresh = stagecoach("train --model wide.json %s --memory-limit 12M", rest);
    must_fail(fresh, 2, "too little");
    cr_expect(!strstr(fresh.err, "--lora-rank"), "%s", fresh.err);
    must_fail(stagecoach("train --model first/model %s --memory-limit 12M", rest), 2,
              "--lora-rank 16");

    static const char line[] =
        "generate --model first/model --max-new-tokens 2 --threads 1 --pp 1 --memory-limit 3M";
    const char *offer = offer_in(stagecoach("%s", line), "Beyond the layout, it would fit with ");
    cr_expect_str_eq(offer, "--quantize nf4");
    cr_expect_eq(stagecoach("%s %s", line, offer).status, 0);
}

Test(long_record, a_refusal_offers_one_thread_and_not_the_ranks_that_it_has) {
    furnish();
    double bytes = NUMBER_AT(stagecoach_json("plan " OPTIONS "--pp 1 --recompute always"),
                             "ranks.0.planned_bytes");
    outcome refused = stagecoach(
        "plan " OPTIONS "--pp 1 --recompute always --threads 4 --memory-limit %.0f", bytes);
    must_fail(refused, 2, "It would fit with one thread for each rank");
    cr_expect(!strstr(refused.err, "1 ranks"), "%s", refused.err);
}

Test(long_record, one_in_the_held_out_data_is_named_before_the_first_step) {
    static const char line[] = "train " MODEL "--data short.jsonl --val-data long.jsonl --steps 1 "
                               "--pp 1 --memory-limit 3400K --out run";
    furnish();
    outcome refused = stagecoach("%s", line);
    must_fail(refused, 2, "--val-data: this batch is too large to run beside training");
    cr_expect(strstr(refused.err, "long.jsonl, line 31") && !exists("run"), "%s", refused.err);
    cr_expect_eq(stagecoach("%s %s", line, offer_in(refused, "It would fit with ")).status, 0);
}
