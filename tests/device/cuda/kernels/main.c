// Runs the trials on the first GPU, and goes on past a failure.
#include "device/cuda/kernels/families.h"

#include <stagecoach/machine.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_PROCESSES = 16 }; // each has a context on the GPU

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

// A family's trials in one dtype, which take a process of their own: a kernel that crashes spoils
// its process for every later launch, and the references take minutes on one core.
typedef struct job {
    int family;
    stc_dtype dtype;
    pid_t process;
} job;

static void print_verdict(const job *j, bool passed, const char *text) {
    printf("%-4s %-17s %-6s %s\n", passed ? "ok" : "FAIL", families[j->family].name,
           stc_type_describe(STC_SCALAR(j->dtype)).text, text);
}

static bool passes(const job *j, bool large) {
    suite s = {.large = large, .log = stdout};
    double start = stc_clock_seconds();
    stc_status status = open_gpu(&s.device);
    if (status) {
        print_verdict(j, false, stc_status_message(status));
        stc_status_free(status);
        return false;
    }
    families[j->family].trials(&s, j->dtype);
    suite_clear(&s);
    s.device->backend->close(s.device);
    char text[128];
    snprintf(text, sizeof text, "%3d trials, %d failed, noise up to %.2f of its limit, %.1f s",
             s.trials, s.failures, s.worst, stc_clock_seconds() - start);
    print_verdict(j, !s.failures, text);
    return !s.failures;
}

// Its lines wait in the buffer until it ends, so that they stay together.
static bool start(job *j, bool large) {
    fflush(stdout);
    j->process = fork();
    if (j->process == 0)
        exit(passes(j, large) ? EXIT_SUCCESS : EXIT_FAILURE);
    if (j->process < 0)
        print_verdict(j, false, strerror(errno));
    return j->process > 0;
}

// Waits for any job, and gives whether it passed.
static bool finish_one(const job *jobs, int count) {
    int status = 0;
    pid_t process = wait(&status);
    for (int i = 0; i < count; i++)
        if (jobs[i].process == process && WIFSIGNALED(status))
            print_verdict(&jobs[i], false, strsignal(WTERMSIG(status)));
    return process > 0 && status == 0;
}

static bool all_pass(job *jobs, int count, bool large) {
    long most = stc_min(sysconf(_SC_NPROCESSORS_ONLN), MOST_PROCESSES);
    int started = 0, running = 0, passed = 0;
    while (started < count || running > 0) {
        if (started < count && running < most) {
            running += start(&jobs[started++], large);
        } else {
            passed += finish_one(jobs, count);
            running--;
        }
    }
    return passed == count;
}

int main(int argc, char **argv) {
    bool large = argc > 1 && strcmp(argv[1], "--large") == 0;
    const char *only = argc > 1 + large ? argv[1 + large] : NULL;
    const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};
    job jobs[STC_COUNT(families) * STC_COUNT(dtypes)];
    int count = 0;
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);

    // From the last, since the slow families are late in the list.
    for (int i = STC_COUNT(families) - 1; argc <= 2 + large && i >= 0; i--)
        for (int d = 0; d < STC_COUNT(dtypes) && (!only || !strcmp(only, families[i].name)); d++)
            jobs[count++] = (job){i, dtypes[d], 0};
    if (count)
        return all_pass(jobs, count, large) ? EXIT_SUCCESS : EXIT_FAILURE;
    fprintf(stderr, "usage: check_kernels [--large] [FAMILY]\nfamilies:");
    for (int i = 0; i < STC_COUNT(families); i++)
        fprintf(stderr, " %s", families[i].name);
    fprintf(stderr, "\n");
    return 2;
}
