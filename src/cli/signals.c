#include "cli/signals.h"

#include <stagecoach/consensus.h>

#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

// Tools such as timeout(1) signal both the process and its group, which is one request, not two.
enum { REPEAT_MILLISECONDS = 250 };

static atomic_bool deferring;
static stc_requests requests;
static atomic_llong first_arrival;

static void on_signal(int number) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long long now = time.tv_sec * 1000LL + time.tv_nsec / 1000000;
    long long first = 0;
    if (!deferring)
        _exit(128 + number);
    if (atomic_compare_exchange_strong(&first_arrival, &first, now))
        stc_request_stop(&requests, number);
    else if (number == SIGINT && now - first > REPEAT_MILLISECONDS)
        _exit(128 + number);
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
