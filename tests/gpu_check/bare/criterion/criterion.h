// The little of Criterion that the back end's tests use, for a machine that has no Criterion.
#ifndef STC_TESTS_BARE_CRITERION_H
#define STC_TESTS_BARE_CRITERION_H

#include <stdio.h>
#include <stdlib.h>

void register_test(const char *name, void (*run)(void));

#define Test(suite, name)                                                                          \
    static void suite##_##name(void);                                                              \
    __attribute__((constructor)) static void register_##suite##_##name(void) {                     \
        register_test(#name, suite##_##name);                                                      \
    }                                                                                              \
    static void suite##_##name(void)

#define cr_assert(condition, ...)                                                                  \
    ((condition) ? (void)0                                                                         \
                 : (printf("%s:%d: %s", __FILE__, __LINE__, #condition), printf(" " __VA_ARGS__),  \
                    puts(""), exit(1)))
#define cr_assert_fail(...) (printf(__VA_ARGS__), puts(""), exit(1))

#endif
