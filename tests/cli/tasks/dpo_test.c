// --task dpo, as a user runs it.
#include "cli/runs.h"

#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { PAIRS = 13 };

// Replies of uneven lengths. The chosen ones count up, and the rejected ones are letters.
static void put_pairs(const char *path, int first, int count) {
    FILE *file = fopen(path, "we");
    for (int pair = first; pair < first + count; pair++)
        fprintf(file, "{\"prompt\": \"%d:\", \"chosen\": \"%.*s\", \"rejected\": \"%.*s\"}\n", pair,
                1 + pair * 7 % 12, "123456789012", 1 + pair * 5 % 11, "abcdefghijk");
    fclose(file);
}

// It leaves the folder "start" with a GPT-2 of 16 positions, whose config has dropout.
static void enter(void) {
    command_enter();
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 16, "
                            "\"n_embd\": 32, \"n_head\": 4, \"n_layer\": 2}");
    stagecoach_json(TRAIN "--steps 1 --threads 1 --pp 1 --save-every never --out base");
    cr_assert_eq(rename("base/model", "start"), 0);
    put_pairs("pairs.jsonl", 0, PAIRS);
    put_pairs("held-out.jsonl", 20, 4);
}

TestSuite(dpo, .init = enter, .fini = command_leave);

#define JOB "--model start --data pairs.jsonl --batch-size 5 --micro-batch-size 2 --threads 1 "
#define RUN "train " JOB "--val-data held-out.jsonl --lr 1e-3 --lr-schedule constant "

static void expect_a_start_at_the_reference(const char *options) {
    json_t *lines = json_lines_in_file("run/metrics.jsonl");
    cr_expect_float_eq(NUMBER_AT(lines, "0.loss"), log(2), 1e-7, "%s", options);
    cr_expect(NUMBER_AT(lines, "0.margin") == 0 && NUMBER_AT(lines, "0.accuracy") == 0, "%s",
              options);
    cr_expect_gt(NUMBER_AT(lines, "2.margin"), 0, "%s", options);
}

Test(dpo, pairs_choose_the_task_and_the_model_learns_to_prefer_the_chosen) {
    outcome ran = stagecoach(RUN "--epochs 2 --out run");
    cr_assert_eq(ran.status, 0, "%s", ran.err);
    cr_expect(strstr(ran.err, "step 0  val_loss 0.6931"), "%s", ran.err);
    cr_expect(strstr(ran.err, "reference 3/3") &&
                  strstr(ran.err, "margin 0.0000  accuracy 0.0000") &&
                  strstr(ran.err, "  val_accuracy 1.0000") && strstr(ran.err, "pairs/s"),
              "%s", ran.err);
    cr_expect(strstr(ran.out, "\naccuracy  1.0000\n") && strstr(ran.out, "\nval_margin  "), "%s",
              ran.out);
    expect_a_start_at_the_reference("");
    json_t *summary = json_in_file("run/summary.json");
    cr_expect_eq(NUMBER_AT(summary, "tokens"), 2 * PAIRS);
    cr_expect(same_contents("start/config.json", "run/model/config.json"));

    const char *line = "eval --model run/model --data held-out.jsonl --reference start";
    json_t *scored = stagecoach_json("%s", line);
    cr_expect_float_eq(NUMBER_AT(scored, "margin"), NUMBER_AT(summary, "metrics.val_margin"), 1e-6);
    cr_expect_float_eq(NUMBER_AT(stagecoach_json("%s --dpo-beta 0.5", line), "margin"),
                       5 * NUMBER_AT(scored, "margin"), 1e-5);
    cr_expect(strstr(stagecoach("%s", line).out, "\naccuracy    1.0000\n"));
    stagecoach_json("generate --model run/model --prompt 1 --max-new-tokens 2");
}

