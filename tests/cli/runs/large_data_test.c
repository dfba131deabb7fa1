// Data past 2^30 tokens, of which a resumed run at first reads only a sample. The file is sparse.
#include "cli/runs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

COMMAND_SUITE(large_data);

// The sample takes 4,096 of these 4,097 blocks, and skips the last but one.
static const off_t tokens = (off_t)4097 << 18, skipped_token = (off_t)4095 << 18;

static void put_token(off_t place, uint16_t token, time_t when) {
    int file = open("large.bin", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    cr_assert_eq(pwrite(file, &token, sizeof token, 2 * place), sizeof token);
    cr_assert_eq(futimens(file, (struct timespec[]){{when, 0}, {when, 0}}), 0);
    close(file);
}

static bool has_read_all(int step) {
    char path[64];
    snprintf(path, sizeof path, "run/checkpoints/step-%d/manifest.json", step);
    return step && !strstr(contents_of(path, NULL), "all_data\\\":\\\"0000000000000000");
}

Test(large_data, an_edit_outside_the_sample_is_refused_and_a_copy_is_not) {
    for (int place = 0; place < 2048; place++)
        put_token(place, (uint16_t)(1 + place % 200), 1000);
    put_token(tokens - 1, 1, 1000);
    pid_t process = stagecoach_start(
        "train --model config.json --data large.bin --steps 1000000000 --pp 1 --threads 1 "
        "--save-every 0.3s --keep 1000 --out run",
        NULL);
    for (int tries = 0; tries < 3000 && !has_read_all(newest_step_of("run")); tries++)
        usleep(100000);
    kill(process, SIGTERM);
    cr_assert_eq(stagecoach_wait(process).status, 128 + SIGTERM);

    put_token(skipped_token, 7, 2000);
    outcome ended = stagecoach("train --resume --time-limit 0.001s --out run");
    cr_expect(ended.status == 2 && strstr(ended.err, "all of it is compared") &&
                  strstr(ended.err, "--allow-change data"),
              "%s", ended.err);
    put_token(skipped_token, 0, 3000);
    stagecoach_json("train --resume --time-limit 0.001s --out run");
}
