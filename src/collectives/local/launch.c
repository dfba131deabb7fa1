// Starting a job's processes on this machine, and seeing them all end.
#include <stagecoach/launcher.h>
#include <stagecoach/machine.h>

#include "base/heap.h"
#include "collectives/launch/tasks.h"
#include "collectives/local/shared_segment.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Counted from the first failure. Most ranks hear of it at once, and need the time only to report.
static const double seconds_to_terminate = 2, seconds_to_kill = 10;

// A request to save would kill a rank that is still being loaded and has no handler yet. So it
// waits until the rank has joined, or for a program that never does, until the job is this old.
static const double seconds_to_start = 10;

static const int passed_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

typedef struct child {
    pid_t process; // 0 if it is not running
    bool stopped;
    bool owed_sigusr1;
} child;

typedef struct job {
    char *const *words;
    stc_shared_segment segment;
    stc_heap heap;
    char **environment;
    char rank_entry[48];

    sigset_t handled;
    sigset_t meant; // the signals that the ranks have been sent, by this process or the terminal
    child children[STC_MAX_LAUNCHED_RANKS];
    int running;
    double started_at;

    double failed_at;
    int exit_status;
    stc_status error;
} job;

// ---- Starting ----

static bool sets(const char *entry, const char *variable) {
    return strncmp(entry, variable, strlen(variable)) == 0 && entry[strlen(variable)] == '=';
}

// The ranks reach the shared segment through /proc, as a script between them and us may close what
// it gets.
static stc_status make_environment(job *j) {
    int count = 0;
    while (environ && environ[count])
        count++;
    char **entry = j->environment = STC_NEW(&j->heap, char *, count + 4);
    if (!entry)
        return stc_out_of_memory();
    for (int i = 0; i < count; i++)
        if (!sets(environ[i], STC_SEGMENT_VARIABLE) && !sets(environ[i], STC_RANK_VARIABLE) &&
            !sets(environ[i], STC_RANKS_VARIABLE))
            *entry++ = environ[i];
    char text[96];
    snprintf(text, sizeof text, STC_SEGMENT_VARIABLE "=/proc/%d/fd/%d", getpid(), j->segment.file);
    *entry++ = stc_heap_string(&j->heap, text);
    snprintf(text, sizeof text, STC_RANKS_VARIABLE "=%d", j->segment.size);
    *entry++ = stc_heap_string(&j->heap, text);
    *entry = j->rank_entry;
    return stc_heap_status(&j->heap);
}

// The parent may have threads, so this makes only calls that are safe in a signal handler.
static _Noreturn void become_rank(const job *j, int rank, pid_t parent) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) {
        int nothing = rank ? open("/dev/null", O_RDONLY) : -1;
        if (nothing > STDIN_FILENO) {
            dup2(nothing, STDIN_FILENO);
            close(nothing);
        }
        sigprocmask(SIG_UNBLOCK, &j->handled, NULL);
        execvpe(j->words[0], j->words, j->environment);
    }
    j->segment.slots[rank].start_error = errno;
    _exit(127);
}

static stc_status start_rank(job *j, int rank) {
    snprintf(j->rank_entry, sizeof j->rank_entry, STC_RANK_VARIABLE "=%d", rank);
    pid_t parent = getpid();
    pid_t process = fork();
    if (process == 0)
        become_rank(j, rank, parent);
    if (process < 0)
        return stc_fail(STC_FAILED, "cannot start a process for rank %d (%s); use fewer ranks",
                        rank, strerror(errno));
    j->children[rank].process = process;
    j->running++;
    return STC_OK;
}

// ---- Supervising ----

// Takes the error, which counts only for the first failure.
static void record_failure(job *j, int exit_status, stc_status error) {
    if (j->exit_status) {
        stc_status_free(error);
        return;
    }
    j->failed_at = stc_clock_seconds();
    j->exit_status = exit_status;
    j->error = error;
}

static void handle_exit(job *j, int rank, int ending) {
    const stc_rank_slot *slot = &j->segment.slots[rank];
    int number = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
    int exit_status = number ? 128 + number : WEXITSTATUS(ending);
    if (!exit_status)
        return;
    stc_status cause =
        slot->start_error
            ? stc_fail(STC_INVALID, "cannot start %s: %s", j->words[0], strerror(slot->start_error))
        : number ? stc_fail(STC_FAILED, "rank %d was killed by signal %d (%s)", rank, number,
                            strsignal(number))
                 : stc_fail(STC_FAILED, "rank %d has exited with status %d", rank, exit_status);
    if (!atomic_load(&slot->left))
        stc_shared_segment_fail(&j->segment, j->segment.size, cause);
    bool unexplained = slot->start_error || (number && !sigismember(&j->meant, number));
    record_failure(j, exit_status, unexplained ? stc_status_copy(cause) : STC_OK);
    stc_status_free(cause);
}

