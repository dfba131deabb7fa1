#include "io/data/files/compressed.h"

#include "io/data/files/source_file.h"
#include "io/text/decompressor.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

size_t stc_length_without_compression(const char *path) {
    static const char *const extensions[] = {".gz", ".gzip", ".zst", ".zstd"};
    const char *extension = strrchr(path, '.');
    for (int index = 0; extension && index < STC_COUNT(extensions); index++)
        if (strcasecmp(extension, extensions[index]) == 0)
            return (size_t)(extension - path);
    return strlen(path);
}

stc_file_name stc_name_without_compression(const char *path) {
    const char *name = stc_path_name(path);
    stc_file_name plain;
    snprintf(plain.text, sizeof plain.text, "%.*s", (int)stc_length_without_compression(name),
             name);
    return plain;
}

// None of it counts as progress, but the program may stop it.
static stc_status read_to_end(const stc_open_context *context, stc_decompressor *decompressor) {
    enum { STRIDE_BYTES = 1 << 20 };
    stc_decompressed part = {0};
    for (int64_t position = 0; !part.ended; position += part.size) {
        STC_TRY(stc_decompressor_read(decompressor, position, STRIDE_BYTES, &part));
        STC_TRY(stc_report_reading(context, 0));
    }
    return STC_OK;
}

stc_status stc_check_compressed_file(const stc_open_context *context) {
    stc_decompressor *decompressor = NULL;
    STC_TRY(stc_decompressor_create(&context->file->reader, &decompressor));
    stc_status status = decompressor ? read_to_end(context, decompressor) : STC_OK;
    stc_decompressor_destroy(decompressor);
    return status;
}
