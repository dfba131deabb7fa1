#include "model/model.h"

#include <stagecoach/random.h>

#include "base/memory.h"
#include "model/local_parameter.h"

#include <math.h>
#include <string.h>

stc_status stc_model_create(stc_model **out_model) {
    stc_model *model = stc_allocate(1, sizeof *model);
    if (!model)
        return stc_out_of_memory();
    stc_model_register(model);
    *out_model = stc_model_retain(model);
    return STC_OK;
}

stc_model *stc_model_retain(stc_model *model) {
    atomic_fetch_add(&model->owners, 1);
    return model;
}

void stc_model_destroy(stc_model *model) {
    if (!model || atomic_fetch_sub(&model->owners, 1) > 1)
        return;
    stc_model_unregister(model);
    stc_status_free(model->error);
    stc_heap_clear(&model->heap);
    stc_free(model);
}

stc_status stc_model_status(const stc_model *model) {
    return model->error ? stc_status_copy(model->error) : stc_heap_status(&model->heap);
}

static stc_status check_addition(const stc_model *model, const char *name) {
    if (!name)
        return stc_out_of_memory();
    STC_REQUIRE(name[0], "every layer, parameter and scalar needs a name");
    STC_REQUIRE(atomic_load(&model->owners) == 1,
                "'%s' cannot be added to a model that a trainer is using", name);
    return STC_OK;
}

// The slot that holds the parameter of this name, or the empty one that would.
static stc_parameter *slot_of(const stc_model *model, const char *name) {
    for (uint64_t at = stc_random_derive_name(0, name);; at++) {
        stc_parameter *slot = &model->by_name[at % (uint64_t)model->slots];
        if (!slot->id || strcmp(stc_model_parameter(model, *slot)->name, name) == 0)
            return slot;
    }
}

static stc_status make_slot(stc_model *model) {
    int count = model->parameters.count;
    if (2 * count < model->slots)
        return STC_OK;
    stc_parameter *wider = STC_NEW(&model->heap, stc_parameter, 4 * count + 64);
    if (!wider)
        return stc_out_of_memory();
    model->by_name = wider;
    model->slots = 4 * count + 64;
    for (int i = 0; i < count; i++)
        slot_of(model, model->parameters.items[i].name)->id = model->tag + i + 1;
    return STC_OK;
}

static stc_status check_storage(const stc_parameter_info *info, stc_storage_format format) {
    const char *name = stc_storage_format_name(format);
    STC_REQUIRE(name, "parameter '%s' has no known storage format", info->name);
    if (format == STC_STORAGE_DECLARED)
        return STC_OK;
    STC_REQUIRE(!info->options.buffer, "buffer '%s' cannot be stored as %s", info->name, name);
    STC_REQUIRE(info->options.frozen,
                "parameter '%s' is trained, so it cannot be stored as %s; freeze it first",
                info->name, name);
    STC_REQUIRE(info->type.dtype == STC_F32,
                "parameter '%s' is %s, and only an f32 one can be stored as %s", info->name,
                stc_type_describe(info->type).text, name);
    return STC_OK;
}

static stc_status add_parameter(stc_model *model, stc_parameter_info info) {
    STC_TRY(check_addition(model, info.name));
    STC_REQUIRE(!stc_model_find_parameter(model, info.name).id,
                "two parameters are named '%s'; to tie weights, use one parameter twice",
                info.name);
    STC_REQUIRE(stc_type_is_valid(info.type) && stc_dtype_is_real(info.type.dtype),
                "parameter '%s' cannot have the type %s", info.name,
                stc_type_describe(info.type).text);
    STC_REQUIRE(isfinite(info.options.mean) && isfinite(info.options.deviation),
                "parameter '%s' needs a finite mean and deviation", info.name);
    STC_REQUIRE(info.options.group >= 0, "parameter '%s' is in a negative group", info.name);
    STC_REQUIRE(model->parameters.count < STC_MAX_PARAMETERS, "a model may have %d parameters",
                STC_MAX_PARAMETERS);
    info.options.buffer |= info.options.transient;
    info.options.frozen |= info.options.buffer;
    STC_TRY(check_storage(&info, info.options.storage));
    STC_TRY(stc_placement_resolve(&info));
    STC_TRY(make_slot(model));
    if (STC_PUSH(&model->heap, &model->hand_units,
                 model->open_unit ? model->open_unit->name : NULL) &&
        stc_model_push_parameter(model, info))
        slot_of(model, info.name)->id = model->tag + model->parameters.count;
    return stc_heap_status(&model->heap);
}

stc_parameter stc_model_add_parameter(stc_model *model, stc_type type,
                                      stc_parameter_options options, const char *name_format, ...) {
    va_list arguments;
    va_start(arguments, name_format);
    const char *name = stc_heap_format(&model->heap, name_format, arguments);
    va_end(arguments);
    stc_status status =
        add_parameter(model, (stc_parameter_info){.name = name, .type = type, .options = options});
    stc_parameter parameter = {status ? 0 : model->tag + model->parameters.count};
    stc_keep_first(&model->error, status);
    return parameter;
}

