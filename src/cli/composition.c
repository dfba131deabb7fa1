#include "composition.h"

#include "failure.h"

#include <stagecoach/file.h>

#include <stdlib.h>

stc_status composition_make(composer *compose, const void *subject, composition *out_made) {
    *out_made = (composition){0};
    FILE *out = open_memstream(&out_made->text, &out_made->size);
    if (!out)
        return failure_no_memory();
    stc_status status = compose(out, subject);
    bool failed = ferror(out);
    failed |= fclose(out) != 0;
    return failed && !status ? failure_no_memory() : status;
}

stc_status composition_save(composer *compose, const void *subject, const char *path) {
    composition made;
    stc_status status = composition_make(compose, subject, &made);
    if (!status)
        status = stc_file_write(path, made.text, made.size);
    free(made.text);
    return status;
}
