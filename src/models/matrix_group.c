// The parameters that suit Muon.
#include "models/families/architecture.h"

#include <stagecoach/lora.h>

stc_status stc_language_model_group_matrices(const stc_language_model *language_model, int group) {
    stc_model *model = language_model->model;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        if (!stc_is_block_matrix(language_model->architecture, info))
            continue;
        stc_parameter matrix = stc_model_find_parameter(model, info->name);
        const stc_lora *lora = stc_model_lora(model, matrix);
        stc_model_set_group(model, matrix, group);
        if (lora) {
            stc_model_set_group(model, lora->a, group);
            stc_model_set_group(model, lora->b, group);
        }
    }
    return stc_model_status(model);
}
