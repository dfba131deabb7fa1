// --resume gives the run that was left alone, and takes its options from the saved one.
#include "cli/runs.h"

#include "io/data/toy_tokenizers.h"

#include <unistd.h>

COMMAND_SUITE(resume);

// Its step 4 lies in the first epoch, and its last in the second.
#define WHOLE TRAIN "--steps 9 --save-every 4 --threads 1 --out whole "
#define RESUME "train --resume --out run "

static json_t *resume_after_step_4(const char *options) {
    copy_as_killed("whole", "run", 4);
    json_t *summary = stagecoach_json(RESUME "%s", options);
    expect_same_run("run", "whole");
    return summary;
}

Test(resume, every_option_that_is_left_out_comes_from_the_saved_run) {
    json_t *whole = stagecoach_json(
        WHOLE "--lr 0.0123 --lr-schedule linear --warmup-steps 2 --min-lr 1e-4 --weight-decay 0.1 "
              "--clip 0.5 --betas 0.8,0.95 --eps 1e-6 --seed 9007199254740993 --dropout 0.25 "
              "--seq-len 12 --micro-batch-size 3 --freeze *.h.0.mlp.* wpe.* --precision bf16 "
              "--no-shuffle --val-data text.txt --eval-every 3 --export-dtype fp16 --device cpu "
              "--max-shard-size 30KB --schedule interleaved --chunks 2 --balance 1,2,2,1 --dp 2 "
              "--shard grad-op --recompute always --keep 5 --time-limit 2h --timeout 99");
    json_t *resumed = resume_after_step_4("");
    json_t *options = value_at(resumed, "options");
    json_object_set(options, "out", value_at(whole, "options.out"));
    json_object_set(options, "resume", json_false());
    cr_expect(json_equal(options, value_at(whole, "options")));
    cr_expect(json_equal(value_at(resumed, "layout"), value_at(whole, "layout")));
    cr_expect_eq(NUMBER_AT(resumed, "tokens"), NUMBER_AT(whole, "tokens"));
    cr_expect_str_eq(steps_of("run"), "step-4 step-8 step-9");
}

Test(resume, so_does_the_state_of_sgd_and_of_the_loss_scale) {
    stagecoach_json(
        WHOLE
        "--optimizer sgd --momentum 0.9 --lr 0.1 --precision fp16 --batch-size 1 --seq-len 1");
    cr_expect_lt(NUMBER_AT(json_lines_in_file("whole/metrics.jsonl"), "4.loss_scale"), 65536);
    resume_after_step_4("");
}

Test(resume, anomalies_may_be_detected_from_then_on_and_change_no_bit) {
    stagecoach_json(WHOLE "--pp 2 --dropout 0.1");
    cr_expect(
        json_is_true(value_at(resume_after_step_4("--detect-anomaly"), "options.detect_anomaly")));
}

Test(resume, one_command_line_serves_the_first_start_and_every_later_one) {
    const char *line = TRAIN "--epochs 1.25 --tokenizer bytes --dropout 0.2 --save-every 4 "
                             "--balance 3,3 --trace t.json --trace-steps 1:2 --resume --out";
    stagecoach_json("%s whole", line);
    copy_as_killed("whole", "run", 4);
    outcome ended = stagecoach("%s run", line);
    cr_expect(ended.status == 0 && strstr(ended.err, "resume  after step 4"), "%s", ended.err);
    expect_same_run("run", "whole");

    // As before its first save.
    must_run("rm", "-r run/checkpoints run/.saved run/summary.json run/model run/.model-step");
    ended = stagecoach("%s run", line);
    cr_expect(ended.status == 0 && strstr(ended.err, "starts afresh"), "%s", ended.err);
    expect_same_run("run", "whole");
}

Test(resume, it_works_from_another_directory_and_after_the_whole_project_has_moved) {
    stagecoach_json(WHOLE "--val-data text.txt");
    copy_as_killed("whole", "run", 4);
    put_text("elsewhere/text.txt", "another file of that name");
    must_run("-C elsewhere", "stagecoach train --resume --out ../run");
    expect_same_run("run", "whole");

    must_run("cp", "config.json text.txt elsewhere");
    must_run("-C elsewhere", "stagecoach " WHOLE);
    must_run("mv", "elsewhere moved");
    copy_as_killed("moved/whole", "moved/run", 4);
    must_run("-C moved", "stagecoach " RESUME);
    expect_same_run("moved/run", "moved/whole");
}

