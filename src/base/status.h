// What the library's own code needs of statuses, beyond the public header.
#ifndef STC_BASE_STATUS_H
#define STC_BASE_STATUS_H

#include <stagecoach/status.h>

#include <stdarg.h>

STC_MUST_USE stc_status stc_fail_with(stc_code code, const char *format, va_list arguments)
    __attribute__((returns_nonnull));

// Takes an error, and returns it with more words at the end of its message.
STC_MUST_USE stc_status stc_status_append(stc_status error, const char *format, ...) STC_PRINTF(2);

// Stores `status` in `*first` if that is still success, and frees it otherwise.
void stc_keep_first(stc_status *first, stc_status status);

// Returns STC_INVALID from the calling function, with a message, unless `condition` holds.
#define STC_REQUIRE(condition, ...)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return stc_fail(STC_INVALID, __VA_ARGS__);                                             \
    } while (0)

#endif
