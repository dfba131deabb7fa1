// What the event files hold after each kind of start. tests/parity has TensorBoard itself read
// them.
#include "run/toy_run.h"

#include "run/tensorboard/event_file.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

SCRATCH_SUITE(tensorboard);

#define ALL_STEPS "0 1 2 3 4 5 6 7 8 "

static glob_t event_files(void) {
    glob_t found = {0};
    glob("run/events.out.tfevents.*.stagecoach", 0, NULL, &found);
    return found;
}

// No byte may be left over in a file.
static stc_short_text steps_in_files(void) {
    stc_short_text steps = {""};
    glob_t found = event_files();
    for (size_t index = 0; index < found.gl_pathc; index++) {
        FILE *file = fopen(found.gl_pathv[index], "re");
        cr_assert(file);
        off_t end = 0;
        for (int64_t step = 0; stc_event_file_read_step(file, &step); end = ftello(file))
            sprintf(steps.text + strlen(steps.text), "%d ", (int)step);
        cr_expect(feof(file) && ftello(file) == end, "%s", found.gl_pathv[index]);
        fclose(file);
    }
    globfree(&found);
    return steps;
}

static void start(toy_run toy, int64_t stop_after) {
    toy.loop.eval_on_start = true;
    toy.stop_after = stop_after;
    must_succeed(toy_run_start(&toy));
}

static stc_path only_file(void) {
    stc_path path;
    glob_t found = event_files();
    cr_assert_eq(found.gl_pathc, 1);
    must_succeed(stc_path_join("", found.gl_pathv[0], &path));
    globfree(&found);
    return path;
}

Test(tensorboard, steps_that_are_taken_again_are_there_once) {
    start(toy_run_in("run"), 7);
    cr_assert_eq(rename("run/checkpoints/step-7", "seventh"), 0);
    cr_assert_eq(rename("run/checkpoints/step-6", "sixth"), 0);
    start(toy_run_resuming("run"), 5);
    cr_expect_str_eq(steps_in_files().text, "0 1 2 3 4 5 ");
    for (int again = 0; again < 3; again++) {
        start(toy_run_resuming("run"), 0);
        cr_expect_str_eq(steps_in_files().text, ALL_STEPS);
    }
}

Test(tensorboard, what_is_torn_damaged_or_missing_is_filled_in_from_the_metrics) {
    start(toy_run_in("run"), 0);
    size_t size = 0;
    char *whole = contents_of(only_file().text, &size);
    for (size_t at = 0; at < size; at += size / 4) {
        for (int is_torn = 0; is_torn <= 1; is_torn++) {
            glob_t found = event_files();
            for (size_t index = 0; index < found.gl_pathc; index++)
                unlink(found.gl_pathv[index]);
            globfree(&found);
            whole[at] ^= 1;
            put_bytes("run/events.out.tfevents.1.stagecoach", whole, is_torn ? at : size);
            whole[at] ^= 1;
            start(toy_run_resuming("run"), 0);
            cr_expect_str_eq(steps_in_files().text, ALL_STEPS, "at byte %zu", at);
        }
    }
}

Test(tensorboard, a_run_that_had_no_event_file_gets_its_whole_history) {
    toy_run quiet = toy_run_in("run");
    quiet.loop.no_tensorboard = true;
    start(quiet, 5);
    cr_expect(!*steps_in_files().text);
    start(toy_run_resuming("run"), 0);
    cr_expect_str_eq(steps_in_files().text, ALL_STEPS);
}

Test(tensorboard, overwriting_drops_the_events_of_the_run_and_no_others) {
    start(toy_run_in("run"), 0);
    put_text("run/events.out.tfevents.1.host", "another trainer's");
    toy_run again = toy_run_in("run");
    again.options.overwrite = true;
    for (int times = 0; times < 3; times++)
        start(again, 2);
    cr_expect_str_eq(steps_in_files().text, "0 1 2 ");
    cr_expect_str_eq(contents_of("run/events.out.tfevents.1.host", NULL), "another trainer's");
    glob_t found = event_files();
    cr_expect_eq(found.gl_pathc, 2, "only the file that was last emptied is left over");
    globfree(&found);
}

static void look_while_running(toy_run *toy, stc_run_event event, const stc_run_state *state) {
    if (event == STC_RUN_STEPPED && state->totals.last.step == 5)
        snprintf(toy->warnings, sizeof toy->warnings, "%s", steps_in_files().text);
}

Test(tensorboard, each_step_is_in_the_file_before_the_next_ends) {
    toy_run toy = toy_run_in("run");
    toy.listen = look_while_running;
    must_succeed(toy_run_start(&toy));
    cr_expect_str_eq(toy.warnings, "1 2 3 4 ");
}
