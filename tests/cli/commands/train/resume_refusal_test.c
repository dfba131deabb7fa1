// What --resume will not go on with.
#include "cli/runs.h"

#include "io/data/toy_tokenizers.h"

#include <glob.h>
#include <stdio.h>

static void enter(void) {
    command_enter();
    stagecoach_json(TRAIN "--steps 6 --save-every 2 --pp 2 --threads 1 --out whole");
    copy_as_killed("whole", "run", 4);
}

TestSuite(resume_refusal, .init = enter, .fini = command_leave);

#define RESUME "train --resume --out run "

static void expect_untouched(void) {
    cr_expect(same_contents("run/metrics.jsonl", "whole/metrics.jsonl"));
    cr_expect_str_eq(steps_of("run"), "step-4");
}

// The change must take hold, and the run must have it from then on.
static void expect_allowed(const char *options, const char *name) {
    copy_as_killed("whole", "run", 4);
    stagecoach_json(RESUME "%s --allow-change %s", options, name);
    cr_expect_not(same_weights("run", "whole"), "%s", options);
    stagecoach_json(RESUME "%s", options);
}

Test(resume_refusal, an_option_that_changes_the_arithmetic_is_named_with_both_values) {
    static const char *const changes[][3] = {
        {"lr", "0.01", "0.0006"},
        {"optimizer", "sgd", "adamw"},
        {"batch-size", "3", "4"},
        {"freeze", "wpe.*", "not given"},
        {"seed", "1", "0"},
        {"dropout", "0.3", "not given"},
        {"seq-len", "8", "16"},
        {"precision", "bf16", "fp32"},
        {"micro-batch-size", "2", "1"},
        {"betas", "0.5,0.9", "0.9,0.999"},
        {"lr-schedule", "linear", "cosine"},
        {"warmup-steps", "6", "0"},
        {"min-lr", "0.0001", "0"},
        {"weight-decay", "0.1", "0"},
        {"clip", "0.01", "1"},
        {"eps", "0.001", "1e-08"},
    };
    char options[64], cause[256];
    for (int index = 0; index < STC_COUNT(changes); index++) {
        const char *name = changes[index][0];
        snprintf(cause, sizeof cause,
                 "--%s was %s and is now %s, which would change the result; put it back, or add "
                 "--allow-change %s",
                 name, changes[index][2], changes[index][1], name);
        must_fail(stagecoach(RESUME "--%s %s", name, changes[index][1]), 2, cause);
    }
    must_fail(stagecoach(RESUME "--no-shuffle"), 2, "--no-shuffle was not given and is now given");
    must_fail(stagecoach(RESUME "--lr 1 --seed 1 --allow-change lr"), 2, "--seed was 0");
    expect_untouched();

    for (int index = 0; index < 8; index = grid_next(index)) {
        snprintf(options, sizeof options, "--%s %s", changes[index][0], changes[index][1]);
        expect_allowed(options, changes[index][0]);
    }
    expect_allowed("--lr 0.01 --seed 1 --clip 0", "lr,seed --allow-change=clip");
}

Test(resume_refusal, after_a_change_of_the_batch_size_the_data_goes_on_where_it_was) {
    stagecoach_json(TRAIN "--no-shuffle --steps 4 --out order");
    json_t *summary = stagecoach_json(
        "train --resume --out order --epochs 1 --batch-size 6 --allow-change batch-size");
    cr_expect_eq(NUMBER_AT(summary, "steps"), 6);
    cr_expect_eq(NUMBER_AT(summary, "tokens"), TEXT_BYTES - 1);
}

Test(resume_refusal, data_may_move_but_not_change) {
    must_run("mv", "text.txt moved.txt");
    must_fail(stagecoach(RESUME), 2, "cannot read text.txt: No such file or directory; the saved");
    char *text = contents_of("moved.txt", NULL);
    text[TEXT_BYTES / 2] ^= 1;
    put_text("text.txt", "%s", text);
    outcome ended = stagecoach(RESUME);
    must_fail(ended, 2, "--data was text.txt (440 tokens, fingerprint ");
    cr_expect(strstr(ended.err, "--allow-change data"));
    ended = stagecoach(RESUME "--overlong drop --allow-change overlong"); // which text ignores
    cr_expect(ended.status == 2 && strstr(ended.err, "--allow-change data"), "%s", ended.err);
    expect_untouched();

    stagecoach_json(RESUME "--data moved.txt");
    expect_same_run("run", "whole");
    put_text("text.txt", "some other text, and less of it");
    expect_allowed("", "data");
}

