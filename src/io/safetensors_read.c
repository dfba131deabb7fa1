// A safetensors file is a little-endian u64, a JSON header of that many bytes, then the tensors.
#include <stagecoach/safetensors.h>

#include "base/heap.h"
#include "base/integer.h"
#include "base/memory.h"
#include "io/json.h"
#include "io/signature.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the files are read as they lie");

enum { LENGTH_BYTES = 8, LONGEST_HEADER = 100 * 1000 * 1000 };

typedef struct stored_dtype {
    const char *name;
    int64_t bytes;
    float (*widen)(uint16_t bits); // NULL for F32
} stored_dtype;

typedef struct stored_tensor {
    const char *name;
    const char *dtype_name;
    const stored_dtype *dtype; // NULL for one that we cannot read, which matters only if it is used
    stc_type type;             // once widened
    int64_t offset;            // in the file
    int64_t size;
    bool used;
} stored_tensor;

struct stc_safetensors {
    stc_heap heap;
    stc_reader reader;
    stored_tensor *tensors; // sorted by name
    int count;
    const char *optional_prefix;
    STC_LIST(const char *) unused;
};

static float float_from_bits(uint32_t bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static float widen_bf16(uint16_t bits) {
    return float_from_bits((uint32_t)bits << 16);
}

static float widen_f16(uint16_t bits) {
    uint32_t exponent = bits >> 10 & 0x1fU;
    uint32_t fraction = bits & 0x3ffU;
    uint32_t rebiased = exponent == 0x1f ? 0xff : exponent + 127 - 15;
    float magnitude =
        exponent ? float_from_bits(rebiased << 23 | fraction << 13) : (float)fraction * 0x1p-24F;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static const stored_dtype *find_dtype(const char *name) {
    static const stored_dtype dtypes[] = {
        {"F32", 4, NULL}, {"F16", 2, widen_f16}, {"BF16", 2, widen_bf16}};
    for (int index = 0; index < STC_COUNT(dtypes); index++)
        if (strcmp(dtypes[index].name, name) == 0)
            return &dtypes[index];
    return NULL;
}

// ---- The header ----

static bool parse_shape(const json_t *shape, stc_type *out_type) {
    if (!json_is_array(shape) || json_array_size(shape) > STC_MAX_AXES)
        return false;
    *out_type = (stc_type){.dtype = STC_F32, .axes = (int)json_array_size(shape)};
    for (int axis = 0; axis < out_type->axes; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        out_type->shape[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    return stc_type_is_valid(*out_type);
}

static stc_status add_tensor(stc_safetensors *file, const char *name, json_t *entry,
                             int64_t data_start) {
    const char *path = file->reader.path;
    stored_tensor tensor = {.name = stc_heap_string(&file->heap, name)};
    const char *dtype = NULL;
    json_t *shape = NULL;
    json_int_t begin = 0;
    json_int_t end = 0;
    bool whole = json_unpack(entry, "{ss so s[II!]}", "dtype", &dtype, "shape", &shape,
                             "data_offsets", &begin, &end) == 0;
    STC_REQUIRE(whole && parse_shape(shape, &tensor.type) && begin >= 0 && begin <= end,
                "%s is damaged: %s has no valid dtype, shape and data_offsets", path, name);
    STC_REQUIRE(end <= file->reader.size - data_start,
                "%s is cut short: it ends at byte %" PRId64 ", before the end of %s; copy it again",
                path, file->reader.size, name);
    tensor.dtype_name = stc_heap_string(&file->heap, dtype);
    tensor.dtype = find_dtype(dtype);
    tensor.offset = data_start + begin;
    tensor.size = end - begin;
    STC_REQUIRE(
        !tensor.dtype || tensor.size == stc_type_elements(tensor.type) * tensor.dtype->bytes,
        "%s is damaged: the %" PRId64 " bytes of %s do not fit its shape", path, tensor.size, name);
    file->tensors[file->count++] = tensor;
    return stc_heap_status(&file->heap);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const stored_tensor *)a)->name, ((const stored_tensor *)b)->name);
}

static stc_status add_tensors(stc_safetensors *file, json_t *header, int64_t data_start) {
    file->tensors = STC_NEW(&file->heap, stored_tensor, (int64_t)json_object_size(header));
    STC_TRY(stc_heap_status(&file->heap));
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at))
        if (strcmp(json_object_iter_key(at), "__metadata__") != 0)
            STC_TRY(
                add_tensor(file, json_object_iter_key(at), json_object_iter_value(at), data_start));
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, compare_names);
    return STC_OK;
}

