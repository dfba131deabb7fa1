#include "cli/inputs/optimizer.h"

#include "cli/output/console.h"

#include <string.h>

enum { MUON_GROUP = 1 };

static bool is_chosen(const settings *s, const char *optimizer) {
    return strcmp(s->optimizer, optimizer) == 0;
}

stc_status optimizer_adopt(const stc_language_model *model, settings *s,
                           stc_optimizer_group *out_group) {
    bool is_original = strcmp(s->muon_scaling, "original") == 0;
    stc_optimizer muon = stc_muon(0, is_original ? STC_MUON_ORIGINAL : STC_MUON_MATCH_RMS_ADAMW);
    if (!GIVEN(s, momentum))
        s->momentum = is_chosen(s, "muon") ? muon.momentum : 0;
    muon.momentum = s->momentum;
    *out_group = (stc_optimizer_group){s->muon_lr_factor, s->weight_decay, muon};
    return is_chosen(s, "muon") ? stc_language_model_group_matrices(model, MUON_GROUP) : STC_OK;
}

void optimizer_request(const settings *s, const stc_optimizer_group *group,
                       stc_trainer_options *options) {
    stc_optimizer *optimizer = &options->optimizer;
    if (is_chosen(s, "sgd")) {
        *optimizer = stc_sgd(s->lr);
        optimizer->momentum = s->momentum;
    } else {
        *optimizer = stc_adamw(s->lr);
        memcpy(optimizer->betas, s->betas, sizeof optimizer->betas);
        optimizer->epsilon = s->eps;
    }
    optimizer->weight_decay = s->weight_decay;
    optimizer->clip = s->clip;
    options->groups = group;
    options->group_count = is_chosen(s, "muon");
}

static int64_t trained_elements(const stc_model *model, int group) {
    int64_t count = 0;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        if (!info->options.frozen && info->options.group == group)
            count += stc_type_elements(info->type);
    }
    return count;
}

void optimizer_warn(const stc_language_model *model, const settings *s) {
    if (is_chosen(s, "sgd") && (TYPED(s, betas) || TYPED(s, eps)))
        console_warn("--betas and --eps do nothing under --optimizer sgd");
    if (is_chosen(s, "adamw") && s->momentum > 0)
        console_warn("--momentum does nothing under --optimizer adamw, which has --betas");
    if (!is_chosen(s, "muon") && (TYPED(s, muon_scaling) || TYPED(s, muon_lr_factor)))
        console_warn("--muon-scaling and --muon-lr-factor do nothing without --optimizer muon");
    if (is_chosen(s, "muon") && !trained_elements(model->model, MUON_GROUP))
        console_warn("no matrix of the blocks is trained, so --optimizer muon leaves all to AdamW");
}

void optimizer_announce(const stc_language_model *model, const settings *s) {
    if (is_chosen(s, "muon"))
        console_note(
            "muon    %s in the blocks' matrices, and AdamW for the other %s",
            stc_format_amount(trained_elements(model->model, MUON_GROUP), "parameter").text,
            stc_format_count(trained_elements(model->model, 0)).text);
}
