// Processes that want the same entry at once.
#include "io/data/cache/cached.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(cache_sharing, .init = scratch_enter, .fini = reading_leave, .timeout = 60);

static stc_dataset_options alone(void) {
    stc_dataset_options options = counting();
    options.threads = 1;
    return options;
}

static bool stop_once(void *has_stopped, int64_t done, int64_t total) {
    (void)total;
    if (done && !(*(int *)has_stopped)++)
        raise(SIGSTOP);
    return true;
}

// It has claimed the entry and read some of the data, and is stopped.
static pid_t start_writer(stc_dataset_options options) {
#ifdef __SANITIZE_THREAD__
    cr_skip_test("ThreadSanitizer cannot start threads after a fork");
#endif
    put_padded("a.jsonl", "{'text': 'abc'}");
    options.progress = stop_once;
    options.context = &(int){0};
    pid_t writer = fork();
    if (!writer) {
        stc_dataset *dataset = NULL;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(stc_dataset_open(&(const char *){"a.jsonl"}, 1, &options, &dataset) != STC_OK);
    }
    int status = 0;
    cr_assert(waitpid(writer, &status, WUNTRACED) == writer && WIFSTOPPED(status));
    return writer;
}

typedef struct waiter {
    pid_t writer;
    int signal; // for the writer, once this one is surely waiting; 0 to give up then
    int reports;
} waiter;

static bool signal_writer(void *context, int64_t done, int64_t total) {
    (void)done, (void)total;
    waiter *w = context;
    if (++w->reports != 4)
        return true;
    cr_expect_eq(encoded, 0, "it did not wait");
    return w->signal && !kill(w->writer, w->signal);
}

static stc_dataset_options waiting(waiter *w) {
    stc_dataset_options options = alone();
    options.progress = signal_writer;
    options.context = w;
    return options;
}

static int end_of(pid_t process) {
    int status = 0;
    cr_assert_eq(waitpid(process, &status, 0), process);
    return status;
}

Test(cache_sharing, the_second_waits_and_reads_what_the_first_made) {
    waiter w = {start_writer(alone()), .signal = SIGCONT};
    cr_expect_eq(records_encoded("a.jsonl", waiting(&w)), 0);
    cr_expect_eq(end_of(w.writer), 0);
    cr_expect_eq(count_cached("*"), 1);
}

Test(cache_sharing, it_takes_over_at_once_from_one_that_dies) {
    waiter w = {start_writer(alone()), .signal = SIGKILL};
    cr_expect_eq(records_encoded("a.jsonl", waiting(&w)), 1);
    cr_expect_lt(w.reports, 200);
    cr_expect(WIFSIGNALED(end_of(w.writer)));
    cr_expect(count_cached("*") == 1 && is_hit("a.jsonl", alone()));
}

Test(cache_sharing, it_takes_over_from_one_that_stays_stopped_which_may_go_on_later) {
    pid_t writer = start_writer(alone());
    cr_assert(!utimensat(AT_FDCWD, only_cached("*"), (struct timespec[]){{1, 0}, {1, 0}}, 0));
    cr_expect_eq(records_encoded("a.jsonl", alone()), 1);
    cr_expect(!kill(writer, SIGCONT) && !end_of(writer));
    cr_expect(count_cached("*") == 1 && is_hit("a.jsonl", alone()));
}

Test(cache_sharing, the_program_may_stop_the_wait_which_leaves_the_writer_alone) {
    waiter w = {.writer = start_writer(alone())};
    stc_status status = try_to_open("a.jsonl", waiting(&w));
    cr_expect_eq(stc_status_code(status), STC_FAILED);
    stc_status_free(status);
    cr_expect(!kill(w.writer, SIGCONT) && !end_of(w.writer));
    cr_expect(is_hit("a.jsonl", alone()));
}

Test(cache_sharing, it_does_the_work_itself_if_the_first_cannot_store_it) {
    waiter w = {start_writer(alone()), .signal = SIGCONT};
    cr_assert_eq(chmod("a.jsonl", 0600), 0);
    usleep(12000);
    cr_assert_eq(chmod("a.jsonl", 0644), 0);
    cr_expect_eq(records_encoded("a.jsonl", waiting(&w)), 1);
    cr_expect_eq(end_of(w.writer), 0);
    cr_expect(is_hit("a.jsonl", alone()));
}
