// A safetensors file is a little-endian u64, a JSON header of that many bytes, then the tensors.
#include "io/safetensors/read.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/safetensors/weight_index.h"
#include "io/text/magic.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, LONGEST_HEADER = 100 * 1000 * 1000, HALVES_AT_ONCE = 1 << 14 };

// ---- One file's header ----

static stc_status add_tensor(stc_safetensors *file, const stc_reader *reader, const char *name,
                             json_t *entry, int64_t data_start) {
    stc_stored_tensor tensor = {.name = stc_heap_string(&file->heap, name), .reader = reader};
    // json_unpack allocates, and would fail for want of memory as it does for a wrong entry.
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    json_t *offsets = json_object_get(entry, "data_offsets");
    json_t *first = json_array_get(offsets, 0), *last = json_array_get(offsets, 1);
    json_int_t begin = json_integer_value(first), end = json_integer_value(last);
    bool whole =
        dtype && json_array_size(offsets) == 2 && json_is_integer(first) && json_is_integer(last);
    STC_REQUIRE(whole && stc_parse_shape(json_object_get(entry, "shape"), STC_F32, &tensor.type) &&
                    begin >= 0 && begin <= end,
                "%s is damaged: %s has no valid dtype, shape and data_offsets", reader->path, name);
    STC_REQUIRE(end <= reader->size - data_start,
                "%s is cut short: it ends at byte %" PRId64 ", before the end of %s; copy it again",
                reader->path, reader->size, name);
    tensor.dtype_name = stc_heap_string(&file->heap, dtype);
    tensor.dtype = stc_stored_dtype_named(dtype);
    tensor.offset = data_start + begin;
    int64_t size = end - begin;
    STC_REQUIRE(!tensor.dtype ||
                    size == stc_type_elements(tensor.type) * stc_dtype_bytes(tensor.dtype->dtype),
                "%s is damaged: the %" PRId64 " bytes of %s do not fit its shape", reader->path,
                size, name);
    (void)STC_PUSH(&file->heap, &file->tensors, tensor);
    return stc_heap_status(&file->heap);
}

static stc_status read_header_size(const stc_reader *reader, int64_t *out_size) {
    *out_size = 0;
    if (reader->size >= LENGTH_BYTES)
        STC_TRY(stc_reader_read(reader, 0, LENGTH_BYTES, out_size));
    if (*out_size <= 0 || *out_size > LONGEST_HEADER) {
        // Only now, because a true length may start with the same bytes as a pickle does.
        STC_TRY(stc_refuse_foreign_file(reader));
        STC_REQUIRE(*out_size <= 0 || *out_size > reader->size,
                    "%s has a header of %" PRId64 " bytes, past the limit of %d; save the weights "
                    "in more files",
                    reader->path, *out_size, LONGEST_HEADER);
        return stc_fail(STC_INVALID, "%s is not a safetensors file", reader->path);
    }
    STC_REQUIRE(*out_size <= reader->size - LENGTH_BYTES,
                "%s is cut short: it ends at byte %" PRId64 ", within its header; copy it again",
                reader->path, reader->size);
    return STC_OK;
}

static stc_status add_file(stc_safetensors *file, const char *path) {
    stc_reader *reader = &file->readers[file->reader_count++];
    path = stc_heap_string(&file->heap, path);
    STC_TRY(stc_heap_status(&file->heap));
    STC_TRY(stc_reader_open(path, reader));
    int64_t size = 0;
    json_t *header = NULL;
    STC_TRY(read_header_size(reader, &size));
    STC_TRY(stc_status_wrap(stc_json_read_within(reader, LENGTH_BYTES, size, "its header", &header),
                            "%s is damaged", reader->path));

    stc_status status = STC_OK;
    json_object_del(header, "__metadata__");
    for (void *at = json_object_iter(header); at && !status; at = json_object_iter_next(header, at))
        status = add_tensor(file, reader, json_object_iter_key(at), json_object_iter_value(at),
                            LENGTH_BYTES + size);
    json_decref(header);
    return status;
}

// ---- All the files ----

static int compare_names(const void *one, const void *other) {
    return strcmp(((const stc_stored_tensor *)one)->name, ((const stc_stored_tensor *)other)->name);
}

static stc_status sort_tensors(stc_safetensors *file) {
    STC_REQUIRE(file->tensors.count, "%s holds no tensors", file->path);
    stc_stored_tensor *tensors = file->tensors.items;
    qsort(tensors, (size_t)file->tensors.count, sizeof *tensors, compare_names);
    for (int index = 1; index < file->tensors.count; index++)
        STC_REQUIRE(compare_names(&tensors[index - 1], &tensors[index]) != 0,
                    "%s and %s both hold %s, so they are not of one set; copy the model again",
                    tensors[index - 1].reader->path, tensors[index].reader->path,
                    tensors[index].name);
    return STC_OK;
}