int stc_model_find_scalar(const stc_model *model, const char *name) {
    for (int i = 0; i < model->scalars.count; i++)
        if (strcmp(model->scalars.items[i].name, name) == 0)
            return i;
    return -1;
}

static stc_status add_scalar(stc_model *model, stc_named_scalar scalar) {
    STC_TRY(check_addition(model, scalar.name));
    STC_REQUIRE(stc_model_find_scalar(model, scalar.name) < 0, "two scalars are named '%s'",
                scalar.name);
    return STC_PUSH(&model->heap, &model->scalars, scalar) ? STC_OK : stc_out_of_memory();
}

void stc_model_add_scalar(stc_model *model, const char *name, double initial) {
    stc_named_scalar scalar = {stc_heap_string(&model->heap, name), initial};
    stc_keep_first(&model->error, add_scalar(model, scalar));
}

static stc_status freeze(stc_model *model, stc_parameter parameter) {
    STC_TRY(stc_status_wrap(stc_model_resolve(model, &parameter), "stc_model_freeze"));
    stc_parameter_info *info = &model->parameters.items[parameter.id - 1];
    STC_REQUIRE(atomic_load(&model->owners) == 1,
                "a trainer is using the model, so freeze '%s' with stc_trainer_freeze", info->name);
    info->options.frozen = true;
    return STC_OK;
}

void stc_model_freeze(stc_model *model, stc_parameter parameter) {
    stc_keep_first(&model->error, freeze(model, parameter));
}

static stc_status set_group(stc_model *model, stc_parameter parameter, int group) {
    STC_TRY(stc_status_wrap(stc_model_resolve(model, &parameter), "stc_model_set_group"));
    stc_parameter_info *info = &model->parameters.items[parameter.id - 1];
    STC_REQUIRE(atomic_load(&model->owners) == 1,
                "a trainer is using the model, so the group of '%s' cannot change", info->name);
    STC_REQUIRE(group >= 0, "parameter '%s' cannot be in group %d", info->name, group);
    info->options.group = group;
    return STC_OK;
}

void stc_model_set_group(stc_model *model, stc_parameter parameter, int group) {
    stc_keep_first(&model->error, set_group(model, parameter, group));
}

static stc_status set_storage(stc_model *model, stc_parameter parameter,
                              stc_storage_format format) {
    STC_TRY(stc_status_wrap(stc_model_resolve(model, &parameter), "stc_model_set_storage"));
    stc_parameter_info *info = &model->parameters.items[parameter.id - 1];
    STC_REQUIRE(atomic_load(&model->owners) == 1,
                "a trainer is using the model, so the storage of '%s' cannot change", info->name);
    STC_TRY(check_storage(info, format));
    info->options.storage = format;
    return STC_OK;
}

void stc_model_set_storage(stc_model *model, stc_parameter parameter, stc_storage_format format) {
    stc_keep_first(&model->error, set_storage(model, parameter, format));
}

void stc_model_begin_unit(stc_model *model, const char *name_format, ...) {
    va_list arguments;
    va_start(arguments, name_format);
    stc_hand_unit unit = {stc_heap_format(&model->heap, name_format, arguments), model->open_unit};
    va_end(arguments);
    model->open_unit = stc_heap_copy(&model->heap, &unit, sizeof unit);
}

void stc_model_end_unit(stc_model *model) {
    if (model->open_unit)
        model->open_unit = model->open_unit->outer;
    else if (!model->heap.failed)
        stc_keep_first(&model->error,
                       stc_fail(STC_INVALID, "stc_model_end_unit has no stc_model_begin_unit"));
}

static stc_status add_layer(stc_model *model, stc_layer layer) {
    STC_TRY(check_addition(model, layer.name));
    STC_REQUIRE(layer.forward, "layer '%s' has no forward function", layer.name);
    for (int i = 0; i < model->layers.count; i++)
        STC_REQUIRE(strcmp(model->layers.items[i].name, layer.name) != 0,
                    "two layers are named '%s'", layer.name);
    return STC_PUSH(&model->heap, &model->layers, layer) ? STC_OK : stc_out_of_memory();
}

void stc_model_add_layer(stc_model *model, stc_layer_forward *forward, const void *data,
                         size_t data_size, const char *name_format, ...) {
    va_list arguments;
    va_start(arguments, name_format);
    const char *name = stc_heap_format(&model->heap, name_format, arguments);
    va_end(arguments);
    const void *copy = data ? stc_heap_copy(&model->heap, data, data_size) : NULL;
    stc_keep_first(&model->error, add_layer(model, (stc_layer){name, forward, copy}));
}

int stc_model_layer_count(const stc_model *model) {
    return model->layers.count;
}

const char *stc_model_layer_name(const stc_model *model, int layer) {
    return layer >= 0 && layer < model->layers.count ? model->layers.items[layer].name : NULL;
}

int stc_model_parameter_count(const stc_model *model) {
    return model->parameters.count;
}

stc_parameter stc_model_find_parameter(const stc_model *model, const char *name) {
    return model->slots ? *slot_of(model, name) : (stc_parameter){0};
}
