#include "models/quantize.h"

#include "models/families/architecture.h"

// Absent past the last.
static stc_parameter next_matrix(const stc_language_model *language_model, stc_parameter after) {
    const stc_model *model = language_model->model;
    const stc_architecture *architecture = language_model->architecture;
    for (stc_parameter each = {after.id + 1}; stc_model_parameter(model, each); each.id++)
        if (stc_is_block_matrix(architecture, stc_model_parameter(model, each)))
            return stc_model_find_parameter(model, stc_model_parameter(model, each)->name);
    return (stc_parameter){0};
}

void stc_freeze_blocks(stc_language_model *language_model) {
    for (stc_parameter each = {0}; (each = next_matrix(language_model, each)).id;)
        stc_model_freeze(language_model->model, each);
}

stc_status stc_quantize_blocks(stc_language_model *language_model) {
    stc_storage_format format = language_model->quantize;
    if (format == STC_STORAGE_DECLARED)
        return STC_OK;
    if (format != STC_STORAGE_NF4 && format != STC_STORAGE_INT8)
        return stc_fail(STC_INVALID, "a model can be quantized only to nf4 or int8");
    int count = 0;
    for (stc_parameter each = {0}; (each = next_matrix(language_model, each)).id;) {
        if (!stc_model_parameter(language_model->model, each)->options.frozen)
            continue;
        stc_model_set_storage(language_model->model, each, format);
        count++;
    }
    return count
               ? stc_model_status(language_model->model)
               : stc_fail(STC_INVALID,
                          "nothing can be quantized to %s, since no linear layer of the blocks is "
                          "frozen; freeze some, or train with LoRA",
                          stc_storage_format_name(format));
}
