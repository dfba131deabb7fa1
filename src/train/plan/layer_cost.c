// What each layer costs, read from its signature.
#include "train/plan/planner.h"

#include "model/model.h"

#include <math.h>

// Threads that share a kernel wait for each other at its end, and share its arguments less well
// than they would have their own: t of them are as fast as t to this power.
static const double thread_exponent = 0.87;
static const double barrier_seconds = 3e-6; // for each doubling of the threads

// A rank that steals work comes late to some kernels, so it adds this share of a second thread.
static const double work_stealing_efficiency = 0.7;

// ---- Time ----

double stc_speed_of_threads(int threads) {
    return pow(threads, thread_exponent);
}

static double modelled_seconds(const stc_planner *planner, int layer, stc_phase phase,
                               int threads) {
    const stc_layer_cost *cost = &planner->layer_costs[layer];
    const stc_rates *rates = &planner->trainer->hardware.rates;
    double work = cost->operations[phase] / rates->operations;
    if (threads > 1) // small kernels are not shared
        work = fmin(work, work / stc_speed_of_threads(threads) +
                              cost->kernels[phase] * barrier_seconds * log2(threads));
    return work + cost->kernels[phase] * rates->kernel_seconds;
}

double stc_layer_seconds(const stc_planner *planner, int layer, stc_phase phase, int threads) {
    return planner->profiled ? planner->layer_costs[layer].measured[phase]
                             : modelled_seconds(planner, layer, phase, threads);
}

static double speed_with_stealing(const stc_planner *planner) {
    double alone = 0, shared = 0;
    for (int layer = 0; layer < planner->layers; layer++) {
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
            alone += modelled_seconds(planner, layer, phase, 1);
            shared += modelled_seconds(planner, layer, phase, 2);
        }
    }
    return shared > 0 ? 1 + work_stealing_efficiency * (alone / shared - 1) : 1;
}

// ---- Operations and bytes ----

static void count_parameter(const stc_planner *planner, int layer,
                            const stc_layer_argument *argument, int *first_users) {
    const stc_compiled_model_options *options = &planner->trainer->catalog.options;
    const stc_parameter_info *info = &options->model->parameters.items[argument->index - 1];
    stc_layer_cost *cost = &planner->layer_costs[layer];
    int *first = &first_users[argument->index]; // counted from 1
    *first = *first ? *first : layer + 1;
    stc_weight_bytes *bytes = *first == layer + 1 ? &cost->own : &cost->tied;
    if (bytes == &cost->tied)
        cost->tied_to = *first - 1;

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
        bytes->prepacked += (double)options->backend->prepack_bytes(type);
}

// A buffer counts where it is read.
static void count_buffer(const stc_planner *planner, int layer,
                         const stc_layer_argument *argument) {
    const stc_logical_buffer *buffer =
        &planner->examples->full->signature.buffers.items[argument->index];
    stc_layer_cost *cost = &planner->layer_costs[layer];
    double bytes = (double)buffer->bytes;
    if (buffer->to != layer)
        return;
    for (int crossed = buffer->from; crossed < layer; crossed++)
        planner->layer_costs[crossed].passed_on += bytes;
    bool forward = buffer->phase == STC_PHASE_FORWARD;
    if (argument->use.touched >> STC_PHASE_WEIGHT & 1U)
        *(forward ? &cost->saved_for_weight : &cost->left_for_weight) += bytes;
    else if (forward && argument->use.touched >> STC_PHASE_INPUT & 1U)
        cost->saved_for_input += bytes;
}

static void count_layer(const stc_planner *planner, int layer, int *first_users) {
    const stc_compiled_model *compiled = planner->examples->full;
    const stc_layer_signature *signature = &compiled->signature.layers[layer];
    const int *start = compiled->executables[layer].start;
    stc_layer_cost *cost = &planner->layer_costs[layer];
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        cost->operations[phase] = signature->cost[phase];
        cost->kernels[phase] = start[phase + 1] - start[phase];
    }
    for (const stc_layer_argument *argument = signature->arguments.items;
         argument < signature->arguments.items + signature->arguments.count; argument++) {
        if (argument->role == STC_ROLE_WEIGHT || argument->role == STC_ROLE_ACCUMULATOR)
            count_parameter(planner, layer, argument, first_users);
        else if (argument->role == STC_ROLE_BUFFER)
            count_buffer(planner, layer, argument);
        else if (argument->role == STC_ROLE_SCRATCH)
            cost->scratch = (double)argument->use.bytes;
    }
}

stc_status stc_compute_layer_costs(stc_planner *planner, int64_t micro_batch_rows) {
    stc_trainer *trainer = planner->trainer;
    const stc_trainer_options *options = &trainer->options;
    trainer->catalog.micro_batch_rows = micro_batch_rows;
    planner->layers = trainer->model->layers.count;
    planner->examples = STC_NEW(&planner->heap, stc_batch_split, options->variants);
    planner->layer_costs = STC_NEW(&planner->heap, stc_layer_cost, planner->layers);
    int *first_users = STC_NEW(&planner->heap, int, trainer->model->parameters.count + 1);
    if (!planner->examples || !planner->layer_costs || !first_users)
        return stc_out_of_memory();
    for (int variant = 0; variant < options->variants; variant++)
        STC_TRY(stc_catalog_cut(
            &trainer->catalog,
            (stc_compiled_model_key){options->purpose, variant, planner->example, 0}, false,
            &planner->examples[variant]));
    for (int layer = 0; layer < planner->layers; layer++)
        count_layer(planner, layer, first_users);
    planner->speed_with_stealing = speed_with_stealing(planner);
    return STC_OK;
}
