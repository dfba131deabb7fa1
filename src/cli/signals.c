#include "cli/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

// Tools such as timeout(1) signal both the process and its group, which is one request, not two.
enum { ECHO_MILLISECONDS = 250 };

static atomic_bool deferring;
static atomic_bool asked_to_save;
static atomic_int received;
static atomic_llong first_arrival;

static void on_signal(int number) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long long now = time.tv_sec * 1000LL + time.tv_nsec / 1000000;
    long long first = 0;
    if (!deferring)
        _exit(128 + number);
    if (atomic_compare_exchange_strong(&first_arrival, &first, now))
        received = number;
    else if (number == SIGINT && now - first > ECHO_MILLISECONDS)
        _exit(128 + number);
}

static void on_request_to_save(int number) {
    (void)number;
    asked_to_save = true;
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

void signals_stop_deferring(void) {
    deferring = false;
}

void signals_ignore_failed_writes(void) {
    struct sigaction ignore = {.sa_handler = SIG_IGN};
    sigaction(SIGPIPE, &ignore, NULL);
    sigaction(SIGXFSZ, &ignore, NULL);
}

int signals_received(void) {
    return received;
}

bool signals_take_request_to_save(void) {
    return atomic_exchange(&asked_to_save, false);
}

void signals_adopt(int number) {
    int none = 0;
    atomic_compare_exchange_strong(&received, &none, number);
}
