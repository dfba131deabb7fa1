// Changes to an input that mostly leave JSON and CSV well formed. Changed bytes seldom get past
// Jansson, and libFuzzer cannot see inside it to learn how.
#ifndef TESTS_FUZZ_MUTATION_H
#define TESTS_FUZZ_MUTATION_H

#include <stddef.h>
#include <stdint.h>

// Makes one change, a function of `key`, in a buffer of `room` bytes. Gives the new size. `words`
// has spaces between them.
size_t mutate(char *data, size_t size, size_t room, const char *words, uint64_t key);

#endif