static void poll_child(job *j, int rank) {
    child *c = &j->children[rank];
    int change = 0;
    pid_t found = c->process ? waitpid(c->process, &change, WNOHANG | WUNTRACED | WCONTINUED) : 0;
    if (found == 0)
        return;
    if (found > 0 && (WIFSTOPPED(change) || WIFCONTINUED(change))) {
        c->stopped = WIFSTOPPED(change);
        return;
    }
    c->process = 0;
    j->running--;
    if (found > 0)
        handle_exit(j, rank, change);
    else
        record_failure(j, 1,
                       stc_fail(STC_FAILED, "cannot wait for rank %d: %s", rank, strerror(errno)));
    atomic_store(&j->segment.slots[rank].exited, true);
    stc_shared_segment_wake_all(&j->segment);
}

static void signal_all(job *j, int number) {
    sigaddset(&j->meant, number);
    for (child *c = j->children; c < j->children + j->segment.size; c++) {
        if (number == SIGUSR1)
            c->owed_sigusr1 = true;
        else if (c->process)
            kill(c->process, number);
    }
}

static void pass_on_sigusr1(job *j, int rank) {
    child *c = &j->children[rank];
    if (!c->process || !c->owed_sigusr1 ||
        (!atomic_load(&j->segment.slots[rank].taken) &&
         stc_clock_seconds() - j->started_at < seconds_to_start))
        return;
    c->owed_sigusr1 = false;
    kill(c->process, SIGUSR1);
}

// A rank that is stopped would never act on a request to end.
static void end_survivors(job *j, bool *asked) {
    double waited = stc_clock_seconds() - j->failed_at;
    if (waited < seconds_to_terminate)
        return;
    if (!*asked)
        signal_all(j, SIGTERM);
    *asked = true;
    for (const child *c = j->children; c < j->children + j->segment.size; c++)
        if (c->process && (c->stopped || waited >= seconds_to_kill))
            kill(c->process, SIGKILL);
}

// The terminal signals the whole process group, so the ranks already have what comes from it.
static void supervise(job *j) {
    for (bool asked = false; j->running;) {
        siginfo_t origin;
        int number = sigtimedwait(&j->handled, &origin, &(struct timespec){.tv_nsec = 50000000});
        if (number > 0 && origin.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT))
            sigaddset(&j->meant, number);
        else if (number > 0 && number != SIGCHLD)
            signal_all(j, number);
        for (int rank = 0; rank < j->segment.size; rank++) {
            poll_child(j, rank);
            pass_on_sigusr1(j, rank);
        }
        if (j->exit_status)
            end_survivors(j, &asked);
    }

    // These were started by scripts that have ended without them.
    for (int rank = 0; rank < j->segment.size; rank++) {
        pid_t orphan = stc_shared_segment_slot_owner(&j->segment, rank);
        if (orphan > 0)
            kill(orphan, SIGKILL);
    }
}

static void run(job *j) {
    sigemptyset(&j->meant);
    sigemptyset(&j->handled);
    sigaddset(&j->handled, SIGCHLD);
    for (int i = 0; i < STC_COUNT(passed_signals); i++)
        sigaddset(&j->handled, passed_signals[i]);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, &j->handled, &mask);

    // A program that ignores SIGCHLD gets no exit status.
    struct sigaction on_child;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);

    j->started_at = stc_clock_seconds();
    stc_status status = make_environment(j);
    for (int rank = 0; !status && rank < j->segment.size; rank++)
        status = start_rank(j, rank);
    if (status) {
        stc_shared_segment_fail(&j->segment, j->segment.size, status);
        record_failure(j, 1, status);
    }
    supervise(j);
    sigaction(SIGCHLD, &on_child, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

stc_status stc_launch_ranks(int ranks, char *const *words, int *out_exit_status) {
    *out_exit_status = 1;
    STC_REQUIRE(ranks >= 1 && ranks <= STC_MAX_LAUNCHED_RANKS,
                "%d ranks cannot be launched; one machine takes 1 to %d", ranks,
                STC_MAX_LAUNCHED_RANKS);
    STC_REQUIRE(words && words[0], "there is no program to launch");
    STC_TRY(stc_tasks_require_one());
    job j = {.words = words};
    STC_TRY(stc_shared_segment_create(ranks, &j.segment));
    run(&j);
    stc_shared_segment_close(&j.segment);
    stc_heap_clear(&j.heap);
    *out_exit_status = j.exit_status;
    return j.error;
}