Test(resume, a_copy_of_a_run_or_of_its_project_leaves_the_original_alone) {
    stagecoach_json(WHOLE "--trace ./whole/t.json --out whole/");
    const char *trace = contents_of("whole/t.json", NULL);
    resume_after_step_4("");
    cr_expect(exists("run/t.json") && strcmp(contents_of("whole/t.json", NULL), trace) == 0);

    must_run("mkdir", "project");
    must_run("cp", "config.json text.txt project");
    must_run("-C project", "stagecoach " WHOLE "--trace t.json --out run");
    must_run("cp", "-r project copy");
    must_run("rm", "project/t.json copy/t.json");
    put_text("project/text.txt", "the original has moved on to other data");
    must_run("-C copy", "stagecoach " RESUME "--steps 10");
    cr_expect(exists("copy/t.json") && !exists("project/t.json"));
}

// Each save after the resumed one comes when that one, and so its files, have been removed.
Test(resume, the_models_source_may_be_gone) {
    put_toy_bpe("toy");
    put_text("wide.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 260, \"n_positions\": 16, "
                          "\"n_embd\": 8, \"n_head\": 2, \"n_layer\": 1}");
    stagecoach_json(TRAIN "--model wide.json --tokenizer toy --export-dtype bf16 --out base");
    put_text("base/model/generation_config.json", "{\"top_k\": 7}");
    stagecoach_json(WHOLE "--model base/model --tokenizer toy --chat-template chatml");
    must_run("rm", "-r base toy wide.json");
    resume_after_step_4("--save-every 1 --keep 1");
    resume_after_step_4("--model base/model --tokenizer toy");
    cr_expect(exists("run/model/generation_config.json"));
}

Test(resume, records_and_held_out_data_keep_their_own_row_lengths) {
    put_text("a.jsonl", "{\"text\": \"one\"}\n{\"prompt\": \"2+2=\", \"completion\": \"4\"}\n");
    stagecoach_json("train --model config.json --data a.jsonl --val-data text.txt --batch-size 3 "
                    "--steps 9 --save-every 4 --out whole");
    resume_after_step_4("");
}

Test(resume, a_new_layout_displaces_only_what_it_must_of_the_old) {
    stagecoach_json(WHOLE "--balance 1,2,3 --dp 2 --shard full --schedule gpipe");
    json_t *summary = resume_after_step_4("--pp 2");
    cr_expect(NUMBER_AT(summary, "layout.pp") == 2 && NUMBER_AT(summary, "layout.dp") == 2);
    cr_expect_str_eq(STRING_AT(summary, "layout.shard"), "full");
    cr_expect_str_eq(STRING_AT(summary, "layout.schedule"), "gpipe");
    cr_expect_eq(NUMBER_AT(resume_after_step_4("--schedule zbv"), "layout.pp"), 3);
    cr_expect_eq(NUMBER_AT(resume_after_step_4("--balance 4,2"), "layout.pp"), 2);

    stagecoach_json("schedule 1f1b --pp 2 --micro-batches 2 --csv two.csv");
    cr_expect_eq(NUMBER_AT(resume_after_step_4("--schedule two.csv"), "layout.pp"), 2);
    cr_expect_eq(NUMBER_AT(stagecoach_json(RESUME "--steps 10 --pp 1"), "layout.pp"), 1);
}

Test(resume, under_exact_the_replicas_and_their_sharding_may_change_too) {
    stagecoach_json(WHOLE "--exact --dp 4 --shard hybrid --shard-size 2");
    cr_expect_str_eq(STRING_AT(resume_after_step_4("--dp 2"), "layout.shard"), "hybrid");
    resume_after_step_4("--dp 3");
    resume_after_step_4("--dp 1 --pp 3");
    resume_after_step_4("--shard none");
}