static stc_status read_header_size(const stc_reader *reader, int64_t *out_size) {
    *out_size = 0;
    if (reader->size >= LENGTH_BYTES)
        STC_TRY(stc_reader_read(reader, 0, LENGTH_BYTES, out_size));
    if (*out_size <= 0 || *out_size > LONGEST_HEADER) {
        // Only now, because a true length may start with the same bytes as a pickle does.
        STC_TRY(stc_refuse_foreign_file(reader));
        return stc_fail(STC_INVALID, "%s is not a safetensors file", reader->path);
    }
    STC_REQUIRE(*out_size <= reader->size - LENGTH_BYTES,
                "%s is cut short: it ends at byte %" PRId64 ", within its header; copy it again",
                reader->path, reader->size);
    return STC_OK;
}

static stc_status load(stc_safetensors *file, const char *path) {
    path = stc_heap_string(&file->heap, path);
    STC_TRY(stc_heap_status(&file->heap));
    STC_TRY(stc_reader_open(path, &file->reader));
    int64_t size = 0;
    STC_TRY(read_header_size(&file->reader, &size));
    char *text = STC_NEW(&file->heap, char, size);
    STC_TRY(stc_heap_status(&file->heap));
    STC_TRY(stc_reader_read(&file->reader, LENGTH_BYTES, size, text));

    json_t *header = NULL;
    STC_TRY(stc_status_wrap(stc_json_parse("its header", text, (size_t)size, &header),
                            "%s is damaged", path));
    stc_status status = add_tensors(file, header, LENGTH_BYTES + size);
    json_decref(header);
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
    stc_reader_close(&file->reader);
    stc_heap_clear(&file->heap);
    stc_free(file);
}

// ---- The tensors ----

static stored_tensor *find_exactly(const stc_safetensors *file, const char *name) {
    return bsearch(&(stored_tensor){.name = name}, file->tensors, (size_t)file->count,
                   sizeof *file->tensors, compare_names);
}

static stc_status find_weights(const stc_safetensors *file, const stc_parameter_info *parameter,
                               stored_tensor **out_tensor) {
    const char *path = file->reader.path;
    size_t prefix_length = strlen(file->optional_prefix);
    stored_tensor *tensor = find_exactly(file, parameter->name);
    if (!tensor && strncmp(parameter->name, file->optional_prefix, prefix_length) == 0)
        tensor = find_exactly(file, parameter->name + prefix_length);
    STC_REQUIRE(tensor, "%s has no tensor %s; check that the weights belong to this model", path,
                parameter->name);
    STC_REQUIRE(tensor->dtype, "%s holds %s as %s; save it as F32, F16 or BF16", path, tensor->name,
                tensor->dtype_name);
    STC_REQUIRE(stc_type_equal(tensor->type, parameter->type),
                "%s gives %s as %s, but the model needs %s; check that the weights belong to it",
                path, tensor->name, stc_type_describe(tensor->type).text,
                stc_type_describe(parameter->type).text);
    *out_tensor = tensor;
    return STC_OK;
}

static stc_status read_weights(void *context, const stc_parameter_info *parameter, int64_t first,
                               int64_t count, void *out_data) {
    const stc_safetensors *file = context;
    stored_tensor *tensor = NULL;
    stc_status status = find_weights(file, parameter, &tensor);
    if (!tensor)
        return status;
    STC_REQUIRE(first >= 0 && count >= 0 && count <= stc_type_elements(tensor->type) - first,
                "%s has no %" PRId64 " elements from %" PRId64 " on", tensor->name, count, first);
    const stored_dtype *dtype = tensor->dtype;
    STC_TRY(stc_reader_read(&file->reader, tensor->offset + first * dtype->bytes,
                            count * dtype->bytes, out_data));

    // Widening from the end, in place, never overwrites an element that is still to be read.
    for (int64_t index = count - 1; dtype->widen && index >= 0; index--) {
        uint16_t bits;
        memcpy(&bits, (char *)out_data + index * dtype->bytes, sizeof bits);
        ((float *)out_data)[index] = dtype->widen(bits);
    }
    return STC_OK;
}

stc_status stc_safetensors_bind(stc_safetensors *file, const stc_model *model,
                                const char *optional_prefix, stc_weight_source *out_source) {
    file->optional_prefix = stc_heap_string(&file->heap, optional_prefix ? optional_prefix : "");
    STC_TRY(stc_heap_status(&file->heap));
    for (int index = 0; index < file->count; index++)
        file->tensors[index].used = false;
    for (stc_parameter parameter = {1}; stc_model_parameter(model, parameter); parameter.id++) {
        stored_tensor *tensor = NULL;
        stc_status status = find_weights(file, stc_model_parameter(model, parameter), &tensor);
        if (!tensor)
            return status;
        tensor->used = true;
    }
    file->unused.count = 0;
    for (int index = 0; index < file->count; index++)
        if (!file->tensors[index].used)
            (void)STC_PUSH(&file->heap, &file->unused, file->tensors[index].name);
    *out_source = (stc_weight_source){read_weights, file};
    return stc_heap_status(&file->heap);
}

const char *stc_safetensors_unused(const stc_safetensors *file, int index) {
    return index >= 0 && index < file->unused.count ? file->unused.items[index] : NULL;
}