Test(resume_refusal, a_file_that_a_folder_leaves_out_is_named_as_the_likely_change) {
    put_text("set/a.txt", SENTENCE);
    put_text("set/README.md", "About this set");
    stagecoach_json("train --model config.json --data set set/README.md --steps 1 --out both");
    outcome ended = stagecoach("train --resume --data set --out both");
    cr_expect(ended.status == 2 && strstr(ended.err, "left out set/README.md"), "%s", ended.err);
}

Test(resume_refusal, the_model_and_the_tokenizer_may_move_but_not_change) {
    must_run("mv", "config.json moved.json");
    put_text("config.json", "{\"layer_norm_epsilon\": 0.1, %s",
             contents_of("moved.json", NULL) + 1);
    must_fail(stagecoach(RESUME "--model config.json"), 2, "--model was config.json (fingerprint");
    must_fail(stagecoach(RESUME "--model whole/model"), 2, "and is now whole/model (fingerprint");
    must_fail(stagecoach(RESUME "--model some/other"), 2, "and is now some/other,");
    outcome ended = stagecoach(RESUME "--model tiny --allow-change model");
    cr_expect(ended.status == 2 && strstr(ended.err, "a step of another model"), "%s", ended.err);
    put_toy_bpe("toy");
    must_fail(stagecoach(RESUME "--tokenizer toy"), 2, "--tokenizer was bytes (fingerprint");
    expect_untouched();

    stagecoach_json(RESUME "--model moved.json --tokenizer whole/model");
    expect_same_run("run", "whole");
    expect_allowed("--model config.json", "model");
}

Test(resume_refusal, another_model_in_16_bits_does_not_round_the_weights_that_are_frozen) {
    const char *line = RESUME "--freeze h.* --allow-change freeze";
    stagecoach_json("export whole --export-dtype bf16 --out narrow");
    stagecoach_json("%s", line);
    must_run("mv", "run expected");
    copy_as_killed("whole", "run", 4);
    stagecoach_json("%s --model narrow --allow-change model", line);
    cr_expect(same_weights("run", "expected"));
}

Test(resume_refusal, options_that_make_no_sense_with_it_are_refused) {
    must_fail(stagecoach(TRAIN "--resume"), 2, "--resume needs to know which run; add --out");
    must_fail(stagecoach(RESUME "--overwrite"), 2, "give one");
    must_fail(stagecoach(TRAIN "--allow-change lr"), 2, "add --resume");
    must_fail(stagecoach(RESUME "--allow-change batch_size"), 2, "did you mean batch-size?");
    must_fail(stagecoach(TRAIN "--out run"), 2, "add --resume to go on with it");
    must_fail(stagecoach("train --resume --out nowhere"), 2, "nowhere holds no saved step");
    must_fail(stagecoach(TRAIN "--resume --out run/checkpoints/step-4"), 2,
              "is a saved step, and not");
    must_fail(stagecoach(TRAIN "--resume --out run/checkpoints"), 2, "is a folder of saved steps");
    expect_untouched();
}

static void damage(int step, bool cut_short) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "whole/checkpoints/step-%d/*.safetensors", step);
    glob_t found;
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0);
    size_t size = 0;
    char *bytes = contents_of(found.gl_pathv[0], &size);
    ((unsigned char *)bytes)[size - 5] ^= !cut_short;
    put_bytes(found.gl_pathv[0], bytes, size - cut_short);
    globfree(&found);
}

Test(resume_refusal, a_damaged_step_is_named_and_set_aside_and_the_one_before_is_used) {
    stagecoach_json(RESUME);
    damage(6, true);
    damage(4, false);
    outcome ended = stagecoach("train --resume --out whole");
    cr_expect(ended.status == 0 && strstr(ended.err, "step 6 is damaged") &&
                  strstr(ended.err, "step 4 is damaged") && strstr(ended.err, "after step 2"),
              "%s", ended.err);
    cr_expect_str_eq(steps_of("whole"), "step-2 step-4 step-4.damaged step-6 step-6.damaged");
    expect_same_run("whole", "run");
}

Test(resume_refusal, with_no_whole_step_it_never_starts_afresh) {
    for (int step = 2; step <= 6; step += 2)
        damage(step, step == 4);
    for (int attempt = 0; attempt < 2; attempt++)
        must_fail(stagecoach(TRAIN "--resume --out whole"), 2, "no step in whole/checkpoints is");
    must_run("rm", "-r whole/checkpoints whole/summary.json");
    must_fail(stagecoach(TRAIN "--resume --out whole"), 2,
              "has saved before, but whole/checkpoints");
    cr_expect_eq(lines_of("whole"), 6);
}

Test(resume_refusal, nor_over_a_run_that_ended_without_saving) {
    stagecoach_json(TRAIN "--save-every never --out whole --overwrite");
    must_fail(stagecoach(TRAIN "--resume --out whole"), 2, "its run has ended, but");
}
