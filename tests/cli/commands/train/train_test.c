#include "cli/command.h"

#include <math.h>

COMMAND_SUITE(train);

Test(train, the_loss_falls_from_that_of_a_blind_guess) {
    json_t *summary = stagecoach_json(TRAIN "--steps 80 --lr 1e-2 --pp 2 --out run");
    cr_expect_float_eq(NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "0.loss"), log(256), 0.1);
    cr_expect_lt(NUMBER_AT(summary, "loss"), 1.5);
}

Test(train, by_default_it_takes_one_epoch_and_logs_every_step) {
    json_t *summary = stagecoach_json(TRAIN "--out run");
    json_t *metrics = json_lines_in_file("run/metrics.jsonl");
    cr_assert_eq(json_array_size(metrics), 7);
    double tokens = 0;
    double seconds = 0;
    for (int step = 0; step < 7; step++) {
        json_t *line = value_at(metrics, "%d", step);
        cr_expect_eq(NUMBER_AT(line, "step"), step + 1);
        cr_expect_gt(NUMBER_AT(line, "grad_norm"), 0);
        cr_expect_float_eq(NUMBER_AT(line, "lr"), 3e-4 * (1 + cos(M_PI * step / 7)), 1e-15);
        cr_expect_eq(NUMBER_AT(line, "tokens_per_s"),
                     NUMBER_AT(line, "tokens") / NUMBER_AT(line, "seconds"));
        tokens += NUMBER_AT(line, "tokens");
        seconds += NUMBER_AT(line, "seconds");
    }
    cr_expect_eq(tokens, TEXT_BYTES - 1);
    cr_expect_eq(NUMBER_AT(summary, "tokens"), tokens);
    cr_expect_eq(NUMBER_AT(summary, "seconds"), seconds);
    cr_expect_eq(NUMBER_AT(summary, "loss"), NUMBER_AT(metrics, "6.loss"));
}

Test(train, in_order_the_short_row_comes_last_and_the_next_epoch_runs_on) {
    stagecoach_json(TRAIN "--batch-size 12 --epochs 1.5 --no-shuffle --out run");
    json_t *metrics = json_lines_in_file("run/metrics.jsonl");
    cr_assert_eq(json_array_size(metrics), 4);
    static const int targets[] = {12 * 16, 12 * 16, 11 * 16 + 7, 6 * 16};
    for (int step = 0; step < 4; step++)
        cr_expect_eq(NUMBER_AT(metrics, "%d.tokens", step), targets[step]);
}

Test(train, a_warm_up_that_outlasts_the_run_gets_a_warning) {
    outcome ended = stagecoach(TRAIN "--warmup-steps 100 --steps 5");
    cr_expect(ended.status == 0 && strstr(ended.err, "never reaches --lr"), "%s", ended.err);
    cr_expect_null(strstr(stagecoach(TRAIN "--warmup-steps 5 --steps 5").err, "warning"));
}

Test(train, the_summary_holds_the_options_as_they_were_resolved) {
    json_t *summary = stagecoach_json(TRAIN "--steps=2 --pp=2 --memory-limit 1.5GiB --out run");
    cr_expect(json_equal(summary, json_in_file("run/summary.json")));
    cr_expect(json_is_true(value_at(summary, "finished")));
    cr_expect_eq(NUMBER_AT(summary, "options.seq_len"), 16);
    cr_expect_eq(NUMBER_AT(summary, "options.memory_limit"), 3 << 29);
    cr_expect_eq(NUMBER_AT(summary, "options.betas.1"), 0.999);
    cr_expect_str_eq(STRING_AT(summary, "options.recompute"), "never");
    cr_expect_str_eq(STRING_AT(summary, "options.tokenizer"), "bytes");
    cr_assert_eq(json_array_size(value_at(summary, "ranks")), 2);
    cr_expect_gt(NUMBER_AT(summary, "ranks.1.peak_bytes"), 0);
    cr_expect_geq(NUMBER_AT(summary, "ranks.1.planned_bytes"),
                  NUMBER_AT(summary, "ranks.1.peak_bytes"));
}

Test(train, the_default_rate_depends_on_where_the_weights_come_from) {
    const char *brief = "--data text.txt --steps 1 --batch-size 1 --seq-len 2";
    json_t *fresh = stagecoach_json("train --model config.json %s --out a", brief);
    cr_expect_eq(NUMBER_AT(fresh, "options.lr"), 6e-4);
    cr_expect_eq(NUMBER_AT(stagecoach_json("train --model a/model %s", brief), "options.lr"), 2e-5);
    cr_expect_eq(NUMBER_AT(stagecoach_json("train %s", brief), "options.lr"), 1e-3);
}

Test(train, held_out_text_is_scored_when_asked_and_at_the_end) {
    stagecoach_json(TRAIN "--steps 5 --val-data text.txt --eval-every 2 --out steps");
    stagecoach_json(TRAIN "--steps 5 --val-data text.txt --eval-every 1h --out slow");
    stagecoach_json(TRAIN "--steps 5 --val-data text.txt --eval-every 1e-9s --out fast");
    static const char *const expected[][2] = {{"steps/metrics.jsonl", "-+-++"},
                                              {"slow/metrics.jsonl", "----+"},
                                              {"fast/metrics.jsonl", "+++++"}};
    for (int index = 0; index < STC_COUNT(expected); index++) {
        json_t *metrics = json_lines_in_file(expected[index][0]);
        char scored[6] = "";
        for (int step = 0; step < 5; step++)
            scored[step] = json_object_get(value_at(metrics, "%d", step), "val_loss") ? '+' : '-';
        cr_expect_str_eq(scored, expected[index][1]);
    }
}

Test(train, several_files_train_as_their_join_does) {
    const char *text = contents_of("text.txt", NULL);
    put_bytes("parts/1.txt", text, 100);
    put_bytes("parts/2.txt", text + 100, 1);
    put_text("z.txt", "%s", text + 101);
    stagecoach_json(TRAIN "--out whole");
    stagecoach_json("train --model config.json --data z.txt parts --batch-size 4 --out joined");
    cr_expect(same_contents("whole/model/model.safetensors", "joined/model/model.safetensors"));
}

Test(train, a_loss_that_is_not_finite_stops_the_run_and_names_the_step) {
    must_fail(stagecoach(TRAIN "--optimizer sgd --lr 1e30 --pp 2 --out run"), 1, "step 2");
    cr_expect_eq(json_array_size(json_lines_in_file("run/metrics.jsonl")), 1);
    cr_expect_not(exists("run/model") || exists("run/summary.json"));
}

Test(train, a_name_that_is_not_utf8_still_gives_a_valid_summary) {
    json_t *summary = stagecoach_json(TRAIN "--steps 1 --out caf\xe9");
    cr_expect_str_eq(STRING_AT(summary, "options.out"), "caf\xef\xbf\xbd");
}
