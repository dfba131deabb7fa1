#include "cli/output/string_buffer.h"

#include "cli/failure.h"

#include <stagecoach/file.h>

#include <stdlib.h>

stc_status string_buffer_print(text_printer *print, const void *subject, string_buffer *out_made) {
    *out_made = (string_buffer){0};
    FILE *out = open_memstream(&out_made->text, &out_made->size);
    if (!out)
        return failure_no_memory();
    stc_status status = print(out, subject);
    bool failed = ferror(out);
    failed |= fclose(out) != 0;
    return failed && !status ? failure_no_memory() : status;
}

stc_status string_buffer_save(text_printer *print, const void *subject, const char *path) {
    string_buffer made;
    stc_status status = string_buffer_print(print, subject, &made);
    if (!status)
        status = stc_file_write(path, made.text, made.size);
    free(made.text);
    return status;
}
