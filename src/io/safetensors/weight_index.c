#include "io/safetensors/weight_index.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/status.h"

#include <string.h>

enum { MOST_FILES = 4096 }; // each is held open

static stc_status list_files(const char *path, stc_weight_index *index) {
    size_t count = json_object_size(index->tensors);
    STC_REQUIRE(count, "%s has no \"weight_map\" to say which file holds each tensor", path);
    index->files = stc_allocate((int64_t)count, sizeof *index->files);
    if (!index->files)
        return stc_out_of_memory();
    const char **next = index->files;
    for (void *at = json_object_iter(index->tensors); at;
         at = json_object_iter_next(index->tensors, at)) {
        const char *file = json_string_value(json_object_iter_value(at));
        STC_REQUIRE(file, "%s must give the file of %s as a string", path,
                    json_object_iter_key(at));
        STC_REQUIRE(stc_path_is_plain_name(file),
                    "%s puts %s in \"%s\", but an index may name only files in its own folder",
                    path, json_object_iter_key(at), file);
        *next++ = file;
    }
    stc_sort_names(index->files, (int64_t)count);
    for (size_t at = 0; at < count; at++)
        if (at == 0 || strcmp(index->files[at], index->files[index->file_count - 1]) != 0)
            index->files[index->file_count++] = index->files[at];
    STC_REQUIRE(index->file_count <= MOST_FILES,
                "%s names %d files, past the limit of %d; save the weights in larger ones", path,
                index->file_count, MOST_FILES);
    return STC_OK;
}

stc_status stc_weight_index_open(const char *path, stc_weight_index *out_index) {
    *out_index = (stc_weight_index){0};
    json_t *object = NULL;
    STC_TRY(stc_json_read(path, &object));
    out_index->tensors = json_incref(json_object_get(object, "weight_map"));
    json_decref(object);
    stc_status status = list_files(path, out_index);
    if (status)
        stc_weight_index_close(out_index);
    return status;
}

void stc_weight_index_close(stc_weight_index *index) {
    json_decref(index->tensors);
    stc_free(index->files);
    *index = (stc_weight_index){0};
}
