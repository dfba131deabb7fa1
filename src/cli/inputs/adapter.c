#include "cli/inputs/adapter.h"

#include "cli/inputs/source.h"

#include <stdio.h>
#include <string.h>

static const char unquantized[] = "none";

stc_storage_format adapter_storage_format(const char *name) {
    for (stc_storage_format each = 0; name && stc_storage_format_name(each); each++)
        if (strcmp(stc_storage_format_name(each), name) == 0)
            return each;
    return STC_STORAGE_DECLARED;
}

static stc_status refuse_idle_options(const engine *e, const settings *s, bool loads_an_adapter) {
    if (s->base_model && !loads_an_adapter)
        return stc_fail(
            STC_INVALID,
            "--base-model says where an adapter's base is, but --model %s is no adapter%s",
            s->model, GIVEN(s, model) ? "" : "; name the model itself with --model");
    if (s->lora_rank || loads_an_adapter)
        return s->freeze.count ? stc_fail(STC_INVALID, "--freeze does nothing under LoRA, which "
                                                       "freezes the whole model; to train fewer "
                                                       "layers, name them with --lora-targets")
                               : STC_OK;
    const char *idle = GIVEN(s, lora_alpha)     ? "alpha"
                       : GIVEN(s, lora_dropout) ? "dropout"
                       : GIVEN(s, lora_targets) ? "targets"
                                                : NULL;
    if (idle)
        return stc_fail(STC_INVALID, "--lora-%s does nothing alone; add --lora-rank", idle);
    if (adapter_storage_format(s->quantize) != STC_STORAGE_DECLARED && !e->keeps_tokens &&
        !s->only_scores && !s->freeze.count)
        return stc_fail(STC_INVALID,
                        "--quantize %s stores frozen weights, and this run trains them all; add "
                        "--lora-rank 16, or --freeze",
                        s->quantize);
    return STC_OK;
}

// The hub is asked only where an option makes no sense unless the name is an adapter's.
static stc_status check_options(const engine *e, const settings *s) {
    bool loads_an_adapter =
        e->resumed.step ? s->lora_rank : stc_language_model_is_adapter(s->model);
    stc_status refusal = refuse_idle_options(e, s, loads_an_adapter);
    if (!refusal || e->resumed.step || !stc_hub_is_name(s->model))
        return refusal;
    stc_status_free(refusal);
    STC_TRY(refuse_idle_options(e, s, true));
    STC_TRY(stc_status_wrap(source_is_adapter(e->world, s->model, &loads_an_adapter), "--model"));
    return refuse_idle_options(e, s, loads_an_adapter);
}

// A resumed run's --model was its base, so one that is typed again is where that lies now.
static const char *named_base(const engine *e, const settings *s) {
    bool names_it = e->resumed.step && TYPED(s, model) && source_is_at_hand(s->model) &&
                    !stc_language_model_is_adapter(s->model);
    return s->base_model ? s->base_model : names_it ? s->model : NULL;
}

// Only rank 0 reads all of the base, and only it writes the checksums.
stc_status adapter_request(const engine *e, const settings *s,
                           stc_language_model_options *options) {
    options->lora_rank = (int)s->lora_rank;
    options->lora_alpha = s->lora_alpha;
    options->lora_dropout = s->lora_dropout;
    options->replace_lora_dropout = GIVEN(s, lora_dropout);
    options->lora_targets = s->lora_targets.items;
    options->lora_target_count = s->lora_targets.count;
    options->base = named_base(e, s);
    options->unchecked_base = stc_group_rank(e->world) != 0;
    options->seed = (uint64_t)s->seed;
    options->quantize = adapter_storage_format(s->quantize);
    options->replace_quantize = GIVEN(s, quantize);
    return check_options(e, s);
}

stc_status adapter_check_output(const stc_language_model *model, const settings *s,
                                const char *folder) {
    if (!model->base_folder.text[0] || !stc_path_is_same_place(model->base_folder.text, folder))
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--out %s would replace %s, which is the adapter's base; choose "
                    "another folder",
                    s->out, model->base_folder.text);
}

stc_status adapter_adopt(const stc_language_model *model, settings *s) {
    s->lora_rank = model->lora_rank;
    s->lora_alpha = model->lora_alpha;
    s->lora_dropout = model->lora_dropout;
    s->quantize = model->quantize == STC_STORAGE_DECLARED
                      ? unquantized
                      : stc_storage_format_name(model->quantize);
    if (!s->out)
        return STC_OK;
    stc_path folder;
    STC_TRY(stc_path_join(s->out, "model", &folder));
    return adapter_check_output(model, s, folder.text);
}

stc_short_text adapter_format(const stc_language_model *model) {
    stc_short_text text;
    int64_t trained = model->parameter_elements - model->frozen_elements;
    snprintf(text.text, sizeof text.text, "rank %d, alpha %g, %.40s trained", model->lora_rank,
             model->lora_alpha, stc_format_amount(trained, "parameter").text);
    return text;
}

stc_short_text adapter_format_storage(const stc_language_model *model) {
    stc_short_text text = {""};
    if (model->quantize != STC_STORAGE_DECLARED)
        snprintf(text.text, sizeof text.text, ", linear layers in %s",
                 stc_storage_format_name(model->quantize));
    return text;
}
