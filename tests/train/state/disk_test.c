// Disks, and other processes, that do not behave. The linker sends two calls through here.
#include "train/state/saving.h"

#include <errno.h>
#include <math.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

SCRATCH_SUITE(saved_disk);

static const char *busy_name; // of files that cannot be removed
static atomic_bool next_read_sticks;
static atomic_int reads;
static sem_t unstuck;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
int __real_remove(const char *path);
int __wrap_remove(const char *path);
ssize_t __real_pread(int descriptor, void *data, size_t size, off_t offset);
ssize_t __wrap_pread(int descriptor, void *data, size_t size, off_t offset);

int __wrap_remove(const char *path) {
    if (!busy_name || !strstr(path, busy_name))
        return __real_remove(path);
    errno = EBUSY;
    return -1;
}

ssize_t __wrap_pread(int descriptor, void *data, size_t size, off_t offset) {
    if (atomic_exchange(&next_read_sticks, false))
        sem_wait(&unstuck);
    reads++;
    return __real_pread(descriptor, data, size, offset);
}
// NOLINTEND(bugprone-reserved-identifier)

// On NFS, that is any file that some process has open.
Test(saved_disk, a_file_that_cannot_be_removed_stops_no_save_and_goes_later) {
    busy_name = "rank-00000";
    save_steps("steps", 2, 1);
    cr_assert_str_eq(names_in("steps"), ".step-1.removed step-2");
    cr_assert_str_eq(names_in("steps/.step-1.removed"), "rank-00000.safetensors");

    stc_trainer *trainer = small_trainer(NULL);
    EXPECT_OK(train_on_vectors(trainer, 1, 2));
    for (int again = 0; again < 2; again++)
        EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));
    EXPECT_ERROR(stc_saved_remove("steps"), STC_IO_FAILED, "busy");
    busy_name = NULL;
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));
    cr_assert_str_eq(names_in("steps"), "step-2");
    stc_trainer_destroy(trainer);
}

static stc_status lose_a_file(void *wholly, const char *folder) {
    stc_path path;
    STC_TRY(stc_path_join(folder, "../rank-00001.safetensors", &path));
    bool failed = wholly ? unlink(path.text) : truncate(path.text, 8);
    return failed ? stc_fail(STC_FAILED, "there is no %s", path.text) : STC_OK;
}

// A lock on a folder does not reach other machines, so a second run may clear a partial step away.
Test(saved_disk, a_draft_that_has_lost_a_file_does_not_push_out_a_whole_step) {
    save_steps("steps", 1, 1);
    stc_trainer *trainer = small_trainer(NULL);
    EXPECT_OK(train_on_vectors(trainer, 1, 2));
    stc_save_options options = {.keep = 1, .attach = lose_a_file};
    EXPECT_ERROR(stc_trainer_save(trainer, "steps", &options), STC_DAMAGED, "is cut short");
    options.context = trainer;
    EXPECT_ERROR(stc_trainer_save(trainer, "steps", &options), STC_DAMAGED, "is missing");
    cr_assert_str_eq(names_in("steps"), "step-1");
    stc_trainer_destroy(trainer);
}

Test(saved_disk, a_disk_that_is_not_mounted_is_neither_a_fresh_start_nor_damage) {
    static const char *const ways[] = {"link", "link/", "link/run/steps", ""};
    stc_saved *saved = NULL;
    cr_assert_eq(symlink("unmounted", "link"), 0);
    for (int i = 0; i < STC_COUNT(ways); i++)
        EXPECT_ERROR(stc_saved_find(ways[i], NULL, &saved), STC_IO_FAILED, "cannot list");

    save_steps("steps", 1, 0);
    cr_assert_eq(symlink("../unmounted/step-2", "steps/step-2"), 0);
    EXPECT_ERROR(stc_saved_find("steps", &(stc_find_options){.set_aside = true}, &saved),
                 STC_INVALID, "there is no step at steps/step-2");
    cr_assert_str_eq(names_in("steps"), "step-1 step-2");
}

static stc_status start_a_worker(void *out_worker, const char *folder) {
    (void)folder;
    if (!(*(pid_t *)out_worker = fork())) {
        sleep(60);
        _exit(0);
    }
    return STC_OK;
}

Test(saved_disk, a_process_that_was_forked_during_a_save_does_not_keep_the_next_out) {
    pid_t worker = 0;
    stc_trainer *trainer = small_trainer(NULL);
    stc_save_options options = {.attach = start_a_worker, .context = &worker};
    EXPECT_OK(stc_trainer_save(trainer, "steps", &options));
    stc_status status = stc_trainer_save(trainer, "steps", NULL);
    cr_assert(worker > 0 && kill(worker, SIGKILL) == 0 && waitpid(worker, NULL, 0) == worker);
    EXPECT_OK(status);
    stc_trainer_destroy(trainer);
}

Test(saved_disk, a_rank_that_was_abandoned_in_a_read_may_outlast_the_step) {
    const net *n = deep_net(1); // each of its weights lies in two of three files
    stc_trainer *trainer = net_trainer(n, vectors_of(1), (stc_trainer_options){.replicas = 3});
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));
    stc_trainer_destroy(trainer);
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_open("steps/step-0", NULL, &saved));

    sem_init(&unstuck, 0, 0);
    next_read_sticks = true;
    reads = 0;
    stc_trainer_options options = {.ranks = 1, .resume = saved, .timeout = 1};
    EXPECT_ERROR(net_try_trainer(n, vectors_of(1), options, &trainer), STC_TIMED_OUT, "abandoned");
    stc_saved_close(saved);
    sem_post(&unstuck);
    for (int waited = 0; reads < 2 && waited < 30000; waited++)
        usleep(1000);
    cr_assert_eq(reads, 2, "it goes on to the next file");
}

Test(saved_disk, a_save_that_fails_in_the_background_gives_its_room_back_at_once) {
    stc_trainer *trainer = small_trainer(NULL);
    EXPECT_OK(stc_trainer_write(trainer, STC_WEIGHTS, (stc_parameter){2}, 0, 1, &(float){NAN}));
    EXPECT_OK(stc_trainer_save(trainer, "steps", &(stc_save_options){.in_background = true}));
    while (stc_trainer_is_saving(trainer))
        usleep(1000);
    cr_assert_str_eq(names_in("steps"), "");
    EXPECT_ERROR(stc_trainer_finish_save(trainer), STC_NOT_FINITE, "p1");
    stc_trainer_destroy(trainer);
}