static stc_status load_one(stc_safetensors *file) {
    file->readers = STC_NEW(&file->heap, stc_reader, 1);
    STC_TRY(stc_heap_status(&file->heap));
    STC_TRY(add_file(file, file->path));
    return sort_tensors(file);
}

static stc_status load_split(stc_safetensors *file, const stc_weight_index *index) {
    file->readers = STC_NEW(&file->heap, stc_reader, index->file_count);
    STC_TRY(stc_heap_status(&file->heap));
    for (int at = 0; at < index->file_count; at++) {
        stc_path path;
        STC_TRY(stc_path_format(&path, "%.*s%s", (int)(stc_path_name(file->path) - file->path),
                                file->path, index->files[at]));
        STC_REQUIRE(stc_path_look(path.text) != STC_PATH_MISSING,
                    "%s names %s, which is missing; copy all %d files of the weights", file->path,
                    index->files[at], index->file_count);
        STC_TRY(add_file(file, path.text));
    }
    STC_TRY(sort_tensors(file));
    for (void *at = json_object_iter(index->tensors); at;
         at = json_object_iter_next(index->tensors, at))
        STC_REQUIRE(stc_stored_tensor_find(file, json_object_iter_key(at)),
                    "%s puts %s in %s, which does not hold it; copy the model again", file->path,
                    json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    return STC_OK;
}

static stc_status load(stc_safetensors *file, const char *path) {
    file->path = stc_heap_string(&file->heap, path);
    STC_TRY(stc_heap_status(&file->heap));
    const char *extension = strrchr(path, '.');
    if (!extension || strcmp(extension, ".json") != 0)
        return load_one(file);
    stc_weight_index index;
    STC_TRY(stc_weight_index_open(path, &index));
    stc_status status = load_split(file, &index);
    stc_weight_index_close(&index);
    return status;
}

stc_status stc_safetensors_open(const char *path, stc_safetensors **out_file) {
    *out_file = NULL;
    stc_safetensors *file = stc_allocate(1, sizeof *file);
    if (!file)
        return stc_out_of_memory();
    stc_status status = load(file, path);
    if (status)
        stc_safetensors_close(file);
    else
        *out_file = file;
    return status;
}

void stc_safetensors_close(stc_safetensors *file) {
    if (!file)
        return;
    for (int index = 0; index < file->reader_count; index++)
        stc_reader_close(&file->readers[index]);
    stc_heap_clear(&file->heap);
    stc_free(file);
}

// ---- The tensors ----

stc_stored_tensor *stc_stored_tensor_find(const stc_safetensors *file, const char *name) {
    return bsearch(&(stc_stored_tensor){.name = name}, file->tensors.items,
                   (size_t)file->tensors.count, sizeof *file->tensors.items, compare_names);
}

stc_status stc_stored_tensor_read(const stc_stored_tensor *tensor, int64_t first, int64_t count,
                                  float *out_values) {
    STC_REQUIRE(first >= 0 && count >= 0 && count <= stc_type_elements(tensor->type) - first,
                "%s has no %" PRId64 " elements from %" PRId64 " on", tensor->name, count, first);
    int64_t bytes = stc_dtype_bytes(tensor->dtype->dtype);
    int64_t start = tensor->offset + first * bytes;
    if (tensor->dtype->dtype == STC_F32)
        return stc_reader_read(tensor->reader, start, count * bytes, out_values);

    uint16_t halves[HALVES_AT_ONCE];
    for (int64_t done = 0; done < count; done += HALVES_AT_ONCE) {
        int64_t some = stc_min(HALVES_AT_ONCE, count - done);
        STC_TRY(stc_reader_read(tensor->reader, start + done * bytes, some * bytes, halves));
        STC_TRY(stc_stored_convert(some, (stc_cpu_array){tensor->dtype->format, halves},
                                   (stc_cpu_array){STC_CPU_F32, out_values + done}));
    }
    return STC_OK;
}

bool stc_safetensors_find(const stc_safetensors *file, const char *name, stc_type *out_type) {
    const stc_stored_tensor *tensor = stc_stored_tensor_find(file, name);
    if (!tensor || !tensor->dtype)
        return false;
    if (out_type) {
        *out_type = tensor->type;
        out_type->dtype = tensor->dtype->dtype;
    }
    return true;
}

stc_status stc_safetensors_read(const stc_safetensors *file, const char *name, float *out_values) {
    const stc_stored_tensor *tensor = stc_stored_tensor_find(file, name);
    STC_REQUIRE(tensor && tensor->dtype, "%s has no tensor %s of F32, F16 or BF16", file->path,
                name);
    return stc_stored_tensor_read(tensor, 0, stc_type_elements(tensor->type), out_values);
}
