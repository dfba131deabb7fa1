// How long each layer takes, by the cost model or by a profile.
#include "planner/search/search.h"

#include "base/integer.h"
#include "checkpoint/selective.h"
#include "planner/cost/links.h"

#include <math.h>

// Threads that share a kernel wait for each other at its end, and share its operands less well
// than they would have their own: t of them are as fast as t to this power.
static const double thread_exponent = 0.87;
static const double barrier_seconds = 3e-6; // for each doubling of the threads

// A rank that steals work comes late to some kernels, so it adds this share of a second thread.
static const double work_stealing_efficiency = 0.7;

double stc_speed_of_threads(int threads) {
    return pow(threads, thread_exponent);
}

static double modelled_seconds(const stc_planner *planner, const stc_layer_cost *cost,
                               stc_phase phase, int threads) {
    const stc_rates *rates = &planner->hardware.rates;
    double work =
        cost->operations[phase] / rates->operations + cost->decoding_bytes[phase] / rates->memory;
    if (threads > 1) // small kernels are not shared
        work = fmin(work, work / stc_speed_of_threads(threads) +
                              cost->kernels[phase] * barrier_seconds * log2(threads));
    return work + cost->kernels[phase] * rates->kernel_seconds;
}

double stc_layer_seconds(const stc_planner *planner, int layer, stc_phase phase, int threads) {
    const stc_profile *profile = planner->input.profile;
    return profile ? profile->layer_seconds[layer * STC_PHASE_COUNT + (int)phase]
                   : modelled_seconds(planner, &planner->layer_costs[layer], phase, threads);
}

double stc_micro_batch_seconds(const stc_planner *planner, int layer, stc_degrees mesh) {
    double seconds = 0;
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
        seconds += stc_layer_seconds(planner, layer, phase, mesh.threads) +
                   stc_exchange_seconds(&planner->hardware.rates, mesh,
                                        &planner->layer_costs[layer], phase);
    return seconds;
}

double stc_least_step_seconds(const stc_planner *planner, stc_degrees mesh) {
    double sum = 0, heaviest = 0;
    for (int layer = 0; layer < planner->layers; layer++) {
        double seconds = stc_micro_batch_seconds(planner, layer, mesh);
        sum += seconds;
        heaviest = fmax(heaviest, seconds);
    }
    return (double)stc_divide_up(planner->input.splits->count, mesh.replicas) *
           fmax(sum / mesh.ranks, heaviest);
}

// A profile is of the plain layers, so the model gives the share that is added.
double stc_selective_seconds(const stc_planner *planner, int layer, int threads) {
    double plain = 0, selective = 0, seconds = 0;
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
        plain += modelled_seconds(planner, &planner->layer_costs[layer], phase, threads);
        selective += modelled_seconds(planner, &planner->selective_costs[layer], phase, threads);
        seconds += stc_layer_seconds(planner, layer, phase, threads);
    }
    return selective > plain ? seconds * (selective / plain - 1) : 0;
}

static double speed_with_stealing(const stc_planner *planner) {
    double alone = 0, shared = 0;
    for (int layer = 0; layer < planner->layers; layer++) {
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
            alone += modelled_seconds(planner, &planner->layer_costs[layer], phase, 1);
            shared += modelled_seconds(planner, &planner->layer_costs[layer], phase, 2);
        }
    }
    return shared > 0 ? 1 + work_stealing_efficiency * (alone / shared - 1) : 1;
}

stc_status stc_use_splits(stc_planner *planner, const stc_batch_split *splits) {
    planner->input.splits = splits;
    planner->selective_splits = NULL;
    planner->usual_share =
        splits->usual_bucket ? stc_length_bucket_share(&splits->buckets, splits->usual_bucket) : 0;
    STC_TRY(stc_compute_layer_costs(&planner->input.split.compiled, planner->input.options, splits,
                                    &planner->heap, &planner->layer_costs));
    planner->speed_with_stealing = speed_with_stealing(planner);
    return STC_OK;
}

stc_status stc_use_selective_splits(stc_planner *planner) {
    const stc_planner_input *input = &planner->input;
    stc_batch_splitter *splitter = &planner->selective_splitter;
    if (planner->selective_splits)
        return STC_OK;
    stc_batch_splitter_clear(splitter);
    splitter->options = input->split;
    splitter->options.compiled.rewrite = stc_recompute_selectively;
    if (input->splits->count > 1) // advice tries smaller ones than were asked for
        splitter->options.micro_batch_rows = input->splits->micro_batch_rows;
    STC_TRY(stc_split_example(splitter, STC_TRAIN, input->options->variants, input->example,
                              &planner->selective_splits));
    return stc_compute_layer_costs(&input->split.compiled, input->options,
                                   planner->selective_splits, &planner->heap,
                                   &planner->selective_costs);
}
