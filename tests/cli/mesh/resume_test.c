// A resumed run may change --tp and --cp, as it may --dp.
#include "cli/mesh/families.h"
#include "cli/runs.h"

static void enter(void) {
    command_enter();
    put_family(2);
}

TestSuite(mesh_resume, .init = enter, .fini = command_leave);

#define RESUME "train --resume --out run --threads 1 "

static void expect_mesh(int pp, int dp, int cp, int tp) {
    json_t *layout = value_at(json_in_file("run/summary.json"), "layout");
    cr_expect(NUMBER_AT(layout, "pp") == pp && NUMBER_AT(layout, "dp") == dp &&
                  NUMBER_AT(layout, "cp") == cp && NUMBER_AT(layout, "tp") == tp,
              "wanted pp %d, dp %d, cp %d, tp %d: %s", pp, dp, cp, tp,
              contents_of(".stderr", NULL));
}

Test(mesh_resume, under_exact_each_start_may_have_another_mesh) {
    stagecoach_json("train " RAGGED EXACT "--steps 5 --pp 1 --dp 1 --out whole");
    stagecoach_json("train " RAGGED EXACT "--steps 1 --threads 1 --tp 4 --pp 2 --out run");
    stagecoach_json(RESUME "--steps 2");
    expect_mesh(2, 1, 1, 4);
    stagecoach_json(RESUME "--steps 3 --tp 2 --cp 2 --pp 1 --shard hybrid --shard-size 2");
    stagecoach_json(RESUME "--steps 4 --cp 1"); // which leaves nothing for hybrid
    expect_mesh(1, 1, 1, 2);
    stagecoach_json(RESUME "--steps 5 --tp 1 --cp 4 --dp 2");
    expect_same_run("run", "whole");
}

static const char *resume_on(int ranks, int steps, const char *options) {
    outcome ended =
        stagecoach("launch -n %d stagecoach " RESUME "--steps %d %s", ranks, steps, options);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    return ended.err;
}

Test(mesh_resume, other_ranks_change_the_pipeline_first_and_tp_last_and_say_so) {
    stagecoach_json("train " RAGGED "--steps 1 --threads 1 --pp 2 --cp 2 --tp 2 --out run");
    cr_expect_not(strstr(resume_on(4, 2, ""), "changes the rounding"));
    expect_mesh(1, 1, 2, 2);
    cr_expect(strstr(resume_on(2, 3, ""), "the run had --cp 2, but these ranks make it 1"));
    expect_mesh(1, 1, 1, 2);
    cr_expect(strstr(resume_on(2, 4, "--dp 2"), "the run had --tp 2, but these ranks make it 1"));
    expect_mesh(1, 2, 1, 1);
    cr_expect(strstr(resume_on(2, 5, "--tp 2"), "the run had --dp 2, but these ranks make it 1"));
    expect_mesh(1, 1, 1, 2);
}

static void furnish(const char *folder) {
    must_run("rm", "-rf run base frozen lora");
    must_run("cp", "-r %s/. .", folder);
}

// The tolerance is that of the tests of those formats.
Test(mesh_resume, steps_from_before_these_options_take_them) {
    furnish(STC_FIRST_FORMAT);
    cr_expect_lt(worst_error_on_resuming("run", "--tp 2 --reduce-dtype fp32"), 1e-4);
    furnish(STC_FIRST_FORMAT);
    cr_expect_lt(worst_error_on_resuming("run", "--cp 2"), 1e-4);
    furnish(STC_SECOND_FORMAT);
    cr_expect_lt(worst_error_on_resuming("frozen", "--cp 2"), 1e-4);
    cr_expect_lt(worst_error_on_resuming("lora", "--base-model base --cp 2"), 1e-4);
}

Test(mesh_resume, and_get_neither_from_the_planner) {
    furnish(STC_FIRST_FORMAT);
    cr_expect_not(strstr(resume_on(2, 7, ""), "changes the rounding"));
    expect_mesh(1, 2, 1, 1);
}
