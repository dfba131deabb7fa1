#include "base/status.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 2048 };

struct stc_error {
    stc_code code;
    char message[MESSAGE_BYTES];
};

static const struct stc_error out_of_memory = {STC_OUT_OF_MEMORY, "out of memory"};

stc_status stc_out_of_memory(void) {
    return (stc_status)&out_of_memory;
}

stc_status stc_fail_with(stc_code code, const char *format, va_list arguments) {
    stc_status error = stc_allocate(1, sizeof *error);
    if (!error)
        return stc_out_of_memory();
    error->code = code;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    return error;
}

stc_status stc_fail(stc_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    stc_status error = stc_fail_with(code, format, arguments);
    va_end(arguments);
    return error;
}

stc_status stc_status_wrap(stc_status status, const char *format, ...) {
    if (!status)
        return STC_OK;
    char context[MESSAGE_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    stc_status wrapped = stc_fail(status->code, "%s: %s", context, status->message);
    if (wrapped == &out_of_memory)
        return status; // the cause matters more than its context
    stc_status_free(status);
    return wrapped;
}

stc_status stc_status_append(stc_status error, const char *format, ...) {
    if (error == &out_of_memory)
        return error;
    size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
    return error;
}

stc_status stc_status_copy(stc_status status) {
    return status ? stc_fail(status->code, "%s", status->message) : STC_OK;
}

stc_status stc_status_ignore(stc_status status, stc_code code) {
    if (stc_status_code(status) != code)
        return status;
    stc_status_free(status);
    return STC_OK;
}

stc_status stc_status_while_running(stc_status status) {
    stc_code code = stc_status_code(status);
    if (code != STC_INVALID && code != STC_DAMAGED)
        return status;
    stc_status failed = stc_fail(STC_FAILED, "%s", stc_status_message(status));
    stc_status_free(status);
    return failed;
}

stc_code stc_status_code(stc_status status) {
    return status ? status->code : STC_SUCCESS;
}

const char *stc_status_message(stc_status status) {
    return status ? status->message : "";
}

void stc_status_free(stc_status status) {
    if (status != &out_of_memory)
        stc_free(status);
}

void stc_keep_first(stc_status *first, stc_status status) {
    if (*first)
        stc_status_free(status);
    else
        *first = status;
}
