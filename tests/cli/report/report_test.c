// A run's report.html.
#include "cli/command.h"

#include <stdio.h>

COMMAND_SUITE(report);

Test(report, every_run_has_a_report_with_its_losses_a_step_and_each_ranks_memory) {
    stagecoach_json(TRAIN "--pp 3 --schedule 1f1b --steps 3 --val-data text.txt --out run");
    const char *page = contents_of("run/report.html", NULL);
    char dot[64];
    snprintf(dot, sizeof dot, "<title>step 2: %.5g</title>",
             NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "1.loss"));
    cr_expect(strstr(page, dot) && strstr(page, "held out") && strstr(page, "step 2, 3 ranks"));
    cr_expect_eq(occurrences(page, "<td class=\"layers\">"), 3);
    cr_expect(strstr(page, "<li><span>schedule</span>1f1b</li>") &&
              strstr(page, "<li><span>betas</span>0.9, 0.999</li>"));
    const char *const outside[] = {"<script", "src=", "href=", "url(", "nan", "inf"};
    for (int i = 0; i < STC_COUNT(outside); i++)
        cr_expect_not(strstr(page, outside[i]), "%s", outside[i]);
}

Test(report, it_shows_the_score_before_step_1_and_which_step_the_model_is) {
    put_text("other.txt", "ZZZZZZZZZZZZZZZZZZZZZZZZ");
    json_t *summary = stagecoach_json(TRAIN "--steps 50 --lr 1e-2 --val-data other.txt "
                                            "--eval-every 1 --early-stopping-patience 2 --out run");
    const char *page = contents_of("run/report.html", NULL);
    char words[3][64];
    snprintf(words[0], sizeof *words, "<title>step 0: %.5g</title>",
             NUMBER_AT(summary, "initial_val_loss"));
    snprintf(words[1], sizeof *words, "stopped early, after step %.0f of 50",
             NUMBER_AT(summary, "steps"));
    snprintf(words[2], sizeof *words, "The model is that of step %.0f,",
             NUMBER_AT(summary, "best_step"));
    for (int index = 0; index < STC_COUNT(words); index++)
        cr_expect(strstr(page, words[index]), "%s", words[index]);
    cr_expect_not(strstr(page, "class=\"failure\""));
}

Test(report, a_step_whose_timeline_would_outweigh_the_model_is_recorded_only_for_a_trace) {
    put_text("config.json", "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_embd\": 4, "
                            "\"n_head\": 1, \"n_positions\": 2, \"vocab_size\": 256}");
    const char *const long_step = "--pp 2 --micro-batch-size 1 --batch-size 2048 --steps 1";
    stagecoach_json(TRAIN "%s --out run", long_step);
    cr_expect(strstr(contents_of("run/report.html", NULL), "recorded only for a trace"));
    stagecoach_json(TRAIN "%s --out traced --trace t.json --trace-steps 1:1", long_step);
    cr_expect(strstr(contents_of("traced/report.html", NULL), "step 1, 2 ranks"));
}

Test(report, a_long_runs_curve_is_thinned) {
    put_text("config.json", "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_embd\": 4, "
                            "\"n_head\": 1, \"n_positions\": 2, \"vocab_size\": 256}");
    stagecoach_json(TRAIN "--pp 1 --threads 1 --batch-size 1 --steps 1002 --out run");
    char *page = contents_of("run/report.html", NULL), *points = strstr(page, "<polyline");
    cr_assert(strstr(page, "mean of 3 steps") && points);
    *strchr(points, '>') = 0;
    cr_expect_eq(occurrences(points, ","), 334);
}

Test(report, names_stay_text_in_the_report) {
    put_text("<i>\xff.txt", "%s", contents_of("text.txt", NULL));
    put_text("<u>&.json", "%s", contents_of("config.json", NULL));
    stagecoach_json("train --model <u>&.json --data <i>\xff.txt --steps 1 --out <b>\"\033");
    const char *page = contents_of("<b>\"\033/report.html", NULL);
    cr_expect(strstr(page, "<h1>&#60;b&#62;&#34;\uFFFD</h1>\n<p>&#60;u&#62;&#38;.json"));
    cr_expect(strstr(page, "&#60;i&#62;\uFFFD.txt") && strstr(page, "step 1, "));
    cr_expect_not(strstr(page, "<b>\"") || strstr(page, "<i>") || strstr(page, "<u>") ||
                  strpbrk(page, "\033\xff"));
}

Test(report, the_report_is_one_of_the_runs_own_files) {
    put_text("site/report.html", "mine");
    must_fail(stagecoach(TRAIN "--out site --overwrite"), 2, "which no run wrote");
    must_fail(stagecoach(TRAIN "--out run --trace run/report.html"), 2, "the run's own");
    stagecoach_json(TRAIN "--steps 1 --out run");
    cr_expect_not(strstr(contents_of("run/report.html", NULL), "The run failed"));
    cr_expect_eq(stagecoach(TRAIN "--optimizer sgd --lr 1e30 --out run --overwrite").status, 1);
    cr_expect(strstr(contents_of("run/report.html", NULL), "The run failed after step 1"));
}
