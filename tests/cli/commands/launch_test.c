// The subcommand launch, on the CPU.
#include "cli/command.h"

COMMAND_SUITE(launch);

#define RUN TRAIN "--steps 2 --batch-size 11 --micro-batch-size 2 --threads 1 --exact "

Test(launch, its_ranks_give_the_bytes_that_one_thread_does) {
    stagecoach_json(RUN "--pp 1 --out reference");
    json_t *summary =
        stagecoach_json("launch -n 4 -- stagecoach " RUN "--pp 2 --shard full --out run");
    cr_expect(same_weights("run", "reference"));
    cr_expect_str_eq(STRING_AT(summary, "layout.transport"), "shared-memory");
    cr_expect_eq(NUMBER_AT(summary, "layout.dp"), 2);
}

Test(launch, the_programs_words_and_exit_status_pass_through) {
    put_text("script", "echo \"$STAGECOACH_RANKS $*\"; exit 5\n");
    outcome ended = stagecoach("launch -n1 sh script --help -n 3");
    cr_expect(ended.status == 5 && !*ended.err, "%d: %s", ended.status, ended.err);
    cr_expect_str_eq(ended.out, "1 --help -n 3\n");

    put_text("script", "kill -KILL $$\n");
    must_fail(stagecoach("launch -n=1 sh script"), 128 + 9, "rank 0 was killed by signal 9");
    must_fail(stagecoach("launch -n 2 stagecoach " RUN "--stpes 2"), 2, "did you mean --steps?");
}

Test(launch, what_cannot_be_started_is_refused) {
    must_fail(stagecoach("launch -n 2 --"), 2, "launch needs a program");
    must_fail(stagecoach("launch -n 2 -- ./gone"), 2, "cannot start ./gone: No such file");
    must_fail(stagecoach("launch -- true"), 2, "add -n to say how many processes to start");
    must_fail(stagecoach("launch --pp 2 true"), 2, "launch has no option --pp");
    static const char *const counts[] = {"0", "257", "2x", "-1", "true", ""};
    for (int index = 0; index < STC_COUNT(counts); index++)
        must_fail(stagecoach("launch -n %s", counts[index]), 2, "from 1 to 256");
    cr_expect(strstr(stagecoach("help launch").out, "Usage: stagecoach launch [-n N] -- PROGRAM"));
}
