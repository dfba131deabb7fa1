// Finds each of a model's parameters among the stored tensors, under whichever name it has there.
#include "io/safetensors/read.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

enum { COMPARED_AT_ONCE = 1 << 12 };

// The search for one parameter.
typedef struct search {
    stc_safetensors *file;
    const stc_model *model;
    const char *optional_prefix;
    const stc_parameter_info *parameter;
    const stc_stored_tensor *found;
} search;

static stc_status check_fit(const stc_stored_tensor *tensor, const stc_parameter_info *parameter) {
    STC_REQUIRE(tensor->dtype, "%s holds %s as %s; save it as F32, F16 or BF16",
                tensor->reader->path, tensor->name, tensor->dtype_name);
    STC_REQUIRE(stc_type_equal(tensor->type, parameter->type),
                "%s gives %s as %s, but the model needs %s; check that the weights belong to it",
                tensor->reader->path, tensor->name, stc_type_describe(tensor->type).text,
                stc_type_describe(parameter->type).text);
    return STC_OK;
}

static stc_status check_copy(const stc_stored_tensor *original, const stc_stored_tensor *copy) {
    int64_t elements = stc_type_elements(original->type);
    for (int64_t first = 0; first < elements; first += COMPARED_AT_ONCE) {
        float one[COMPARED_AT_ONCE];
        float other[COMPARED_AT_ONCE];
        int64_t count = stc_min(COMPARED_AT_ONCE, elements - first);
        STC_TRY(stc_stored_tensor_read(original, first, count, one));
        STC_TRY(stc_stored_tensor_read(copy, first, count, other));
        STC_REQUIRE(memcmp(one, other, (size_t)count * sizeof *one) == 0,
                    "%s holds a %s that differs from %s, but the model has one tensor for both; "
                    "for a head of its own, set \"tie_word_embeddings\" to false in config.json",
                    copy->reader->path, copy->name, original->name);
    }
    return STC_OK;
}

static stc_status try_exactly(search *s, const char *name) {
    stc_stored_tensor *tensor = stc_stored_tensor_find(s->file, name);
    if (!tensor || tensor->used)
        return STC_OK;
    if (strcmp(name, s->parameter->name) != 0 && stc_model_find_parameter(s->model, name).id)
        return STC_OK;
    tensor->used = true;
    STC_TRY(check_fit(tensor, s->parameter));
    if (s->found)
        return check_copy(s->found, tensor);
    s->found = tensor;
    return STC_OK;
}

static stc_status try_name(search *s, const char *name) {
    size_t length = s->optional_prefix ? strlen(s->optional_prefix) : 0;
    STC_TRY(try_exactly(s, name));
    bool prefixed = length && strncmp(name, s->optional_prefix, length) == 0;
    return prefixed ? try_exactly(s, name + length) : STC_OK;
}

static stc_status bind_parameter(search s, const char *const *aliases) {
    const char *name = s.parameter->name;
    STC_TRY(try_name(&s, name));
    for (; aliases && *aliases; aliases += 2) {
        int stem = (int)strlen(name) - (int)strlen(aliases[0]);
        if (stem < 0 || strcmp(name + stem, aliases[0]) != 0)
            continue;
        stc_path other;
        STC_TRY(stc_path_format(&other, "%.*s%s", stem, name, aliases[1]));
        STC_TRY(try_name(&s, other.text));
        STC_TRY(try_name(&s, aliases[1]));
    }
    if (!s.found && s.parameter->options.optional)
        return STC_OK;
    STC_REQUIRE(s.found, "%s has no tensor %s; check that the weights belong to this model",
                s.file->path, name);
    stc_bound_tensor bound = {stc_heap_string(&s.file->heap, name), s.found};
    if (bound.parameter)
        (void)STC_PUSH(&s.file->heap, &s.file->bound, bound);
    return stc_heap_status(&s.file->heap);
}

static int compare_parameters(const void *one, const void *other) {
    return strcmp(((const stc_bound_tensor *)one)->parameter,
                  ((const stc_bound_tensor *)other)->parameter);
}

static const stc_stored_tensor *tensor_of(const stc_safetensors *file, const char *parameter) {
    if (!file || !file->bound.count)
        return NULL;
    const stc_bound_tensor *bound =
        bsearch(&(stc_bound_tensor){.parameter = parameter}, file->bound.items,
                (size_t)file->bound.count, sizeof *bound, compare_parameters);
    return bound ? bound->tensor : NULL;
}

static stc_status read_weights(void *context, const stc_parameter_info *parameter, int64_t first,
                               int64_t count, void *out_data) {
    const stc_safetensors *file = context;
    if (parameter->options.transient) {
        memset(out_data, 0, (size_t)(count * stc_dtype_bytes(parameter->type.dtype)));
        return STC_OK;
    }
    const stc_stored_tensor *tensor = tensor_of(file, parameter->name);
    STC_REQUIRE(tensor, "%s was bound to a model that has no %s", file->path, parameter->name);
    STC_TRY(check_fit(tensor, parameter));
    return stc_stored_tensor_read(tensor, first, count, out_data);
}

static bool has_weights(void *file, const stc_parameter_info *parameter) {
    return !parameter->options.optional || tensor_of(file, parameter->name);
}

stc_status stc_safetensors_bind(stc_safetensors *file, const stc_model *model,
                                stc_tensor_naming naming, stc_weight_source *out_source) {
    file->bound.count = file->unused.count = 0;
    for (int index = 0; index < file->tensors.count; index++)
        file->tensors.items[index].used = false;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        search s = {file, model, naming.optional_prefix, stc_model_parameter(model, each), NULL};
        if (!s.parameter->options.transient)
            STC_TRY(bind_parameter(s, naming.aliases));
    }
    if (file->bound.count)
        qsort(file->bound.items, (size_t)file->bound.count, sizeof *file->bound.items,
              compare_parameters);
    for (int index = 0; index < file->tensors.count; index++)
        if (!file->tensors.items[index].used)
            (void)STC_PUSH(&file->heap, &file->unused, file->tensors.items[index].name);
    *out_source = (stc_weight_source){read_weights, .context = file, .has = has_weights};
    return stc_heap_status(&file->heap);
}

const char *stc_safetensors_unused(const stc_safetensors *file, int index) {
    return index >= 0 && index < file->unused.count ? file->unused.items[index] : NULL;
}

stc_stored_form stc_safetensors_form(const stc_safetensors *file,
                                     const stc_parameter_info *parameter) {
    const stc_stored_tensor *tensor = tensor_of(file, parameter->name);
    return tensor ? (stc_stored_form){tensor->name, tensor->dtype->dtype}
                  : (stc_stored_form){parameter->name, STC_F32};
}
