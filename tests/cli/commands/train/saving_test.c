// When steps are saved, which of them stay, and what stands in the way.
#include "cli/runs.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

COMMAND_SUITE(saving);

#define ENDLESS TRAIN "--steps 1000000000 --lr-schedule constant --threads 1 --out run "
#define RESUME "train --resume --out run "

Test(saving, the_newest_steps_are_kept_and_the_last_is_always_saved) {
    stagecoach_json(TRAIN "--out plain");
    cr_expect_str_eq(steps_of("plain"), "step-7");
    stagecoach_json(TRAIN "--save-every 2 --out run");
    cr_expect_str_eq(steps_of("run"), "step-4 step-6 step-7");
    stagecoach_json(TRAIN "--save-every 1e-9s --keep 4 --out timed");
    cr_expect_str_eq(steps_of("timed"), "step-4 step-5 step-6 step-7");
    stagecoach_json(TRAIN "--save-every never --out none");
    cr_expect_not(exists("none/checkpoints"));
    expect_same_run("run", "none");
}

Test(saving, overwrite_keeps_the_old_steps_apart_until_it_has_one_of_its_own) {
    stagecoach_json(TRAIN "--save-every 3 --out run");
    put_text("run/checkpoints/step-best/notes.txt", "mine");
    for (int attempt = 0; attempt < 2; attempt++) {
        int lines_before = lines_of("run");
        pid_t process = stagecoach_start(ENDLESS "--seed 1 --overwrite", NULL);
        cr_expect(await_lines(lines_before + 1));
        kill(process, SIGKILL);
        cr_assert_eq(waitpid(process, NULL, 0), process);
        cr_expect_str_eq(steps_of("run"), "replaced step-best");
    }
    stagecoach_json("export run/checkpoints/replaced --out old");
    expect_same_folder("old", "run/model");

    stagecoach_json(TRAIN "--seed 1 --steps 2 --resume --out run");
    stagecoach_json(TRAIN "--seed 1 --steps 2 --out whole");
    expect_same_run("run", "whole");
    cr_expect_str_eq(steps_of("run"), "step-2 step-best");
}

Test(saving, steps_that_are_not_the_runs_to_replace_stay) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    must_fail(stagecoach(TRAIN "--model run/checkpoints/step-1 --out run --overwrite"), 2,
              "which --model reads");
    put_text("other/checkpoints/step-100/weights.pt", "another trainer's");
    must_fail(stagecoach(TRAIN "--out other --overwrite"), 2, "which no run wrote");
    cr_expect_eq(stagecoach(TRAIN "--out other --resume").status, 2);
    cr_expect_str_eq(steps_of("other"), "step-100");
}

Test(saving, the_steps_may_lie_behind_a_link) {
    must_run("mkdir", "run scratch");
    cr_assert_eq(symlink("../scratch", "run/checkpoints"), 0);
    stagecoach_json(TRAIN "--steps 2 --out run");
    stagecoach_json(TRAIN "--steps 1 --out run --overwrite");
    cr_expect(exists("scratch/step-1") && !exists("scratch/step-2"));

    must_run("rm", "-r scratch");
    must_fail(stagecoach(RESUME), 2, "run/checkpoints is a link that leads nowhere");
    must_fail(stagecoach(TRAIN "--out run --overwrite"), 2, "is a link that leads nowhere");
}

Test(saving, a_second_run_is_kept_out_until_the_first_is_dead) {
    pid_t first = stagecoach_start(ENDLESS, "first.err");
    cr_assert(await_a_step());
    kill(first, SIGSTOP);
    outcome second = stagecoach(ENDLESS "--resume");
    kill(first, SIGKILL);
    must_fail(second, 2, "--out run is in use by another run, begun as process ");
    cr_expect_gt(lines_of("run"), 0);
    stagecoach_json(ENDLESS "--resume --steps 1");
    cr_assert_eq(waitpid(first, NULL, 0), first);
}

