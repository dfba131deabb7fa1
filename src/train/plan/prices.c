// What each layer costs, read from its signature.
#include "train/plan/planner.h"

#include "model/model.h"

static void price_parameter(const stc_planner *planner, int layer,
                            const stc_layer_argument *argument, int *first_users) {
    const stc_compiled_model_options *options = &planner->trainer->catalog.options;
    const stc_parameter_info *info = &options->model->parameters.items[argument->index - 1];
    stc_layer_price *price = &planner->prices[layer];
    int *first = &first_users[argument->index]; // counted from 1
    *first = *first ? *first : layer + 1;
    stc_weight_bytes *bytes = *first == layer + 1 ? &price->own : &price->borrowed;
    if (bytes == &price->borrowed)
        price->lender = *first - 1;

    stc_type type = info->type;
    if (argument->role == STC_ROLE_ACCUMULATOR) {
        type.dtype = stc_dtype_summed(type.dtype);
        bytes->summed += (double)stc_type_bytes(type);
        return;
    }
    bytes->stored += (double)stc_type_bytes(type);
    type.dtype = stc_dtype_used(info, &options->precision);
    bytes->used += (double)stc_type_bytes(type);
    if (argument->use.wants_prepacked)
        bytes->packs += (double)options->backend->prepack_bytes(type);
}

// A buffer counts where it is read.
static void price_buffer(const stc_planner *planner, int layer,
                         const stc_layer_argument *argument) {
    const stc_logical_buffer *buffer =
        &planner->examples->full->signature.buffers.items[argument->index];
    stc_layer_price *price = &planner->prices[layer];
    double bytes = (double)buffer->bytes;
    if (buffer->to != layer)
        return;
    for (int crossed = buffer->from; crossed < layer; crossed++)
        planner->prices[crossed].passed_on += bytes;
    bool forward = buffer->phase == STC_PHASE_FORWARD;
    if (argument->use.touched >> STC_PHASE_WEIGHT & 1U)
        *(forward ? &price->saved_for_weight : &price->left_for_weight) += bytes;
    else if (forward && argument->use.touched >> STC_PHASE_INPUT & 1U)
        price->saved_for_input += bytes;
}

static void price_layer(const stc_planner *planner, int layer, int *first_users) {
    const stc_compiled_model *compiled = planner->examples->full;
    const stc_layer_signature *signature = &compiled->signature.layers[layer];
    const int *start = compiled->executables[layer].start;
    stc_layer_price *price = &planner->prices[layer];
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        price->operations[phase] = signature->cost[phase];
        price->kernels[phase] = start[phase + 1] - start[phase];
    }
    for (const stc_layer_argument *argument = signature->arguments.items;
         argument < signature->arguments.items + signature->arguments.count; argument++) {
        if (argument->role == STC_ROLE_WEIGHT || argument->role == STC_ROLE_ACCUMULATOR)
            price_parameter(planner, layer, argument, first_users);
        else if (argument->role == STC_ROLE_BUFFER)
            price_buffer(planner, layer, argument);
        else if (argument->role == STC_ROLE_SCRATCH)
            price->scratch = (double)argument->use.bytes;
    }
}

stc_status stc_price_layers(stc_planner *planner, int64_t micro_batch_rows) {
    stc_trainer *trainer = planner->trainer;
    const stc_trainer_options *options = &trainer->options;
    trainer->catalog.micro_batch_rows = micro_batch_rows;
    planner->layers = trainer->model->layers.count;
    planner->examples = STC_NEW(&planner->heap, stc_batch_split, options->variants);
    planner->prices = STC_NEW(&planner->heap, stc_layer_price, planner->layers);
    int *first_users = STC_NEW(&planner->heap, int, trainer->model->parameters.count + 1);
    if (!planner->examples || !planner->prices || !first_users)
        return stc_out_of_memory();
    for (int variant = 0; variant < options->variants; variant++)
        STC_TRY(stc_catalog_cut(
            &trainer->catalog,
            (stc_compiled_model_key){options->purpose, variant, planner->example, 0}, false,
            &planner->examples[variant]));
    for (int layer = 0; layer < planner->layers; layer++)
        price_layer(planner, layer, first_users);
    return STC_OK;
}
