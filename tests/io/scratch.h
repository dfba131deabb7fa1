// Files for a test. Each test is a process of its own, so it can work in a folder of its own.
#ifndef STC_TESTS_IO_SCRATCH_H
#define STC_TESTS_IO_SCRATCH_H

#include <stagecoach/stagecoach.h>

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

// Declares a suite whose tests start in an empty folder, which is removed after them. They, and
// what they start, are offline, have no hub token, and have their hub cache in home/hub/ and
// their other caches in .cache/.
#define SCRATCH_SUITE(name) TestSuite(name, .init = scratch_enter, .fini = scratch_leave)
void scratch_enter(void);
void scratch_leave(void);

// Removes the environment's variables whose names match, in either case.
void unset_variables(const char *glob);

// Takes memory from malloc, to be freed when the test ends.
void *scratch_keep(void *memory);

// Frees all such memory now, for a test of thousands of rounds.
void scratch_forget(void);

// Each makes the folders above the file too.
void put_bytes(const char *path, const void *bytes, size_t size);
void put_text(const char *path, const char *format, ...) STC_PRINTF(2);

// The whole file with a zero after it, valid until the test ends. `out_size` may be NULL.
char *contents_of(const char *path, size_t *out_size);
bool same_contents(const char *one, const char *other);
bool exists(const char *path);

// Each takes the status. A refusal is STC_INVALID, with `cause` somewhere in its message.
void must_succeed(stc_status status);
void must_refuse(stc_status status, const char *cause);

#endif
