// How calls fail. The library never prints an error, exits or aborts: it returns a status.
#ifndef STAGECOACH_STATUS_H
#define STAGECOACH_STATUS_H

#include <stagecoach/api.h>

#include <stddef.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

// NULL is success. Anything else is an error that its receiver owns: return it or free it.
typedef struct stc_error *stc_status;

#define STC_OK ((stc_status)NULL)

typedef enum stc_code {
    STC_SUCCESS,
    STC_INVALID,       // a bad option, shape or file; nothing was changed
    STC_OUT_OF_MEMORY, // the system refused an allocation
    STC_IO_FAILED,     // the system refused a read or a write
    STC_TIMED_OUT,     // a rank stayed silent past the deadline
    STC_NOT_FINITE,    // a loss, gradient or value is infinite or NaN
    STC_FAILED,        // anything else that went wrong while running
    STC_DAMAGED,       // a saved step is not what was written
} stc_code;

// Returns from the calling function if `call` fails.
#define STC_TRY(call)                                                                              \
    do {                                                                                           \
        stc_status stc_tried = (call);                                                             \
        if (stc_tried)                                                                             \
            return stc_tried;                                                                      \
    } while (0)

// Makes an error, never NULL. The message names the thing, the value and the way out.
STC_MUST_USE stc_status stc_fail(stc_code code, const char *format, ...) STC_PRINTF(2)
    __attribute__((returns_nonnull));

// An STC_OUT_OF_MEMORY that needs no memory of its own.
STC_MUST_USE stc_status stc_out_of_memory(void) __attribute__((returns_nonnull));

// Takes `status` and returns it with "context: " before its message. Success stays success.
STC_MUST_USE stc_status stc_status_wrap(stc_status status, const char *format, ...) STC_PRINTF(2);

STC_MUST_USE stc_status stc_status_copy(stc_status status);
// Takes `status`, and gives success in its place if it has this code.
STC_MUST_USE stc_status stc_status_ignore(stc_status status, stc_code code);

// Takes the status of work that had begun. STC_INVALID and STC_DAMAGED promise that none had, so
// they become STC_FAILED, with the same message.
STC_MUST_USE stc_status stc_status_while_running(stc_status status);

stc_code stc_status_code(stc_status status);

// Valid until the status is freed. Empty for success.
const char *stc_status_message(stc_status status);

void stc_status_free(stc_status status);

STC_END_DECLARATIONS

#endif
