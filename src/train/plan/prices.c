// What each layer costs, read from its wiring.
#include "train/plan/planner.h"

#include "pipe/model.h"

static void price_parameter(const stc_planner *planner, int layer, const stc_pin *pin,
                            int *first_users) {
    const stc_recording_options *options = &planner->trainer->catalog.options;
    const stc_parameter_info *info = &options->model->parameters.items[pin->index - 1];
    stc_layer_price *price = &planner->prices[layer];
    int *first = &first_users[pin->index]; // counted from 1
    *first = *first ? *first : layer + 1;
    stc_weight_bytes *bytes = *first == layer + 1 ? &price->own : &price->borrowed;
    if (bytes == &price->borrowed) {
        price->lender = *first - 1;
        price->shares_weights = planner->prices[price->lender].shares_weights = true;
    }

    stc_type type = info->type;
    if (pin->role == STC_ROLE_ACCUMULATOR) {
        type.dtype = stc_dtype_summed(type.dtype);
        bytes->summed += (double)stc_type_bytes(type);
        return;
    }
    bytes->stored += (double)stc_type_bytes(type);
    type.dtype = stc_dtype_used(info, &options->precision);
    bytes->used += (double)stc_type_bytes(type);
    if (pin->use.wants_pack)
        bytes->packs += (double)options->backend->pack_bytes(type);
}

// A signal counts where it is read.
static void price_signal(const stc_planner *planner, int layer, const stc_pin *pin) {
    const stc_signal *signal = &planner->examples->full->wiring.signals.items[pin->index];
    stc_layer_price *price = &planner->prices[layer];
    double bytes = (double)signal->bytes;
    if (signal->to != layer)
        return;
    for (int crossed = signal->from; crossed < layer; crossed++)
        planner->prices[crossed].passed_on += bytes;
    bool forward = signal->phase == STC_PHASE_FORWARD;
    if (pin->use.touched >> STC_PHASE_WEIGHT & 1U)
        *(forward ? &price->saved_for_weight : &price->left_for_weight) += bytes;
    else if (forward && pin->use.touched >> STC_PHASE_INPUT & 1U)
        price->saved_for_input += bytes;
}

static void price_layer(const stc_planner *planner, int layer, int *first_users) {
    const stc_recording *recording = planner->examples->full;
    const stc_layer_wiring *wiring = &recording->wiring.layers[layer];
    const int *start = recording->programs[layer].start;
    stc_layer_price *price = &planner->prices[layer];
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        price->operations[phase] = wiring->cost[phase];
        price->kernels[phase] = start[phase + 1] - start[phase];
    }
    for (const stc_pin *pin = wiring->pins.items; pin < wiring->pins.items + wiring->pins.count;
         pin++) {
        if (pin->role == STC_ROLE_WEIGHT || pin->role == STC_ROLE_ACCUMULATOR)
            price_parameter(planner, layer, pin, first_users);
        else if (pin->role == STC_ROLE_SIGNAL)
            price_signal(planner, layer, pin);
        else if (pin->role == STC_ROLE_SCRATCH)
            price->scratch = (double)pin->use.bytes;
    }
}

stc_status stc_price_layers(stc_planner *planner, int64_t micro_batch_rows) {
    stc_trainer *trainer = planner->trainer;
    const stc_trainer_options *options = &trainer->options;
    trainer->catalog.micro_batch_rows = micro_batch_rows;
    planner->layers = trainer->model->layers.count;
    planner->examples = STC_NEW(&planner->heap, stc_cut, options->variants);
    planner->prices = STC_NEW(&planner->heap, stc_layer_price, planner->layers);
    int *first_users = STC_NEW(&planner->heap, int, trainer->model->parameters.count + 1);
    if (!planner->examples || !planner->prices || !first_users)
        return stc_out_of_memory();
    for (int variant = 0; variant < options->variants; variant++)
        STC_TRY(stc_catalog_cut(&trainer->catalog,
                                (stc_recording_key){options->purpose, variant, planner->example, 0},
                                false, &planner->examples[variant]));
    for (int layer = 0; layer < planner->layers; layer++)
        price_layer(planner, layer, first_users);
    return STC_OK;
}