Test(dpo, the_defaults_are_those_of_trl_and_dropout_comes_on_only_if_it_is_asked_for) {
    json_t *summary = stagecoach_json("train " JOB "--steps 1 --dropout 0.2 --out run");
    cr_expect(NUMBER_AT(summary, "options.lr") == 1e-6 &&
              NUMBER_AT(summary, "options.dpo_beta") == 0.1);
    cr_expect_neq(NUMBER_AT(summary, "metrics.margin"), 0);
}

Test(dpo, the_first_step_matches_its_reference_to_the_bit_however_it_is_run) {
    static const char *const ways[] = {
        "--precision bf16 --pp 2 --recompute always",
        "--precision fp16 --dp 2 --shard full",
        "--tp 2 --cp 2 --recompute selective",
        "--lora-rank 2 --lora-dropout 0.1 --quantize nf4",
    };
    for (int way = 0; way < STC_COUNT(ways); way = grid_next(way)) {
        stagecoach_json(RUN "--steps 4 --out run --overwrite %s", ways[way]);
        expect_a_start_at_the_reference(ways[way]);
    }
}

Test(dpo, no_layout_changes_a_byte) {
    static const char *const layouts[] = {
        "--pp 2 --schedule zbv",
        "--pp 3 --schedule gpipe --recompute always --threads 2",
        "--exact --pp 2 --dp 2 --shard full",
        "--exact --pp 1 --tp 2 --cp 2",
    };
    stagecoach_json(RUN "--epochs 1 --pp 1 --dp 1 --out plain");
    stagecoach_json(RUN "--epochs 1 --pp 1 --dp 1 --exact --out exact");
    for (int index = 0; index < STC_COUNT(layouts); index = grid_next(index)) {
        stagecoach_json(RUN "--epochs 1 --out run --overwrite %s", layouts[index]);
        expect_same_run("run", strstr(layouts[index], "--exact") ? "exact" : "plain");
    }
}

Test(dpo, nor_do_processes) {
    stagecoach_json(RUN "--steps 4 --exact --pp 1 --dp 1 --out whole");
    outcome ran =
        mpirun("-n 2 stagecoach " RUN "--steps 1 --exact --dp 2 --eval-every 4 --out run");
    cr_assert_eq(ran.status, 0, "%s", ran.err);
    ran = mpirun("-n 2 stagecoach train --resume --steps 4 --out run");
    cr_assert_eq(ran.status, 0, "%s", ran.err);
    cr_expect(same_weights("run", "whole"));
}

Test(dpo, a_resumed_run_has_its_scores_in_its_step_and_needs_no_starting_model) {
    stagecoach_json(RUN "--steps 5 --save-every 2 --keep 9 --pp 1 --out whole");
    cr_assert_eq(rename("start", "gone"), 0);
    copy_as_killed("whole", "run", 2);
    stagecoach_json("train --resume --pp 2 --out run");
    expect_same_run("run", "whole");
}

Test(dpo, a_run_that_is_made_longer_scores_its_new_pairs_with_the_starting_model) {
    static const char *const starts[] = {"--model config.json", "--lora-rank 2", ""};
    for (int index = 0; index < STC_COUNT(starts); index = grid_next(index)) {
        stagecoach_json(RUN "--steps 4 --eval-every 1 --out whole --overwrite %s", starts[index]);
        outcome first =
            stagecoach(RUN "--steps 1 --eval-every 1 --out run --overwrite %s", starts[index]);
        cr_expect(strstr(first.err, "reference 1/1"), "%s", first.err);
        outcome second = stagecoach("train --resume --steps 4 --pp 2 --out run");
        cr_assert(second.status == 0 && strstr(second.err, "reference 2/2"), "%s", second.err);
        expect_same_run("run", "whole");
    }
}

Test(dpo, which_it_finds_from_another_directory_too) {
    stagecoach_json(RUN "--steps 1 --out run");
    must_run("mkdir", "elsewhere");
    cr_assert_eq(chdir("elsewhere"), 0);
    outcome ran = stagecoach("train --resume --steps 2 --out ../run");
    cr_assert_eq(chdir(".."), 0);
    cr_expect(ran.status == 0 && strstr(ran.err, "/start is loaded again"), "%s", ran.err);
}