// How well the limit is kept is a matter of speed, and so of the benchmark.
Test(saving, a_run_stops_for_its_time_limit_and_goes_on_from_there) {
    outcome ended = stagecoach(ENDLESS "--val-data text.txt --eval-every 1 --time-limit 0.01s");
    cr_assert(ended.status == 0 && strstr(ended.err, "stopped by --time-limit after step 1 ") &&
                  strstr(ended.out, "stagecoach train --resume --out run"),
              "%s", ended.err);
    cr_expect(json_is_false(value_at(json_in_file("run/summary.json"), "finished")));
    cr_expect_null(strstr(contents_of("run/metrics.jsonl", NULL), "val_loss"));

    // Though no scoring fits in the limit, each start makes up for one and takes a step.
    for (int start = 2; start <= 4; start++) {
        json_t *summary = stagecoach_json(RESUME "--steps 3");
        cr_expect_eq(NUMBER_AT(summary, "steps"), start < 3 ? start : 3);
        cr_expect_eq(json_is_true(value_at(summary, "finished")), start == 4);
    }
    stagecoach_json(ENDLESS "--val-data text.txt --eval-every 1 --steps 3 --out whole");
    expect_same_run("run", "whole");
}

static void expect_to_recover_from(outcome ended, const char *cause) {
    must_fail(ended, 1, cause);
    cr_expect(strstr(ended.err, "step 2 is saved in run/checkpoints"), "%s", ended.err);
    cr_expect_str_eq(steps_of("run"), "step-2");
    stagecoach_json(RESUME);
    stagecoach_json(ENDLESS "--steps 2 --out whole");
    expect_same_run("run", "whole");
}

static outcome with_small_files(const char *line) {
    struct rlimit usual;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, usual.rlim_max}), 0);
    outcome ended = stagecoach("%s", line);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &usual), 0);
    return ended;
}

Test(saving, a_save_that_fails_ends_the_run_and_leaves_the_one_before) {
    stagecoach_json(ENDLESS "--pp 1 --steps 2 --keep 1");
    expect_to_recover_from(with_small_files(RESUME "--steps 99 --save-every 1"), "File too large");
}

Test(saving, a_finished_run_whose_last_save_fails_still_writes_its_model) {
    must_fail(with_small_files(TRAIN "--pp 1 --out run"), 1, "File too large");
    stagecoach_json(TRAIN "--out whole");
    expect_same_run("run", "whole");
}

// ---- A disk that is really full. A step has 250 kB, and the model 84. ----

// The mount is this process's own, and ends with it.
static void mount_small_disk(const char *size) {
    must_succeed(stc_folder_create("run"));
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("small", "run", "tmpfs", 0, size))
        cr_skip_test("this user may not mount a file system");
}

static void unmount(void) {
    umount2("run", MNT_DETACH);
}

Test(saving, a_disk_that_is_too_small_is_refused_before_step_1, .fini = unmount) {
    mount_small_disk("size=800k");
    must_fail(stagecoach(TRAIN "--save-every 1 --out run"), 2,
              "has 800.0 KiB free, but the run needs");
    cr_expect_not(exists("run/metrics.jsonl"));
    outcome ended = stagecoach(TRAIN "--save-every epoch --steps 1 --out run/epochs");
    cr_expect(ended.status == 0 && strstr(ended.err, "but a long run will need"), "%s", ended.err);
    must_run("rm", "-r run/epochs");
    ended = stagecoach(TRAIN "--out run");
    cr_expect(ended.status == 0 && strstr(ended.err, "but a long run will need"), "%s", ended.err);
    stagecoach_json(RESUME "--steps 12 --save-every 1 --keep 1");
}

// Seven steps would not fit if each had the frozen weights to itself.
Test(saving, frozen_weights_take_their_room_once, .fini = unmount) {
    mount_small_disk("size=700k");
    stagecoach_json(TRAIN
                    "--freeze h.* --freeze wte.* --steps 7 --save-every 1 --keep 6 --out run");
    must_run("rm", "config.json");
    stagecoach_json(RESUME "--steps 8 --pp 2");
    struct stat facts;
    cr_assert_eq(stat("run/checkpoints/step-8/frozen-00000.safetensors", &facts), 0);
    cr_expect_eq(facts.st_nlink, 6);
}

Test(saving, one_that_fills_later_fails_the_save, .fini = unmount) {
    mount_small_disk("size=4m");
    stagecoach_json(ENDLESS "--steps 2 --keep 1");
    pid_t process = stagecoach_start(RESUME "--steps 1000000000", NULL);
    cr_expect(await_lines(3));
    kill(process, SIGSTOP);
    int filler = open("run/filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    static const char zeros[4096];
    while (write(filler, zeros, sizeof zeros) > 0)
        continue;
    close(filler);
    kill(process, SIGUSR1);
    kill(process, SIGCONT);
    outcome ended = stagecoach_wait(process);
    cr_assert_eq(unlink("run/filler"), 0);
    expect_to_recover_from(ended, "No space left on device");
}
