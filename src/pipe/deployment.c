#include "pipe/deployment.h"

#include "base/integer.h"
#include "base/memory.h"
#include "pipe/model.h"
#include "pipe/schedule.h"

stc_holding *stc_find_copy(const stc_deployment *deployment, int parameter, int rank) {
    const stc_home *home = &deployment->homes[parameter];
    for (int i = 0; i < home->copies.count; i++)
        if (home->copies.items[i].rank == rank)
            return &home->copies.items[i];
    return NULL;
}

stc_holding *stc_find_accumulator(const stc_deployment *deployment, int parameter, int layer) {
    const stc_home *home = &deployment->homes[parameter];
    for (int i = 0; i < home->accumulators.count; i++)
        if (home->accumulators.items[i].layer == layer)
            return &home->accumulators.items[i];
    return NULL;
}

static int64_t claim(stc_deployment *d, int rank, stc_space space, int64_t bytes) {
    int64_t offset = d->needs[rank].bytes[space];
    d->needs[rank].bytes[space] = stc_size_add(offset, stc_round_up(bytes, STC_ALIGNMENT));
    return offset;
}

static stc_type type_of(const stc_deployment *d, int parameter) {
    return stc_model_parameter(d->options.model, (stc_parameter){parameter})->type;
}

static stc_operand claim_tensor(stc_deployment *d, int rank, stc_space space, int parameter) {
    int64_t bytes = stc_type_bytes(type_of(d, parameter));
    return (stc_operand){.space = space, .offset = claim(d, rank, space, bytes), .bytes = bytes};
}

static void add_copy(stc_deployment *d, int parameter, int rank, bool wants_pack) {
    if (!stc_find_copy(d, parameter, rank))
        STC_PUSH(&d->heap, &d->homes[parameter].copies,
                 (stc_holding){.rank = rank,
                               .place = claim_tensor(d, rank, STC_SPACE_WEIGHTS, parameter)});
    stc_holding *copy = stc_find_copy(d, parameter, rank);
    if (copy && wants_pack && d->options.keep_packs && !copy->place.packed) {
        copy->place.packed = true;
        copy->place.pack =
            claim(d, rank, STC_SPACE_PACKS, d->options.backend->pack_bytes(type_of(d, parameter)));
    }
}

static void add_accumulator(stc_deployment *d, int parameter, int layer) {
    stc_home *home = &d->homes[parameter];
    int rank = stc_rank_of_layer(d, layer);
    for (int i = 0; home->accumulators.count == 0 && i < d->options.states; i++)
        home->states[i] = claim_tensor(d, rank, STC_SPACE_STATES, parameter);
    STC_PUSH(&d->heap, &home->accumulators,
             (stc_holding){rank, layer, claim_tensor(d, rank, STC_SPACE_GRADIENTS, parameter)});
}

static void house_parameters(stc_deployment *d, const stc_wiring *wiring) {
    for (int layer = 0; layer < wiring->layer_count; layer++) {
        for (int i = 0; i < wiring->layers[layer].pins.count; i++) {
            const stc_pin *pin = &wiring->layers[layer].pins.items[i];
            if (pin->role == STC_ROLE_WEIGHT)
                add_copy(d, pin->index, stc_rank_of_layer(d, layer), pin->use.wants_pack);
            else if (pin->role == STC_ROLE_ACCUMULATOR)
                add_accumulator(d, pin->index, layer);
        }
    }
    // A parameter that no layer uses still has weights to read back. It joins the one before it.
    for (int parameter = 1, rank = 0; parameter <= d->options.model->parameters.count;
         parameter++) {
        if (d->homes[parameter].copies.count)
            rank = d->homes[parameter].copies.items[0].rank;
        else
            add_copy(d, parameter, rank, false);
    }
}

stc_status stc_deploy(const stc_deployment_options *options, const stc_wiring *wiring,
                      stc_deployment *out_deployment) {
    stc_deployment *d = out_deployment;
    *d = (stc_deployment){.options = *options};
    STC_TRY(stc_scheduler_place(options->scheduler, options->ranks, &d->heap, &d->rank_of_stage));
    d->stages = stc_scheduler_stages(options->scheduler, options->ranks);
    d->options.layers_per_stage =
        stc_heap_copy(&d->heap, options->layers_per_stage, (size_t)d->stages * sizeof(int));
    d->first_layer = STC_NEW(&d->heap, int, d->stages + 1);
    d->stage_of_layer = STC_NEW(&d->heap, int, wiring->layer_count);
    d->homes = STC_NEW(&d->heap, stc_home, options->model->parameters.count + 1);
    d->needs = STC_NEW(&d->heap, stc_needs, options->ranks);
    if (!d->first_layer || !d->stage_of_layer || !d->homes || !d->needs)
        return stc_out_of_memory();

    for (int stage = 0; stage < d->stages; stage++) {
        d->first_layer[stage + 1] = d->first_layer[stage] + options->layers_per_stage[stage];
        for (int layer = d->first_layer[stage]; layer < d->first_layer[stage + 1]; layer++)
            d->stage_of_layer[layer] = stage;
    }
    house_parameters(d, wiring);
    return stc_heap_status(&d->heap);
}

void stc_deployment_clear(stc_deployment *deployment) {
    stc_heap_clear(&deployment->heap);
    *deployment = (stc_deployment){0};
}
