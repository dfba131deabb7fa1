#include "cli/command.h"

#include <fcntl.h>
#include <unistd.h>

COMMAND_SUITE(usage);

Test(usage, the_version_is_the_librarys) {
    outcome ended = stagecoach("--version");
    cr_expect(ended.status == 0 && strstr(ended.out, stc_version()));
}

Test(usage, with_no_subcommand_the_overview_goes_to_stderr) {
    outcome bare = stagecoach(" ");
    outcome asked = stagecoach("--help");
    cr_expect(bare.status == 2 && asked.status == 0 && strstr(asked.out, "generate"));
    cr_expect_str_eq(bare.err, asked.out);
}

Test(usage, a_long_option_does_not_run_into_its_text) {
    const char *help = stagecoach("train --help").out;
    for (const char *line = help; (line = strstr(line, "\n  --")); line++)
        cr_expect(strcspn(line + 1, "\n") < 32 || (line[24] == ' ' && line[25] != ' '), "%.40s",
                  line + 1);
}

Test(usage, help_lists_the_options_that_apply_within_eighty_columns) {
    static const char *const commands[][3] = {
        {"train", "(default: cosine)", "--prompt"}, {"eval", "--batch-size N", "--lr"},
        {"generate", "--top-p P", "--data"},        {"tokenize", "--show N", "--pp"},
        {"download", "[OWNER/]NAME", "--model"},    {"devices", "--json", "--model"},
        {"schedule", "--costs F,I,W", "--model"}};
    for (int index = 0; index < STC_COUNT(commands); index++) {
        const char *help = stagecoach("%s --help", commands[index][0]).out;
        cr_expect_str_eq(stagecoach("help %s", commands[index][0]).out, help);
        cr_expect(strstr(help, commands[index][1]) && strstr(help, "Examples:"));
        cr_expect_null(strstr(help, commands[index][2]));
        for (const char *line = help; *line; line = strchr(line, '\n') + 1)
            cr_expect_leq(strcspn(line, "\n"), 80, "%.90s", line);
    }
}

Test(usage, devices_tells_what_the_library_finds) {
    stc_machine machine;
    must_succeed(stc_machine_describe(&machine));
    json_t *devices = stagecoach_json("devices");
    cr_expect_eq(NUMBER_AT(devices, "cores"), machine.cores);
    cr_expect_str_eq(STRING_AT(devices, "kernels"), machine.kernels);
    cr_expect(strstr(stagecoach("devices").out, machine.kernels));
}

Test(usage, a_pipe_gets_plain_lines_and_results_stay_apart_from_progress) {
    outcome ended = stagecoach(TRAIN "--out run");
    cr_expect_null(strpbrk(ended.err, "\r\033"));
    cr_expect(strstr(ended.err, "step 1/7  loss ") && strstr(ended.err, "step 7/7  loss "));
    cr_expect(strstr(ended.out, "run/model") && !strstr(ended.out, "step 1/7"));
}

static const char *shown_on_a_terminal(void) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    pid_t process = stagecoach_start(TRAIN, ptsname(terminal));
    enum { CAPACITY = 1 << 16 };
    char *shown = scratch_keep(calloc(CAPACITY + 1, 1));
    for (ssize_t size = 0, count = 1; count > 0; size += count)
        count = read(terminal, shown + size, (size_t)(CAPACITY - size));
    cr_assert_eq(stagecoach_wait(process).status, 0);
    close(terminal);
    return shown;
}

Test(usage, a_terminal_gets_a_bar_in_colour_unless_it_asks_for_less) {
    cr_assert(!setenv("TERM", "xterm", 1) && !setenv("LC_ALL", "C", 1) && !unsetenv("NO_COLOR"));
    const char *shown = shown_on_a_terminal();
    cr_expect(strstr(shown, "\rstep 1/7  \033[36m#") && strstr(shown, " left\033[K"));

    cr_assert_eq(setenv("NO_COLOR", "1", 1), 0);
    cr_expect(strstr(shown_on_a_terminal(), "\rstep 1/7  #"));

    cr_assert_eq(setenv("TERM", "dumb", 1), 0);
    cr_expect_null(strchr(shown_on_a_terminal(), '\033'));
}
