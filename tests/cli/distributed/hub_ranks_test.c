// The command's requests to the hub, which is the tests' own on loopback.
#include "cli/runs.h"
#include "io/hub/server.h"

#include <stdio.h>

static void enter(void) {
    hub_start();
    command_furnish();
    stagecoach_json(TRAIN "--steps 1 --out base");
    cr_assert_eq(rename("base/model", "served"), 0);
}

static void leave(void) {
    command_forget();
    hub_stop();
}

TestSuite(hub_requests, .init = enter, .fini = leave, .timeout = 120);

#define TUNE "train --data text.txt --batch-size 4 --steps 1 --threads 1 --exact "

Test(hub_requests, a_name_with_no_owner_trains_as_its_folder_does) {
    stagecoach_json(TUNE "--model gpt2 --tokenizer gpt2 --out named");
    stagecoach_json(TUNE "--model served --out local");
    cr_expect(same_weights("named", "local"));
    cr_expect(strstr(STRING_AT(stagecoach_json("download gpt2"), "folder"), "/models--gpt2/"));
}

Test(hub_requests, a_mistyped_preset_or_a_missing_file_is_not_sent_to_the_hub) {
    must_fail(stagecoach(TUNE "--model smal"), 2, "did you mean small?");
    must_fail(stagecoach(TUNE "--model gpt2-ours"), 2, "no such file or folder");
    must_fail(stagecoach(TUNE "--model gpt2.json"), 2, "no such file or folder");
    must_fail(stagecoach(TUNE "--tokenizer ours"), 2, "no such file or folder");
    cr_expect_eq(hub_count("*"), 0);
}

Test(hub_requests, many_ranks_make_no_more_than_one_process_does) {
    stagecoach_json(TUNE "--model owner/model --out alone");
    int requests = hub_count("*");
    must_run("rm", "-r home");
    hub_clear_log();
    stagecoach_json("launch -n 4 -- stagecoach " TUNE "--model owner/model --out together");
    cr_expect_eq(hub_count("*"), requests);
    cr_expect(same_weights("together", "alone"));
}

Test(hub_requests, one_failure_does_not_leave_the_ranks_with_different_commits) {
    stagecoach_json(TUNE "--model owner/model --out first");
    stagecoach_json(TRAIN "--steps 1 --seed 1 --out newer");
    cr_assert_eq(rename("newer/model/model.safetensors", "served/model.safetensors"), 0);
    hub_set_commit(SECOND_COMMIT);
    hub_misbehave((hub_fault){"*", 1, .status = 503});
    outcome ended = stagecoach("launch -n 3 -- stagecoach " TUNE "--model owner/model --out again");
    cr_assert(ended.status == 0 && strstr(ended.err, "using the copy"), "%s", ended.err);
    cr_expect(same_weights("again", "first"));
}

Test(hub_requests, a_rank_with_a_cache_of_its_own_fills_it_at_rank_0s_commit) {
    outcome ended = mpirun("-n 2 stagecoach " TUNE "--model owner/model : -n 1 env HF_HOME=far "
                           "stagecoach " TUNE "--model owner/model");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    cr_expect_eq(hub_count("GET storage *"), 2);
    cr_expect_str_eq(contents_of("far/hub/models--owner--model/refs/main", NULL), FIRST_COMMIT);
}
