// Assertions on statuses and tensors.
#ifndef TESTS_SUPPORT_EXPECT_H
#define TESTS_SUPPORT_EXPECT_H

#include <stagecoach/ext/op.h>
#include <stagecoach/stagecoach.h>

#include <criterion/criterion.h>

#define EXPECT_OK(call) expect_ok((call), #call, __FILE__, __LINE__)

// The call fails with this code, and its message holds `words`.
#define EXPECT_ERROR(call, code, words) expect_error((call), (code), (words), __FILE__, __LINE__)

// Neither returns if it fails, and both free the status.
void expect_ok(stc_status status, const char *call, const char *file, int line);
void expect_error(stc_status status, stc_code code, const char *words, const char *file, int line);

// Element by element, within `tolerance` times the largest expected magnitude, or times 1 if that
// is more. A tolerance of 0 asks for the same bits.
void expect_close(const stc_tensor *actual, const stc_tensor *expected, double tolerance,
                  const char *what);

// A few units in the last place, times the length of the sums in the tests' small models.
// For 16-bit dtypes, whose sums are made in f32, two units.
double rounding_of(stc_dtype dtype);

// Zeroed memory that lasts until the test's process ends.
void *lasting(int64_t bytes);
stc_tensor lasting_tensor(stc_type type);
stc_tensor lasting_copy(const stc_tensor *tensor);

// Normal numbers from a seed, and integers from 0 to limit - 1.
stc_tensor random_tensor(stc_type type, uint64_t seed);
stc_tensor random_indices(stc_type type, int64_t limit, uint64_t seed);

#endif
