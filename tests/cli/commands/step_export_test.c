// The subcommand export, and saved steps as a --model.
#include "cli/runs.h"

COMMAND_SUITE(step_export);

Test(step_export, it_gives_the_runs_own_model_from_nothing_but_the_step) {
    stagecoach_json(TRAIN "--steps 1 --out base");
    put_text("base/model/generation_config.json", "{\"top_k\": 7}");
    const char *line = TRAIN "--model base/model --chat-template chatml --export-dtype bf16 "
                             "--max-shard-size 30KB --pp 2 --dp 2 --shard full";
    stagecoach_json("%s --save-every 3 --out run", line);
    stagecoach_json("%s --save-every never --out unsaved", line);
    expect_same_folder("run/model", "unsaved/model");
    cr_expect_eq(NUMBER_AT(stagecoach_json("export run --out newest"), "step"), 7);
    expect_same_folder("newest", "run/model");

    must_run("mv", "run/checkpoints/step-7 alone");
    must_run("rm", "-r base run config.json text.txt");
    stagecoach_json("export --model alone --out copy");
    expect_same_folder("copy", "unsaved/model");
    cr_expect(exists("copy/generation_config.json") && exists("copy/chat_template.jinja"));
}

Test(step_export, an_earlier_step_is_the_model_of_a_shorter_run) {
    stagecoach_json(TRAIN "--lr-schedule constant --save-every 3 --export-dtype bf16 --out run");
    stagecoach_json(TRAIN "--lr-schedule constant --steps 3 --export-dtype fp32 --out short");
    stagecoach_json("export run/checkpoints/step-3/ --export-dtype fp32 --out early");
    expect_same_folder("early", "short/model");
    cr_expect(json_equal(stagecoach_json("eval --data text.txt --model run/checkpoints/step-3"),
                         stagecoach_json("eval --data text.txt --model early")));
}

Test(step_export, it_passes_over_a_damaged_step_and_changes_nothing_in_the_run) {
    stagecoach_json(TRAIN "--save-every 6 --out run");
    put_text("run/checkpoints/step-7/manifest.json", "{");
    outcome ended = stagecoach("export run --out model");
    cr_expect(ended.status == 0 && strstr(ended.err, "step 7 is damaged"), "%s", ended.err);
    cr_expect_str_eq(ended.out, "step   6\nmodel  model\n");
    cr_expect_str_eq(steps_of("run"), "step-6 step-7");
    must_fail(stagecoach("export run/checkpoints/step-7 --out other"), 2, "manifest.json");
}

Test(step_export, mistakes_are_refused_before_anything_is_written) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    must_fail(stagecoach("export run"), 2, "and a folder to write");
    must_fail(stagecoach("export --out new"), 2, "export needs one run or step");
    must_fail(stagecoach("export nowhere --out new"), 2, "nowhere is not a folder");
    must_fail(stagecoach("export run/model --out new"), 2, "run/model holds no saved step");
    must_fail(stagecoach("export run --out run/checkpoints/step-1/new"), 2, "within the step");
    must_fail(stagecoach("export run --out text.txt"), 2, "is not a folder");
    must_fail(stagecoach("export run --out ."), 2, "would replace ./config.json; add --overwrite");
    cr_expect_not(exists("new"));
    stagecoach_json("export run --out run/model --overwrite");
}
