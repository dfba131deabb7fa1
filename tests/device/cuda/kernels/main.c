// Runs the trials on the first GPU, and goes on past a failure.
#include "device/cuda/kernels/families.h"

#include <stagecoach/machine.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENTRY(name) {#name, try_##name},
static const struct {
    const char *name;
    family *trials;
} families[] = {FAMILIES(ENTRY)};

static stc_status open_gpu(stc_device **out_device) {
    const stc_backend *backend = NULL;
    STC_TRY(stc_find_backend(STC_CUDA, &backend));
    return backend->open(&(stc_device_options){0}, out_device);
}

static bool passes(int index, bool large) {
    suite s = {.large = large, .log = stdout};
    double start = stc_clock_seconds();
    stc_status status = open_gpu(&s.device);
    if (status) {
        printf("FAIL %-17s %s\n", families[index].name, stc_status_message(status));
        stc_status_free(status);
        return false;
    }
    run_family(&s, families[index].trials);
    suite_clear(&s);
    s.device->backend->close(s.device);
    printf("%-4s %-17s %3d trials, %d failed, noise up to %.2f of its limit, %.1f s\n",
           s.failures ? "FAIL" : "ok", families[index].name, s.trials, s.failures, s.worst,
           stc_clock_seconds() - start);
    return !s.failures;
}

// A kernel that crashes spoils its process for every later launch. So each family gets its own.
static bool passes_in_child(int index, bool large) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        exit(passes(index, large) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        printf("FAIL %-17s %s\n", families[index].name, strerror(errno));
        return false;
    }
    if (WIFSIGNALED(status))
        printf("FAIL %-17s %s\n", families[index].name, strsignal(WTERMSIG(status)));
    return status == 0;
}

int main(int argc, char **argv) {
    bool large = argc > 1 && strcmp(argv[1], "--large") == 0;
    const char *only = argc > 1 + large ? argv[1 + large] : NULL;
    int run = 0, passed = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; argc <= 2 + large && i < STC_COUNT(families); i++) {
        if (only && strcmp(only, families[i].name) != 0)
            continue;
        run++;
        passed += passes_in_child(i, large);
    }
    if (run)
        return passed == run ? EXIT_SUCCESS : EXIT_FAILURE;
    fprintf(stderr, "usage: check_kernels [--large] [FAMILY]\nfamilies:");
    for (int i = 0; i < STC_COUNT(families); i++)
        fprintf(stderr, " %s", families[i].name);
    fprintf(stderr, "\n");
    return 2;
}
