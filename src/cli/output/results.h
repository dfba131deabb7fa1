// Results as JSON that is valid whatever they hold.
#ifndef STC_CLI_OUTPUT_RESULTS_H
#define STC_CLI_OUTPUT_RESULTS_H

#include <stagecoach/status.h>

#include <jansson.h>

// From now on the command exits if there is no memory for a JSON value, so no caller checks for
// that.
void results_exit_on_no_memory(void);

_Noreturn void results_exit_for_no_memory(void);

json_t *result_text(const char *bytes, size_t size); // U+FFFD for what is not UTF-8
json_t *result_string(const char *string);           // the same; null for NULL
json_t *result_number(double number);                // null for an infinity or a NaN
json_t *result_integers(const int *integers, int64_t count);

// Takes `result`, and prints it as one line on stdout.
STC_MUST_USE stc_status result_print(json_t *result);

// printf, for lines that hold a name or a path. No control character gets through.
void result_printf(const char *format, ...) STC_PRINTF(1);

// Prints text that a model or a file gave, on stdout. Bytes that are not UTF-8 become U+FFFD, and
// on a terminal so do control characters.
void result_print_text(const char *bytes, size_t size);

#endif
