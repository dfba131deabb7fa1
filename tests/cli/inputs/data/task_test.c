// --task, and the task that a model and its records get without it.
#include "cli/runs.h"

COMMAND_SUITE(task);

Test(task, a_run_a_plan_and_a_score_name_their_task) {
    outcome trained = stagecoach(TRAIN "--steps 1 --out run");
    cr_expect(strstr(trained.err, "\ntask    causal\n"), "%s", trained.err);
    json_t *summary = json_in_file("run/summary.json");
    cr_expect_str_eq(STRING_AT(summary, "task"), "causal");
    cr_expect_str_eq(STRING_AT(summary, "options.task"), "causal");
    cr_expect_str_eq(STRING_AT(stagecoach_json("plan --model config.json"), "task"), "causal");
    cr_expect_str_eq(STRING_AT(stagecoach_json("eval --model run/model --data text.txt"), "task"),
                     "causal");
}

static const char *task_for(const char *model, const char *path, const char *records) {
    put_text(path, "%s", records);
    return STRING_AT(stagecoach_json("plan --model %s --data %s --pp 1", model, path), "task");
}

Test(task, by_default_it_follows_from_the_model_and_the_records) {
    put_text("t5.json", "{\"model_type\": \"t5\", \"vocab_size\": 256, \"num_layers\": 1}");
    const char *both = "text,label,prompt,completion\na,1,b,c\n";
    cr_expect_str_eq(task_for("config.json", "a.csv", both), "classify");
    cr_expect_str_eq(task_for("t5.json", "a.csv", both), "seq2seq");
    cr_expect_str_eq(task_for("config.json --task causal", "a.csv", both), "causal");
    cr_expect_str_eq(task_for("config.json", "a.csv", "text,label\nab,\n"), "causal");
    const char *pairs = "Our pairs\nchosen;rejected;text;label\nab;ac;d;1\n";
    cr_expect_str_eq(task_for("config.json", "a.csv", pairs), "dpo");
    must_fail(stagecoach("plan --model t5.json --data a.csv"), 2,
              "the task for such a record is dpo");
    put_text("set/test.csv", "text\nab\n");
    put_text("set/train.csv", "text,label\nab,1\n");
    cr_expect_str_eq(
        STRING_AT(stagecoach_json("train --model config.json --data set --out run"), "task"),
        "classify");
    must_fail(stagecoach("eval --model run/model --data set"), 2,
              "test.csv, line 2: the record has \"text\", but needs \"text\" with \"label\"");
    must_fail(stagecoach("train --model config.json --task classify --data set/test.csv"), 2,
              "; the task for such a record is causal");
    must_fail(stagecoach(TRAIN "--labels a,b"), 2, "--labels belongs to --task classify");
}

Test(task, one_that_is_unknown_or_does_not_suit_the_model_is_refused) {
    must_fail(stagecoach(TRAIN "--task casual"), 2, "did you mean causal?");
    must_fail(stagecoach(TRAIN "--task masked"), 2, "cannot take the task masked");
}

Test(task, a_resumed_run_keeps_it) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    must_fail(stagecoach("train --resume --out run --task masked --allow-change task"), 2,
              "the saved run has --task causal, which --resume cannot change to masked");
    stagecoach_json("train --resume --out run --task causal --steps 2");
}

Test(task, a_step_from_before_there_were_tasks_has_its_models_own) {
    must_run("cp", "-r %s/. .", STC_FIRST_FORMAT);
    must_fail(stagecoach("train --resume --out run --task masked"), 2,
              "the saved run has --task causal");
    cr_expect_str_eq(STRING_AT(stagecoach_json("train --resume --out run --task causal"), "task"),
                     "causal");
}
