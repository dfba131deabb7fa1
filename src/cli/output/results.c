#include "cli/output/results.h"

#include "cli/failure.h"
#include "cli/output/console.h"
#include "cli/output/utf8.h"

#include <stagecoach/file.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// To Jansson a value that could not be made is one that is absent, so an option would seem to have
// changed, or a result would lack a key. It is safer to end as if killed.
static void *allocate_or_exit(size_t size) {
    void *memory = malloc(size);
    if (memory)
        return memory;
    console_error("out of memory");
    _exit(EXIT_FAILED);
}

void results_exit_on_no_memory(void) {
    json_set_alloc_funcs(allocate_or_exit, free);
}

json_t *result_text(const char *bytes, size_t size) {
    char *valid = allocate_or_exit(3 * size + 1); // a stray byte becomes three
    size_t length = 0;
    for (size_t at = 0; at < size;) {
        utf8_character character = utf8_first(bytes + at, size - at);
        memcpy(valid + length, character.text, character.size);
        length += character.size;
        at += character.consumed;
    }
    json_t *text = json_stringn(valid, length);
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
        return failure_no_memory();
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
        utf8_character character = utf8_first(bytes + at, size - at);
        if (terminal && utf8_is_control(character))
            fputs(UTF8_REPLACEMENT, stdout);
        else
            fwrite(character.text, 1, character.size, stdout);
        at += character.consumed;
    }
}

stc_status result_write(const json_t *result, const char *path) {
    char *text = json_dumps(result, JSON_INDENT(2));
    if (!text)
        return failure_no_memory();
    size_t length = strlen(text);
    text[length] = '\n';
    stc_status status = stc_file_write(path, text, length + 1);
    free(text);
    return status;
}
