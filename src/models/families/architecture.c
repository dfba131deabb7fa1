#include "models/families/architecture.h"

#include "models/families/parts.h"
#include "models/families/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const stc_architecture *const *stc_architectures(void) {
    static const stc_architecture *const architectures[] = {
        &stc_bert, &stc_gpt2, &stc_llama, &stc_qwen2, &stc_qwen3, &stc_t5, NULL};
    return architectures;
}

const stc_architecture *stc_find_architecture(stc_config *config,
                                              const stc_architecture *const *own) {
    const char *model_type = stc_config_string(config, "model_type", "");
    const stc_architecture *const *tables[] = {own, stc_architectures()};
    char known[256] = "";
    for (int table = 0; table < STC_COUNT(tables); table++) {
        for (const stc_architecture *const *each = tables[table]; each && *each; each++) {
            if (!(*each)->model_type || strcmp((*each)->model_type, model_type) == 0)
                return *each;
            size_t length = strlen(known);
            snprintf(known + length, sizeof known - length, "%s\"%s\"", length ? ", " : "",
                     (*each)->model_type);
        }
    }
    stc_config_refuse(config, "model_type", "it must be a family that this version has: %s", known);
    return NULL;
}

stc_status stc_check_architecture(const stc_architecture *family) {
    if (!family->model_type)
        return stc_fail(STC_INVALID, "an stc_architecture needs a model_type");
    const struct {
        const char *field;
        bool is_set;
    } needs[] = {
        {"kind", family->kind == STC_DECODER_ONLY || family->kind == STC_ENCODER_ONLY ||
                     family->kind == STC_ENCODER_DECODER},
        {"class_prefix", family->class_prefix},
        {"language_class", family->language_class},
        {"build", family->build},
        {"embedding", family->embedding},
        {"decoder", family->decoder},
        {"head", family->head},
    };
    for (int index = 0; index < STC_COUNT(needs); index++)
        if (!needs[index].is_set)
            return stc_fail(STC_INVALID, "the stc_architecture of %s needs its `%s`",
                            family->model_type, needs[index].field);
    return STC_OK;
}

bool stc_ends_with_any(const char *name, const char *const *suffixes) {
    size_t length = strlen(name);
    for (; suffixes && *suffixes; suffixes++)
        if (length >= strlen(*suffixes) && !strcmp(name + length - strlen(*suffixes), *suffixes))
            return true;
    return false;
}

int stc_block_of(const stc_architecture *architecture, const char *name) {
    const char *stacks[] = {architecture->blocks, architecture->decoder_blocks};
    for (int i = 0; i < STC_COUNT(stacks); i++)
        if (stacks[i] && strncmp(name, stacks[i], strlen(stacks[i])) == 0)
            return (int)strtol(name + strlen(stacks[i]), NULL, 10);
    return -1;
}

bool stc_is_block_matrix(const stc_architecture *architecture, const stc_parameter_info *info) {
    return info->type.axes == 2 && !info->options.optional &&
           stc_block_of(architecture, info->name) >= 0 &&
           !stc_ends_with_any(info->name, architecture->table_suffixes);
}

bool stc_head_is_tied(const stc_language_model *language_model) {
    char name[128];
    snprintf(name, sizeof name, "%s.weight", language_model->architecture->decoder);
    return language_model->has_language_head &&
           !stc_model_find_parameter(language_model->model, name).id;
}

static stc_status add_backbone_and_head(stc_language_model *language_model) {
    const stc_architecture *architecture = language_model->architecture;
    language_model->add_language_head =
        architecture->add_language_head ? architecture->add_language_head : stc_add_linear_head;
    architecture->build(language_model);
    STC_TRY(stc_config_status(language_model->config));
    if (language_model->vocabulary <= 0 || language_model->positions <= 0 ||
        language_model->backbone.width <= 0)
        return stc_fail(STC_INVALID,
                        "the `build` of %s must set vocabulary, positions and backbone.width",
                        language_model->family);
    language_model->task->add_head(language_model);
    return stc_config_status(language_model->config);
}

stc_status stc_add_layers(stc_language_model *language_model) {
    if (!language_model->without_dropout)
        return add_backbone_and_head(language_model);
    stc_config *own = language_model->config, *copy = NULL;
    STC_TRY(stc_config_copy(own, &copy));
    for (const char *const *key = language_model->architecture->dropout_keys; key && *key; key++) {
        stc_read_dropout(own, *key, 0); // the export will have it
        stc_config_set_number(copy, *key, 0);
    }
    language_model->config = copy;
    stc_status status = add_backbone_and_head(language_model);
    language_model->config = own;
    stc_config_destroy(copy);
    return status;
}

stc_status stc_build_model(stc_language_model *language_model) {
    language_model->model = NULL;
    STC_TRY(stc_model_create(&language_model->model));
    STC_TRY(stc_add_layers(language_model));
    STC_TRY(stc_config_status(language_model->config));
    return stc_model_status(language_model->model);
}

stc_status stc_count_parameters(stc_language_model *language_model) {
    language_model->parameter_elements = language_model->frozen_elements = 0;
    for (stc_parameter each = {1}; stc_model_parameter(language_model->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(language_model->model, each);
        int64_t elements = info->options.transient ? 0 : stc_type_elements(info->type);
        language_model->parameter_elements += elements;
        language_model->frozen_elements += info->options.frozen ? elements : 0;
    }
    if (language_model->frozen_elements < language_model->parameter_elements)
        return STC_OK;
    return stc_fail(STC_INVALID, "every parameter would be frozen; leave some to train");
}
