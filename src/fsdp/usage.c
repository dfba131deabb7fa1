#include "fsdp/usage.h"

#include "base/integer.h"
#include "model/mixed_precision.h"
#include "model/model.h"
#include "ops/storage/format.h"

int64_t stc_elements_taken(const stc_compiled_model_options *options,
                           const stc_layer_argument *weight) {
    const stc_parameter_info *info = &options->model->parameters.items[weight->index - 1];
    const stc_storage_traits *traits = stc_storage_traits_of(info->options.storage);
    return info->options.storage
               ? weight->use.bytes / traits->block_bytes * traits->block_elements
               : weight->use.bytes / stc_dtype_bytes(stc_dtype_used(info, options));
}

static void list_accesses(stc_model_usage *usage, const stc_layer_signature *signature, int layer,
                          stc_heap *heap) {
    for (int i = 0; i < signature->arguments.count; i++) {
        const stc_layer_argument *argument = &signature->arguments.items[i];
        if (argument->role == STC_ROLE_WEIGHT || argument->role == STC_ROLE_ACCUMULATOR)
            STC_PUSH(heap, &usage->accesses, (stc_parameter_access){layer, argument});
    }
}

static stc_parameter_usage *find_or_add(stc_model_usage *usage, const stc_model *model, int id,
                                        int layer, int stage) {
    if (!usage->by_id[id]) {
        usage->by_id[id] = &usage->parameters[usage->parameter_count++];
        *usage->by_id[id] = (stc_parameter_usage){
            .id = id,
            .info = &model->parameters.items[id - 1],
            .hand_unit = model->hand_units.items[id - 1],
            .stage = stage,
            .layer = layer,
            .layer_name = model->layers.items[layer].name,
        };
    }
    return usage->by_id[id];
}

stc_status stc_find_usage(const stc_compiled_model_options *options,
                          const stc_model_signature *const *signatures, int signature_count,
                          const int *stage_of_layer, stc_heap *heap, stc_model_usage *out_usage) {
    const stc_model *model = options->model;
    int count = model->parameters.count;
    *out_usage = (stc_model_usage){.parameters = STC_NEW(heap, stc_parameter_usage, count),
                                   .by_id = STC_NEW(heap, stc_parameter_usage *, count + 1)};
    int *last_trained_by = STC_NEW(heap, int, count + 1); // a layer, by parameter id
    for (int layer = 0; layer < model->layers.count; layer++)
        for (int variant = 0; variant < signature_count; variant++)
            list_accesses(out_usage, &signatures[variant]->layers[layer], layer, heap);
    if (!out_usage->parameters || !out_usage->by_id || !last_trained_by || heap->failed)
        return stc_out_of_memory();

    for (int i = 0; i < out_usage->accesses.count; i++) {
        stc_parameter_access access = out_usage->accesses.items[i];
        int id = access.argument->index, stage = stage_of_layer[access.layer];
        stc_parameter_usage *parameter = find_or_add(out_usage, model, id, access.layer, stage);
        parameter->tied |= parameter->stage != stage;
        if (access.argument->role == STC_ROLE_WEIGHT) {
            parameter->padded_count =
                stc_max(parameter->padded_count, stc_elements_taken(options, access.argument));
            continue;
        }
        parameter->tied |= parameter->trained && last_trained_by[id] != access.layer;
        parameter->trained = true;
        last_trained_by[id] = access.layer;
    }
    // A parameter that no layer uses still has weights. It joins the one declared before it.
    for (int id = 1, layer = 0; id <= count; id++)
        layer = find_or_add(out_usage, model, id, layer, stage_of_layer[layer])->layer;
    return STC_OK;
}
