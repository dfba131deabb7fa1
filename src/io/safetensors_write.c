#include <stagecoach/safetensors.h>

#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <jansson.h>
#include <string.h>

enum { CHUNK_ELEMENTS = 1 << 18 };

// NULL if there is no memory.
static json_t *describe_tensor(stc_type type, int64_t offset) {
    json_t *shape = json_array();
    for (int axis = 0; axis < type.axes; axis++) {
        if (json_array_append_new(shape, json_integer(type.shape[axis]))) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets",
                     (json_int_t)offset, (json_int_t)offset + stc_type_bytes(type));
}

static stc_status describe_parameters(const stc_model *model, json_t *header) {
    int64_t offset = 0;
    for (stc_parameter parameter = {1}; stc_model_parameter(model, parameter); parameter.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, parameter);
        STC_REQUIRE(info->type.dtype == STC_F32, "%s is %s, but only f32 parameters can be saved",
                    info->name, stc_type_describe(info->type).text);
        if (json_object_set_new(header, info->name, describe_tensor(info->type, offset)))
            return stc_out_of_memory();
        offset += stc_type_bytes(info->type);
    }
    return STC_OK;
}

// Spaces pad the header to a multiple of 8 bytes, so that readers can map the tensors in place.
static stc_status write_header(stc_writer *writer, const json_t *header) {
    size_t size = json_dumpb(header, NULL, 0, JSON_COMPACT);
    int64_t padded = stc_round_up((int64_t)size, 8);
    char *text = stc_allocate(padded, 1);
    bool made = text && size && json_dumpb(header, text, size, JSON_COMPACT) == size;
    if (made) {
        memset(text + size, ' ', (size_t)padded - size);
        stc_writer_write(writer, &padded, sizeof padded);
        stc_writer_write(writer, text, (size_t)padded);
    }
    stc_free(text);
    return made ? STC_OK : stc_out_of_memory();
}

// With no writer it only reads.
static stc_status copy_tensors(stc_writer *writer, const stc_model *model,
                               stc_weight_source source) {
    float *chunk = stc_allocate(CHUNK_ELEMENTS, sizeof *chunk);
    stc_status status = chunk ? STC_OK : stc_out_of_memory();
    for (stc_parameter parameter = {1}; stc_model_parameter(model, parameter); parameter.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, parameter);
        int64_t elements = stc_type_elements(info->type);
        for (int64_t first = 0; !status && first < elements; first += CHUNK_ELEMENTS) {
            int64_t count = stc_min(CHUNK_ELEMENTS, elements - first);
            status = source.read(source.context, info, first, count, chunk);
            if (writer && !status)
                stc_writer_write(writer, chunk, (size_t)count * sizeof *chunk);
        }
    }
    stc_free(chunk);
    return status;
}

static stc_status write_file(const char *path, const json_t *header, const stc_model *model,
                             stc_weight_source source) {
    stc_writer *writer = NULL;
    stc_status status = path ? stc_writer_create(path, &writer) : STC_OK;
    if (!writer) {
        stc_keep_first(&status, copy_tensors(NULL, model, source));
        return status;
    }
    stc_writer_check(writer, write_header(writer, header));
    stc_writer_check(writer, copy_tensors(writer, model, source));
    return stc_writer_finish(writer);
}

stc_status stc_safetensors_write(const char *path, const stc_model *model,
                                 stc_weight_source source) {
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    stc_status status = header ? describe_parameters(model, header) : stc_out_of_memory();
    if (!status)
        status = write_file(path, header, model, source);
    json_decref(header);
    return status;
}
