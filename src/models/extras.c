#include "models/extras.h"

#include "models/families/architecture.h"
#include "models/heads.h"

#include <stdlib.h>
#include <string.h>

static const char extras_file[] = "extra_tensors.safetensors";

// One of another dtype than we read is no weight.
static stc_status hold(stc_extras *extras, stc_language_model *opened, const stc_safetensors *file,
                       const char *name) {
    stc_type type;
    if (!stc_safetensors_find(file, name, &type))
        return STC_OK;
    stc_extra_tensor *tensors =
        realloc(extras->tensors, ((size_t)extras->count + 1) * sizeof *tensors);
    if (!tensors)
        return stc_out_of_memory();
    extras->tensors = tensors;
    float *values = calloc((size_t)stc_type_elements(type) + 1, sizeof *values);
    char *own_name = strdup(name);
    tensors[extras->count++] = (stc_extra_tensor){own_name, type, values};
    opened->extra_elements += stc_type_elements(type);
    return values && own_name ? stc_safetensors_read(file, name, values) : stc_out_of_memory();
}

static bool starts_with(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) == 0;
}

// What lies in a block and is unused, the config has done away with, as by having fewer blocks.
static bool is_in_a_block(const stc_architecture *architecture, const char *name) {
    const char *prefix = architecture->optional_prefix;
    return stc_block_of(architecture, name) >= 0 ||
           (prefix && architecture->blocks && starts_with(architecture->blocks, prefix) &&
            starts_with(name, architecture->blocks + strlen(prefix)));
}

stc_status stc_extras_from_weights(stc_extras *extras, stc_language_model *opened) {
    const stc_architecture *architecture = opened->architecture;
    for (int index = 0; stc_safetensors_unused(opened->file, index); index++) {
        const char *name = stc_safetensors_unused(opened->file, index);
        if (stc_ends_with_any(name, architecture->skipped_suffixes) ||
            (!opened->has_language_head && stc_is_of_language_head(opened, name)))
            continue;
        if (!opened->unused_tensor && !stc_ends_with_any(name, architecture->spare_suffixes))
            opened->unused_tensor = name;
        if (!is_in_a_block(architecture, name))
            STC_TRY(hold(extras, opened, opened->file, name));
    }
    return STC_OK;
}

// A model with no parameters leaves every tensor unused.
static stc_status hold_all(stc_extras *extras, stc_language_model *opened, stc_safetensors *file) {
    stc_model *empty = NULL;
    stc_weight_source none;
    STC_TRY(stc_model_create(&empty));
    stc_status status = stc_safetensors_bind(file, empty, (stc_tensor_naming){0}, &none);
    stc_model_destroy(empty);
    for (int index = 0; !status && stc_safetensors_unused(file, index); index++)
        status = hold(extras, opened, file, stc_safetensors_unused(file, index));
    return status;
}

stc_status stc_extras_from_step(stc_extras *extras, stc_language_model *opened) {
    stc_path path;
    STC_TRY(stc_path_join(opened->folder.text, extras_file, &path));
    if (stc_path_look(path.text) == STC_PATH_MISSING)
        return STC_OK;
    stc_safetensors *file = NULL;
    STC_TRY(stc_safetensors_open(path.text, &file));
    stc_status status = hold_all(extras, opened, file);
    stc_safetensors_close(file);
    return status;
}

stc_status stc_extras_attach(const stc_extras *extras, const char *folder) {
    if (!extras->count)
        return STC_OK;
    stc_path path;
    stc_model *empty = NULL;
    STC_TRY(stc_path_join(folder, extras_file, &path));
    STC_TRY(stc_model_create(&empty));
    stc_safetensors_options options = {.extras = extras->tensors, .extra_count = extras->count};
    stc_status status = stc_safetensors_write(path.text, empty, (stc_weight_source){0}, &options);
    stc_model_destroy(empty);
    return status;
}

void stc_extras_clear(stc_extras *extras) {
    for (int index = 0; index < extras->count; index++) {
        free((void *)extras->tensors[index].name);
        free((void *)extras->tensors[index].values);
    }
    free(extras->tensors);
    *extras = (stc_extras){0};
}
