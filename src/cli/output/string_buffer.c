#include "cli/output/string_buffer.h"

#include <stdbool.h>

stc_status string_buffer_print(text_printer *print, const void *subject, string_buffer *out_made) {
    *out_made = (string_buffer){0};
    FILE *out = open_memstream(&out_made->text, &out_made->size);
    if (!out)
        return stc_out_of_memory();
    stc_status status = print(out, subject);
    bool failed = ferror(out);
    failed |= fclose(out) != 0;
    return failed && !status ? stc_out_of_memory() : status;
}
