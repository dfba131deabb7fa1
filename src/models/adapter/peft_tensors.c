// adapter_model.safetensors. PEFT's names are ours after a prefix, except that a table with trained
// rows lies two modules deeper.
#include "models/adapter/adapter.h"

#include "models/families/parts.h"

#include <stdio.h>
#include <string.h>

#define PREFIX "base_model.model."
#define WRAPPERS "token_adapter.base_layer."

typedef struct peft_name {
    char text[sizeof PREFIX + sizeof WRAPPERS + sizeof(stc_name)];
} peft_name;

static peft_name name_in_file(const char *name, bool wrapped) {
    const char *member = strrchr(name, '.') + 1;
    peft_name stored;
    snprintf(stored.text, sizeof stored.text, PREFIX "%.*s%s%s", (int)(member - name), name,
             wrapped ? WRAPPERS : "", member);
    return stored;
}

bool stc_peft_find_whole(const stc_adapter *adapter, const char *name, stc_type *out_type) {
    return adapter->file &&
           (stc_safetensors_find(adapter->file, name_in_file(name, false).text, out_type) ||
            stc_safetensors_find(adapter->file, name_in_file(name, true).text, out_type));
}

// Declares the file's tensors, as the parameters of a model that has no layers. For reading, a
// table goes by its plain name, with the other as an alias.
static stc_status list_tensors(const stc_language_model *language_model, bool with_trained,
                               bool for_writing, stc_model **out_tensors) {
    const stc_adapter *adapter = language_model->adapter;
    STC_TRY(stc_model_create(out_tensors));
    for (stc_parameter each = {1}; stc_model_parameter(language_model->model, each); each.id++) {
        stc_parameter_info info = *stc_model_parameter(language_model->model, each);
        const stc_adaptation *of = stc_adaptation_of(adapter, info.name);
        if (info.options.frozen ? !of || !of->is_whole : !with_trained)
            continue;
        if (of && of->token_count)
            info.type.shape[1] -= stc_selector_columns(of->token_count);
        stc_model_add_parameter(*out_tensors, info.type, (stc_parameter_options){0}, "%s",
                                name_in_file(info.name, for_writing && of && of->token_count).text);
        // PEFT wants a trained embedding again under its tied head's name.
        if (for_writing && of && of->is_trained && stc_head_is_tied(language_model) &&
            of == stc_adaptation_of_module(adapter, adapter->architecture->embedding))
            stc_model_add_parameter(*out_tensors, info.type, (stc_parameter_options){0},
                                    PREFIX "%s.weight", adapter->architecture->decoder);
    }
    return stc_model_status(*out_tensors);
}

// ---- Reading ----

// PEFT saves a resized table again under its wrappers' names, and a tied head beside its embedding.
static bool is_a_spare_copy(const stc_language_model *opened, const char *name) {
    peft_name head;
    snprintf(head.text, sizeof head.text, PREFIX "%s.", opened->adapter->architecture->decoder);
    return strstr(name, ".modules_to_save.") || strstr(name, ".original_module.") ||
           (stc_head_is_tied(opened) && strncmp(name, head.text, strlen(head.text)) == 0 &&
            !strstr(name, ".lora_"));
}

static stc_status refuse_unused(const stc_language_model *opened) {
    for (int index = 0; stc_safetensors_unused(opened->adapter->file, index); index++) {
        const char *name = stc_safetensors_unused(opened->adapter->file, index);
        if (!is_a_spare_copy(opened, name))
            return stc_fail(STC_INVALID, "it holds %s, which has no place in that model", name);
    }
    return STC_OK;
}

stc_status stc_peft_bind(stc_language_model *opened) {
    static const char *const aliases[] = {".weight", "." WRAPPERS "weight", NULL};
    stc_adapter *adapter = opened->adapter;
    stc_model *tensors = NULL;
    stc_status status = list_tensors(opened, !adapter->is_in_a_step, false, &tensors);
    if (!status)
        status = stc_safetensors_bind(adapter->file, tensors,
                                      (stc_tensor_naming){.aliases = aliases}, &adapter->in_file);
    stc_model_destroy(tensors);
    return status ? status : refuse_unused(opened);
}

stc_status stc_peft_read(void *context, const stc_parameter_info *info, int64_t first,
                         int64_t count, void *out_data) {
    const stc_adapter *adapter = context;
    peft_name name = name_in_file(info->name, false);
    stc_parameter_info stored = {name.text, .type = info->type};
    return adapter->in_file.read(adapter->in_file.context, &stored, first, count, out_data);
}

// ---- Writing ----

typedef struct writer {
    const stc_language_model *language_model;
    stc_weight_source trained;
} writer;

static const stc_parameter_info *parameter_stored_as(const stc_language_model *language_model,
                                                     const char *stored) {
    const stc_model *model = language_model->model;
    const char *rest = stored + strlen(PREFIX), *wrappers = strstr(rest, WRAPPERS);
    stc_name name;
    snprintf(name.text, sizeof name.text, "%.*s%s",
             (int)(wrappers ? wrappers - rest : (ptrdiff_t)strlen(rest)), rest,
             wrappers ? "weight" : "");
    if (!stc_model_find_parameter(model, name.text).id) // a tied head
        snprintf(name.text, sizeof name.text, "%s.weight",
                 language_model->adapter->architecture->embedding);
    return stc_model_parameter(model, stc_model_find_parameter(model, name.text));
}

static stc_status read_for_file(void *context, const stc_parameter_info *stored, int64_t first,
                                int64_t count, void *out_data) {
    const writer *w = context;
    stc_parameter_info info = *parameter_stored_as(w->language_model, stored->name);
    info.type = stored->type; // without any selector
    const stc_weight_source *source =
        info.options.frozen ? &w->language_model->adapter->unmerged : &w->trained;
    if (!source->read)
        return stc_fail(STC_INVALID, "the adapter was opened without its %s", info.name);
    return source->read(source->context, &info, first, count, out_data);
}

stc_status stc_peft_write_tensors(const stc_language_model *language_model,
                                  stc_weight_source trained, const char *path,
                                  const stc_safetensors_options *options) {
    writer w = {language_model, trained};
    stc_model *tensors = NULL;
    stc_status status = stc_weight_source_settle(
        &trained, list_tensors(language_model, trained.read, true, &tensors));
    if (!status && stc_model_parameter_count(tensors))
        status = stc_safetensors_write(
            path, tensors, (stc_weight_source){read_for_file, &w, .inner = &trained}, options);
    stc_model_destroy(tensors);
    return status;
}
