// Runs each test in a process of its own, since a GPU's error spoils the process that meets it.
#include <criterion/criterion.h>

#include <sys/wait.h>
#include <unistd.h>

enum { MOST_TESTS = 256, MOST_SECONDS = 20 };

static struct {
    const char *name;
    void (*run)(void);
} tests[MOST_TESTS];
static int test_count;

void register_test(const char *name, void (*run)(void)) {
    if (test_count == MOST_TESTS)
        abort();
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

int main(void) {
    int failures = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < test_count; i++) {
        pid_t child = fork();
        if (!child) {
            alarm(MOST_SECONDS);
            tests[i].run();
            exit(0);
        }
        int status = -1;
        if (child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status))
            printf("ended by signal %d\n", WTERMSIG(status));
        printf("%s %s\n", status ? "FAILED" : "ok", tests[i].name);
        failures += status != 0;
    }
    return failures || !test_count;
}
