// The little of Criterion that the kernels' tests use, for builds that run in an emulator. There
// the real one is not at hand, and could not start its workers.
//
// Each test runs before main, in turn, and the first failure ends the program.
#ifndef STC_TESTS_EMULATED_CRITERION_H
#define STC_TESTS_EMULATED_CRITERION_H

#include <stdio.h>
#include <stdlib.h>

extern int passed_tests;

#define Test(suite, name)                                                                          \
    static void suite##_##name(void);                                                              \
    __attribute__((constructor)) static void run_##suite##_##name(void) {                          \
        suite##_##name();                                                                          \
        passed_tests++;                                                                            \
    }                                                                                              \
    static void suite##_##name(void)

#define cr_assert_fail(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))

#define cr_skip_test(reason) return

#define cr_assert(condition)                                                                       \
    ((condition) ? (void)0 : cr_assert_fail("%s:%d: %s", __FILE__, __LINE__, #condition))

#endif
