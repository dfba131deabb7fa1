#include "cli/output/results.h"

#include "cli/failure.h"
#include "cli/output/console.h"

#include <stagecoach/format.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// To Jansson a value that could not be made is one that is absent, so an option would seem to have
// changed, or a result would lack a key. It is safer to end as if killed.
void results_exit_for_no_memory(void) {
    console_error("out of memory");
    _exit(EXIT_FAILED);
}

static void *allocate_or_exit(size_t size) {
    void *memory = malloc(size);
    if (!memory)
        results_exit_for_no_memory();
    return memory;
}

void results_exit_on_no_memory(void) {
    json_set_alloc_funcs(allocate_or_exit, free);
}

json_t *result_text(const char *bytes, size_t size) {
    char *valid = allocate_or_exit(3 * size + 1); // a stray byte becomes three
    json_t *text = json_stringn(valid, stc_utf8_repair(bytes, size, valid));
    free(valid);
    return text;
}

json_t *result_string(const char *string) {
    return string ? result_text(string, strlen(string)) : json_null();
}

json_t *result_number(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *result_integers(const int *integers, int64_t count) {
    json_t *array = json_array();
    for (int64_t index = 0; index < count; index++)
        json_array_append_new(array, json_integer(integers[index]));
    return array;
}

stc_status result_print(json_t *result) {
    char *text = json_dumps(result, 0);
    json_decref(result);
    if (!text)
        return stc_out_of_memory();
    puts(text);
    free(text);
    return STC_OK;
}

void result_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    console_print(stdout, format, arguments);
    va_end(arguments);
}

void result_print_text(const char *bytes, size_t size) {
    bool terminal = isatty(STDOUT_FILENO);
    for (size_t at = 0; at < size;) {
        stc_utf8_character character = stc_utf8_first(bytes + at, size - at);
        if (terminal && character.is_control)
            fputs(STC_UTF8_REPLACEMENT, stdout);
        else
            fwrite(character.text, 1, character.size, stdout);
        at += character.consumed;
    }
}
