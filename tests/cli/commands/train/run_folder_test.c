#include "cli/command.h"

#include <unistd.h>

COMMAND_SUITE(run_folder);

Test(run_folder, each_run_without_one_gets_a_new_one) {
    const char *first = STRING_AT(stagecoach_json(TRAIN "--steps 1"), "options.out");
    const char *second = STRING_AT(stagecoach_json(TRAIN "--steps 1"), "options.out");
    cr_expect_str_neq(first, second);
    cr_expect(strncmp(first, "runs/", 5) == 0 && exists(first) && exists(second));
}

Test(run_folder, a_run_is_replaced_only_on_request_and_other_files_stay) {
    put_text("deep/run/notes.txt", "mine");
    stagecoach_json(TRAIN "--steps 3 --out deep/run");
    put_text("deep/run/model/README.md", "also mine");
    must_fail(stagecoach(TRAIN "--steps 1 --out deep/run"), 2, "add --overwrite");
    must_fail(stagecoach(TRAIN "--memory-limit 1 --out deep/run --overwrite"), 2, "memory");
    cr_expect_eq(json_array_size(json_lines_in_file("deep/run/metrics.jsonl")), 3);

    stagecoach_json(TRAIN "--steps 1 --out deep/run --overwrite");
    cr_expect_eq(json_array_size(json_lines_in_file("deep/run/metrics.jsonl")), 1);
    cr_expect(exists("deep/run/notes.txt") && exists("deep/run/model/README.md"));
}

Test(run_folder, a_failed_run_leaves_the_old_model_but_not_its_summary) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    stagecoach_json(TRAIN "--steps 1 --out twin");
    cr_expect_eq(stagecoach(TRAIN "--optimizer sgd --lr 1e30 --out run --overwrite").status, 1);
    cr_expect(same_contents("run/model/model.safetensors", "twin/model/model.safetensors"));
    cr_expect_not(exists("run/summary.json"));

    stagecoach_json(TRAIN "--steps 2 --out run --overwrite");
    cr_expect_not(same_contents("run/model/model.safetensors", "twin/model/model.safetensors"));
}

Test(run_folder, nothing_that_the_run_reads_is_overwritten) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    cr_assert_eq(symlink("run/model", "alias"), 0);
    must_fail(stagecoach(TRAIN "--model run/model --out run --overwrite"), 2, "--model reads");
    must_fail(stagecoach(TRAIN "--model alias --out ./run/ --overwrite"), 2, "--model reads");
    must_fail(stagecoach(TRAIN "--model alias/config.json --out run --overwrite"), 2,
              "--model reads");
    must_fail(stagecoach(TRAIN "--trace ./text.txt"), 2, "--data reads");
    must_fail(stagecoach(TRAIN "--trace config.json"), 2, "--model reads");
    cr_expect(exists("run/model/model.safetensors"));
}

Test(run_folder, a_trace_cannot_take_the_place_of_one_of_the_runs_files) {
    must_fail(stagecoach(TRAIN "--out run --trace ./run/metrics.jsonl"), 2, "the run's own");
    must_fail(stagecoach(TRAIN "--out run/ --trace run/model"), 2, "the run's own");
    must_fail(stagecoach(TRAIN "--out run/ --trace run"), 2, "the run's own");
    cr_expect_not(exists("run"));
}

Test(run_folder, a_model_that_no_run_put_there_is_never_replaced) {
    put_text("project/model/model.safetensors", "mine");
    must_fail(stagecoach(TRAIN "--out project --overwrite"), 2, "which no run wrote");

    put_text("run/metrics.jsonl", "{}\n");
    cr_assert_eq(symlink("../project/model", "run/model"), 0);
    must_fail(stagecoach(TRAIN "--out run --overwrite"), 2, "which no run wrote");
    cr_expect_str_eq(contents_of("project/model/model.safetensors", NULL), "mine");
}