Test(dpo, new_data_is_scored_by_the_starting_model_or_not_at_all) {
    stagecoach_json(RUN "--steps 3 --out run");
    put_pairs("pairs.jsonl", 1, PAIRS);
    put_pairs("held-out.jsonl", 30, 4);
    const char *line = "train --resume --steps 4 --allow-change data --out run";
    cr_assert_eq(rename("start", "moved"), 0);
    outcome gone = stagecoach("%s", line);
    cr_expect(gone.status == 2 && strstr(gone.err, "it needs the model that it started from"));
    must_run("cp", "-r run/model start");
    outcome replaced = stagecoach("%s", line);
    cr_expect(replaced.status == 2 && strstr(replaced.err, "start is no longer that model"));

    json_t *summary = stagecoach_json("%s --model moved", line);
    json_t *scored =
        stagecoach_json("eval --model run/model --data held-out.jsonl --reference moved");
    cr_expect_float_eq(NUMBER_AT(summary, "metrics.val_margin"), NUMBER_AT(scored, "margin"), 1e-6);
}

Test(dpo, nor_by_the_same_files_under_options_that_make_another_model_of_them) {
    stagecoach_json(RUN "--steps 1 --lora-rank 2 --out adapter");
    stagecoach_json(RUN "--steps 1 --model adapter/model --out run");
#define LONGER "train --resume --steps 2 --allow-change quantize,lora-alpha "
    outcome quantized = stagecoach(LONGER "--out adapter --quantize nf4");
    cr_expect(quantized.status == 2 && strstr(quantized.err, "another --quantize"));
    outcome scaled = stagecoach(LONGER "--out run --lora-alpha 50");
    cr_expect(scaled.status == 2 && strstr(scaled.err, "or --lora-alpha"));
    stagecoach_json(LONGER "--out run");
    stagecoach_json(LONGER "--out adapter --lora-alpha 50");
}

// Each start then scores one batch.
#define HURRIED "--time-limit 0.001 --eval-every 1 --resume --out run "

static void expect_a_stop_while_scoring(outcome ran, const char *progress) {
    cr_expect(ran.status == 0 && strstr(ran.err, progress) &&
                  strstr(ran.err, "stopped by --time-limit while the reference scored") &&
                  !strstr(ran.err, "error"),
              "%s", ran.err);
    cr_expect(!exists("run/summary.json"));
}

static bool has_kept_scores(void) {
    glob_t found;
    bool has = glob("run/.scores-*", 0, NULL, &found) == 0;
    globfree(&found);
    return has;
}

Test(dpo, a_pass_that_is_longer_than_the_time_limit_goes_on_from_start_to_start) {
    stagecoach_json(RUN "--steps 3 --eval-every 1 --out whole");
    expect_a_stop_while_scoring(stagecoach(RUN HURRIED "--steps 3"), "reference 1/3");
    expect_a_stop_while_scoring(mpirun("-n 2 stagecoach " RUN HURRIED "--steps 3 --pp 2"),
                                "reference 1/2");
    json_t *result = stagecoach_json(RUN HURRIED "--steps 3");
    cr_expect(json_is_false(json_object_get(result, "finished")));
    cr_expect(has_kept_scores() && !exists("run/metrics.jsonl"));
    stagecoach_json(RUN HURRIED "--steps 3 --time-limit 1h");
    expect_same_run("run", "whole");
    cr_expect(!has_kept_scores());
    must_fail(stagecoach(RUN "--time-limit 0.001 --save-every never --out other"), 1,
              "--time-limit ran out before the reference had scored");
}

Test(dpo, so_does_that_of_a_run_which_is_made_longer) {
    stagecoach_json(RUN "--steps 3 --eval-every 1 --out whole");
    stagecoach_json(RUN "--steps 1 --eval-every 1 --out run");
    expect_a_stop_while_scoring(stagecoach("train " HURRIED "--steps 3"), "reference 1/2");
    outcome ran = stagecoach("train " HURRIED "--steps 3 --time-limit 1h");
    cr_expect(ran.status == 0 && strstr(ran.err, "reference 1/1"), "%s", ran.err);
    expect_same_run("run", "whole");
}

