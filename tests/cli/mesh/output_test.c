// What the command says of --tp and --cp: in plans, summaries, reports and refusals.
#include "cli/mesh/families.h"

#include <math.h>

static void enter(void) {
    command_enter();
    put_family(1);
    put_text("llama-8b.json", LLAMA_8B_CONFIG);
}

TestSuite(mesh_output, .init = enter, .fini = command_leave);

#define MESH "--pp 2 --dp 3 --tp 4 --cp 2 --threads 1 --schedule 1f1b --balance 2,4 "
#define CLUSTER "plan --model llama-8b.json --gpu h100-80gb --gpus 8 --seq-len 512 "

static void expect_words(const char *text, const char *words) {
    cr_expect(strstr(text, words), "no '%s' in: %s", words, text);
}

Test(mesh_output, a_plan_has_a_row_for_the_ranks_of_each_stage) {
    const char *text = stagecoach("plan " RAGGED MESH).out;
    expect_words(text, "layout  --pp 2 --dp 3 --tp 4 --cp 2 --schedule 1f1b");
    expect_words(text, "\n0-23 ");
    expect_words(text, "\n24-47 ");

    json_t *plan = stagecoach_json("plan " RAGGED MESH);
    cr_expect(NUMBER_AT(plan, "tp") == 4 && NUMBER_AT(plan, "cp") == 2);
    cr_assert_eq(json_array_size(value_at(plan, "ranks")), 48);
    for (int rank = 0; rank < 48; rank++)
        cr_expect_eq(json_array_size(value_at(plan, "ranks.%d.layers", rank)), rank < 24 ? 2 : 4);
    expect_words(strstr(text, "\n24-47 "),
                 stc_format_bytes((int64_t)NUMBER_AT(plan, "ranks.47.planned_bytes")).text);
}

Test(mesh_output, a_run_describes_all_of_its_ranks) {
    outcome ended = stagecoach("train " RAGGED MESH "--dp 1 --steps 1 --out run");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    expect_words(ended.err, "layout  16 ranks of 1 thread");
    expect_words(ended.err, "mesh    2 x 1 x 2 x 4: pp by dp by cp by tp");
    json_t *summary = json_in_file("run/summary.json");
    cr_expect(NUMBER_AT(summary, "options.tp") == 4 && NUMBER_AT(summary, "options.cp") == 2);
    cr_expect_gt(NUMBER_AT(summary, "ranks.15.peak_bytes"), 0);
    const char *report = contents_of("run/report.html", NULL);
    expect_words(report, "1 replica, 4 tensor-parallel ranks, 2 context-parallel ranks");
    cr_expect_eq(occurrences(report, "<td class=\"layers\">embedding"), 8);
    cr_expect_eq(occurrences(report, "<td class=\"layers\">"), 16);
}

Test(mesh_output, a_single_process_has_neither_unasked) {
    json_t *plan = stagecoach_json("plan " RAGGED "--exact");
    cr_expect(NUMBER_AT(plan, "tp") == 1 && NUMBER_AT(plan, "cp") == 1);
    cr_expect_not(strstr(stagecoach("plan " RAGGED).out, "--tp"));
}

// The data would be refused too.
Test(mesh_output, degrees_that_do_not_suit_are_refused_with_those_that_would_before_any_data) {
    static const char *const commands[] = {"train", "plan", "eval"};
    put_text("records.jsonl", "not JSON\n");
    for (int index = 0; index < STC_COUNT(commands); index++) {
        must_fail(stagecoach("%s " RAGGED "--tp 3", commands[index]), 2, "use --tp 1, 2, 4 or 8");
        outcome ended = stagecoach("%s " RAGGED "--tp 4 --cp 3", commands[index]);
        must_fail(ended, 2, "--cp 3");
        must_fail(ended, 2, "1, 2 or 4");
    }
    must_fail(stagecoach("train " RAGGED "--exact --tp 4 --cp 4"), 2,
              "make --tp times --cp 1, 2, 4 or 8");
    must_fail(stagecoach("launch -n 3 stagecoach train " RAGGED "--tp 2"), 2,
              "--tp 2 does not divide the launcher's 3 ranks");
    must_fail(stagecoach("generate --model config.json --tp 16"), 2, "use --tp 1, 2, 4 or 8");
    must_fail(stagecoach("generate --model config.json --cp 2"), 2,
              "--cp does not apply to 'generate'");
    cr_expect_not(exists("runs"));
}

static int rows_with(const char *options) {
    return (int)NUMBER_AT(stagecoach_json(CLUSTER "--batch-size 32 --pp 1 %s", options),
                          "micro_batch_size");
}

Test(mesh_output, gpus_that_share_a_micro_batch_get_a_larger_one_but_not_under_exact) {
    cr_expect_eq(rows_with("--dp 8"), 2);
    cr_expect_eq(rows_with("--dp 2 --tp 2 --cp 2"), 8);
    cr_expect_eq(rows_with("--dp 1 --tp 8 --cp 1"), 16);
    cr_expect_eq(rows_with("--exact --dp 8"), 2);
    cr_expect_eq(rows_with("--exact --dp 2 --tp 2 --cp 2"), 2);
    cr_expect_eq(rows_with("--exact --dp 1 --tp 8 --cp 1"), 2);
}

Test(mesh_output, the_options_that_a_plan_prints_give_that_plan) {
    static const char job[] = CLUSTER "--batch-size 4";
    json_t *chosen = stagecoach_json("%s", job);
    cr_assert_gt(NUMBER_AT(chosen, "tp") * NUMBER_AT(chosen, "cp"), 1);
    const char *line = strstr(stagecoach("%s", job).out, "layout  ") + strlen("layout  ");
    json_t *asked = stagecoach_json("%s %.*s", job, (int)strcspn(line, "\n"), line);
    static const char *const keys[] = {"pp", "dp", "tp", "cp", "micro_batch_size", "step_seconds"};
    for (int index = 0; index < STC_COUNT(keys); index++)
        cr_expect_eq(NUMBER_AT(asked, "%s", keys[index]), NUMBER_AT(chosen, "%s", keys[index]),
                     "%s", keys[index]);
}

Test(mesh_output, reducing_in_bf16_rounds_the_gradients_and_no_more) {
    static const char line[] = "train " RAGGED "--steps 1 --dp 2 --threads 1";
    stagecoach_json("%s --out wide", line);
    stagecoach_json("%s --reduce-dtype bf16 --out narrow", line);
    double wide = NUMBER_AT(json_lines_in_file("wide/metrics.jsonl"), "0.grad_norm");
    double narrow = NUMBER_AT(json_lines_in_file("narrow/metrics.jsonl"), "0.grad_norm");
    cr_expect(narrow != wide && fabs(narrow / wide - 1) < 0x1p-8, "%g and %g", narrow, wide);
    must_fail(stagecoach("train --resume --out wide --steps 2 --reduce-dtype bf16"), 2,
              "--allow-change reduce-dtype");
}
