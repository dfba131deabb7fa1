#include "io/saved/manifest.h"

#include "io/safetensors/stored_dtype.h"
#include "io/saved/checksum.h"
#include "ops/storage/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

const char *stc_saved_state_name(const stc_saved_parameter *parameter, stc_state state) {
    if (parameter->optimizer && state >= STC_FIRST_MOMENT)
        return parameter->state_names[state - STC_FIRST_MOMENT];
    static const char *const names[STC_STATES] = {[STC_WEIGHTS] = "weights",
                                                  [STC_FIRST_MOMENT] = "first_moment",
                                                  [STC_SECOND_MOMENT] = "second_moment"};
    return names[state];
}

stc_dtype stc_saved_dtype(const stc_saved_parameter *parameter, stc_state state) {
    if (state != STC_WEIGHTS)
        return stc_dtype_summed(parameter->type.dtype);
    return parameter->storage ? stc_storage_traits_of(parameter->storage)->dtype
                              : parameter->type.dtype;
}

int64_t stc_saved_slice_bytes(const stc_saved_parameter *parameter, stc_state state,
                              int64_t count) {
    return state == STC_WEIGHTS && parameter->storage
               ? stc_storage_bytes(parameter->storage, count)
               : count * stc_dtype_bytes(stc_saved_dtype(parameter, state));
}

int stc_manifest_version(const stc_manifest *manifest) {
    int version = 2;
    for (int index = 0; index < manifest->parameters.count; index++) {
        if (manifest->parameters.items[index].optimizer)
            return 4;
        version = manifest->parameters.items[index].interleaving.parts ? 3 : version;
    }
    return version;
}

// Each of these takes both values, and gives NULL if either is NULL or there is no memory.
static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *describe_scalars(const stc_manifest *manifest) {
    json_t *scalars = json_object();
    for (int index = 0; index < manifest->scalars.count; index++) {
        double value = manifest->scalars.items[index].value;
        const char *word = isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
        scalars = put(scalars, manifest->scalars.items[index].name,
                      isfinite(value) ? json_real(value) : json_string(word));
    }
    return scalars;
}

static json_t *describe_checksum(uint64_t checksum) {
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, checksum);
    return json_string(text);
}

static json_t *describe_files(const stc_manifest *manifest) {
    json_t *files = json_array();
    for (int index = 0; index < manifest->files.count; index++) {
        const stc_saved_file *file = &manifest->files.items[index];
        files = append(files, json_pack("{ss sI sI so}", "name", file->name, "bytes",
                                        (json_int_t)file->bytes, "header_bytes",
                                        (json_int_t)file->header_bytes, "xxh3",
                                        describe_checksum(file->checksum)));
    }
    return files;
}

static json_t *describe_slices(stc_saved_slices slices) {
    json_t *array = json_array();
    for (int index = 0; index < slices.count; index++) {
        const stc_saved_slice *slice = &slices.items[index];
        array =
            append(array, json_pack("[IIiI]", (json_int_t)slice->first, (json_int_t)slice->count,
                                    slice->file, (json_int_t)slice->offset));
    }
    return array;
}

static json_t *put_states(json_t *object, const stc_saved_parameter *p) {
    for (stc_state state = STC_FIRST_MOMENT; state <= STC_FOURTH_STATE; state++)
        if (p->slices[state].count)
            object = put(object, stc_saved_state_name(p, state), describe_slices(p->slices[state]));
    return object;
}

static json_t *describe_parameters(const stc_manifest *manifest) {
    json_t *parameters = json_array();
    for (int index = 0; index < manifest->parameters.count; index++) {
        const stc_saved_parameter *p = &manifest->parameters.items[index];
        json_t *entry = json_pack("{ss si ss so sI sb}", "name", p->name, "replica", p->replica,
                                  "dtype", stc_safetensors_dtype_name(p->type.dtype), "shape",
                                  stc_shape_as_json(p->type), "updates", (json_int_t)p->updates,
                                  "frozen", p->frozen);
        if (p->storage)
            entry = put(entry, "storage", json_string(stc_storage_format_name(p->storage)));
        if (p->omitted)
            entry = put(entry, "omitted", describe_checksum(p->checksum));
        if (p->interleaving.parts)
            entry = put(entry, "interleaved",
                        json_pack("[iI]", p->interleaving.parts, (json_int_t)p->interleaving.run));
        if (p->slices[STC_WEIGHTS].count)
            entry = put(entry, "weights", describe_slices(p->slices[STC_WEIGHTS]));
        if (p->optimizer)
            entry = put(entry, "optimizer", json_string(p->optimizer));
        entry = p->optimizer ? put(entry, "states", put_states(json_object(), p))
                             : put_states(entry, p);
        parameters = append(parameters, entry);
    }
    return parameters;
}

static json_t *describe(const stc_manifest *m) {
    json_t *all = json_pack("{si sI ss sf sf si si ss}", "version", stc_manifest_version(m), "step",
                            (json_int_t)m->step, "optimizer", m->optimizer, "learning_rate",
                            m->learning_rate, "loss_scale", m->loss_scale, "good_steps",
                            m->good_steps, "variant", m->variant, "notes", m->notes);
    all = put(all, "scalars", describe_scalars(m));
    all = put(all, "files", describe_files(m));
    return put(all, "parameters", describe_parameters(m));
}

// The checksum line takes the place of the opening brace, and a line end follows the closing one.
static stc_status write_with_checksum(const json_t *all, const char *path, stc_heap *heap,
                                      uint64_t *out_checksum) {
    size_t size = json_dumpb(all, NULL, 0, JSON_COMPACT);
    char *text = STC_NEW(heap, char, STC_CHECKSUM_LINE_BYTES + (int64_t)size);
    if (!size || !text ||
        json_dumpb(all, text + STC_CHECKSUM_LINE_BYTES - 1, size, JSON_COMPACT) != size)
        return stc_out_of_memory();
    char *body = text + STC_CHECKSUM_LINE_BYTES;
    body[size - 1] = '\n';
    char line[STC_CHECKSUM_LINE_BYTES + 1];
    *out_checksum = stc_checksum(body, (int64_t)size);
    snprintf(line, sizeof line, STC_CHECKSUM_LINE_FORMAT, *out_checksum);
    memcpy(text, line, STC_CHECKSUM_LINE_BYTES);
    size += STC_CHECKSUM_LINE_BYTES;
    STC_TRY(stc_status_wrap(stc_json_check_limits(STC_MANIFEST, text, size),
                            "the step could not be read back"));
    return stc_file_write(path, text, size);
}

stc_status stc_manifest_write(stc_manifest *manifest, const char *path) {
    stc_heap heap = {0};
    json_t *all = describe(manifest);
    stc_status status =
        all ? write_with_checksum(all, path, &heap, &manifest->checksum) : stc_out_of_memory();
    json_decref(all);
    stc_heap_clear(&heap);
    return status;
}