Test(dpo, the_kept_scores_of_another_model_or_precision_are_not_taken) {
    static const char *const others[] = {"", "--precision bf16", "--model config.json",
                                         "--model config.json --seed 1",
                                         "--lora-rank 2 --quantize int8"};
    for (int index = 0; index < STC_COUNT(others); index++)
        expect_a_stop_while_scoring(
            stagecoach(RUN HURRIED "--steps 3 --no-shuffle %s", others[index]), "reference 1/3");
}

Test(dpo, a_pair_whose_prompt_fills_the_row_is_told_of_and_not_counted) {
    put_text("long.jsonl", "{\"prompt\": \"abc\", \"chosen\": \"1\", \"rejected\": \"2\"}\n"
                           "{\"prompt\": \"abcde\", \"chosen\": \"1\", \"rejected\": \"2\"}\n"
                           "{\"prompt\": \"abcd\", \"chosen\": \"12\", \"rejected\": \"2\"}\n");
    outcome ran = stagecoach("train --model start --data long.jsonl --seq-len 4 --out run");
    cr_expect(strstr(ran.err, "in 1 record, first at long.jsonl, line 2; such records count for "
                              "nothing. If a prompt fills the row, raise --seq-len"),
              "%s", ran.err);
    cr_expect_eq(NUMBER_AT(json_in_file("run/summary.json"), "tokens"), 2);
}

Test(dpo, a_signal_ends_the_scoring_at_once_and_leaves_the_folder_free) {
    put_pairs("many.jsonl", 0, 20000);
    pid_t process = stagecoach_start(RUN "--data many.jsonl --out run", "err.txt");
    while (!exists("err.txt") || !strstr(contents_of("err.txt", NULL), "reference "))
        usleep(10000);
    kill(process, SIGINT);
    cr_expect_eq(stagecoach_wait(process).status, 128 + SIGINT);
    cr_expect(!exists("run/metrics.jsonl"));
    stagecoach_json(RUN "--steps 1 --out run");
}

Test(dpo, the_plan_has_the_memory_of_the_run) {
    json_t *plan = stagecoach_json("plan " JOB "--pp 2 --steps 2 --val-data held-out.jsonl");
    json_t *summary = stagecoach_json(RUN "--pp 2 --steps 2 --out run");
    for (int rank = 0; rank < 2; rank++) {
        double planned = NUMBER_AT(plan, "ranks.%d.planned_bytes", rank);
        cr_expect_eq(NUMBER_AT(summary, "ranks.%d.planned_bytes", rank), planned);
        cr_expect_leq(NUMBER_AT(summary, "ranks.%d.peak_bytes", rank), planned);
    }
}

Test(dpo, what_cannot_work_is_refused_by_name) {
    put_text("bert.json", "{\"model_type\": \"bert\", \"vocab_size\": 256, \"hidden_size\": 8, "
                          "\"num_attention_heads\": 1, \"num_hidden_layers\": 1}");
    put_text("mixed.jsonl", "{\"chosen\": \"a\", \"rejected\": \"b\"}\n{\"text\": \"c\"}\n");
    static const char *const cases[][2] = {
        {RUN "--out run --pack", "--pack joins records, but the task dpo"},
        {RUN "--out run --task dpo --model bert.json", "cannot take the task dpo"},
        {RUN "--out run --dpo-beta 0", "--dpo-beta"},
        {"train --model start --data mixed.jsonl --out run", "mixed.jsonl, line 2"},
        {TRAIN "--out run --dpo-beta 0.2", "--dpo-beta belongs to --task dpo"},
        {"eval " JOB, "add --reference"},
        {"eval " JOB "--reference nowhere", "--reference"},
        {"eval --model start --data text.txt --reference start", "--reference belongs to"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++)
        must_fail(stagecoach("%s", cases[index][0]), 2, cases[index][1]);
    cr_expect(!exists("run"));
}