Test(resume, a_launchers_ranks_change_the_pipeline_before_the_replicas) {
    stagecoach_json(WHOLE "--balance 2,2,2 --dp 2 --shard full");
    copy_as_killed("whole", "run", 4);
    cr_expect_eq(NUMBER_AT(stagecoach_json("launch -n 2 stagecoach " RESUME), "layout.dp"), 2);
    expect_same_run("run", "whole");

    outcome ended = stagecoach("launch -n 3 stagecoach " RESUME "--steps 10");
    cr_expect(ended.status == 0 && strstr(ended.err, "had --dp 2, but these ranks make it 3"), "%s",
              ended.err);
}

Test(resume, the_length_may_change_but_not_fall_short_of_what_is_done) {
    stagecoach_json(WHOLE "--lr-schedule constant --steps 14");
    stagecoach_json(TRAIN "--lr-schedule constant --steps 3 --out run");
    stagecoach_json(RESUME "--steps 5");
    must_fail(stagecoach(RESUME "--steps 4"), 2, "after step 4, but run has taken 5");
    stagecoach_json(RESUME "--epochs 2");
    expect_same_run("run", "whole");
}

Test(resume, a_finished_run_is_completed_and_takes_no_step) {
    json_t *whole = stagecoach_json(WHOLE "--val-data text.txt");
    copy_as_killed("whole", "run", 9);
    json_t *completed = stagecoach_json(RESUME);
    expect_same_run("run", "whole");
    cr_expect(same_contents("run/metrics.jsonl", "whole/metrics.jsonl"));
    cr_expect(exists("run/report.html") && json_equal(completed, json_in_file("run/summary.json")));
    static const char *const keys[] = {"finished", "steps", "loss", "val_loss", "seconds"};
    for (int index = 0; index < STC_COUNT(keys); index++)
        cr_expect(
            json_equal(value_at(completed, "%s", keys[index]), value_at(whole, "%s", keys[index])));

    const char *report = contents_of("whole/report.html", NULL);
    stagecoach_json("train --resume --out whole");
    cr_expect_str_eq(contents_of("whole/report.html", NULL), report);
}

Test(resume, a_scoring_that_the_saved_step_lacks_is_made_up_for) {
    stagecoach_json(WHOLE "--val-data text.txt --eval-every 4");
    stagecoach_json(WHOLE "--out unscored");
    copy_as_killed("unscored", "run", 4);
    stagecoach_json(RESUME "--val-data text.txt --eval-every 4");
    expect_same_run("run", "whole");
}

Test(resume, the_log_has_each_step_once_however_it_was_left) {
    stagecoach_json(WHOLE);
    const char *log = contents_of("whole/metrics.jsonl", NULL);
    size_t fourth = (size_t)(strstr(log, "{\"step\": 4") - log);
    size_t fifth = (size_t)(strstr(log, "{\"step\": 5") - log);
    const size_t sizes[] = {fourth, fourth + 20, fifth - 1, fifth, fifth + 20};
    for (int index = 0; index < STC_COUNT(sizes); index++) {
        copy_as_killed("whole", "run", 4);
        cr_assert_eq(truncate("run/metrics.jsonl", (off_t)sizes[index]), 0);
        cr_assert_eq(truncate("run/metrics.jsonl", (off_t)sizes[index] + (index % 2 ? 4096 : 0)),
                     0);
        stagecoach_json(RESUME);
        expect_same_run("run", "whole");
    }

    copy_as_killed("whole", "run", 4);
    cr_assert_eq(unlink("run/metrics.jsonl"), 0);
    cr_expect(strstr(stagecoach(RESUME).err, "lacks the lines of steps 1 to 3"));
    cr_expect(same_weights("run", "whole") && lines_of("run") == 6);
}

Test(resume, a_log_that_another_program_has_rewritten_is_kept) {
    stagecoach_json(WHOLE);
    copy_as_killed("whole", "run", 4);
    json_t *lines = json_lines_in_file("run/metrics.jsonl");
    cr_assert_eq(json_dump_file(lines, "run/metrics.jsonl", JSON_INDENT(2)), 0);
    const char *rewritten = contents_of("run/metrics.jsonl", NULL);
    outcome ended = stagecoach(RESUME);
    cr_expect(strstr(ended.err, "kept as it was in run/metrics.jsonl.damaged"), "%s", ended.err);
    cr_expect_str_eq(contents_of("run/metrics.jsonl.damaged", NULL), rewritten);
    cr_expect_eq(NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "0.step"), 4);
}
