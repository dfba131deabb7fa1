#include "cli/signals.h"

#include "cli/output/console.h"

#include <stagecoach/consensus.h>

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Tools such as timeout(1) signal both the process and its group, which is one request, not two.
enum { REPEAT_MILLISECONDS = 250 };

static atomic_bool deferring;
static stc_requests requests;
static atomic_llong first_arrival;

static _Atomic(const char *) first_answer;
static atomic_bool has_bar;

// Only with calls that are safe in a handler. It says nothing where that would block, as at a pipe
// that nobody reads, since the signal must take effect all the same.
static void say(const char *words, const char *more) {
    int error = errno;
    char line[320];
    char *end = stpcpy(stpcpy(stpcpy(stpcpy(line, has_bar ? "\r\033[K" : ""), words), more), "\n");
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&stream, 1, 0) == 1 && stream.revents == POLLOUT)
        (void)!write(STDERR_FILENO, line, (size_t)(end - line));
    errno = error;
}

static _Noreturn void end_at_once(int number, const char *words) {
    if (words)
        say(words, "");
    _exit(128 + number);
}

static void on_signal(int number) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long long now = time.tv_sec * 1000LL + time.tv_nsec / 1000000;
    long long first = 0;
    const char *answer = first_answer;
    if (!deferring)
        end_at_once(number, answer);
    if (atomic_compare_exchange_strong(&first_arrival, &first, now)) {
        if (answer)
            say(answer, number == SIGINT
                            ? ". Press Ctrl-C again to stop now, and lose what is not saved"
                            : ". Send SIGINT to stop now, and lose what is not saved");
        stc_request_stop(&requests, number);
    } else if (number == SIGINT && now - first > REPEAT_MILLISECONDS) {
        end_at_once(number, answer ? "stopped at once; steps that were saved are intact" : NULL);
    }
}

static void on_request_to_save(int number) {
    (void)number;
    stc_request_save(&requests);
}

void signals_install(void) {
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = on_request_to_save, .sa_flags = SA_RESTART}, NULL);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

void signals_defer(void) {
    deferring = true;
}

void signals_answer(const char *answer) {
    has_bar = console_is_interactive();
    first_answer = answer;
}

void signals_stop_deferring(void) {
    deferring = false;
}

void signals_ignore_failed_writes(void) {
    struct sigaction ignore = {.sa_handler = SIG_IGN};
    sigaction(SIGPIPE, &ignore, NULL);
    sigaction(SIGXFSZ, &ignore, NULL);
}

int signals_received(void) {
    return stc_stop_reason(&requests);
}

stc_requests *signals_requests(void) {
    return &requests;
}

stc_status signals_share(stc_group *world) {
    int64_t number = signals_received();
    STC_TRY(stc_group_maximum(world, "a check for signals", &number));
    if (number)
        stc_request_stop(&requests, (int)number);
    return STC_OK;
}
