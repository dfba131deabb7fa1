#include "pipe/placement.h"

#include "base/integer.h"
#include "base/memory.h"
#include "fsdp/storage_rules.h"
#include "model/model.h"
#include "pipe/schedule/schedule.h"

stc_weight_replica *stc_find_weight_replica(const stc_placement *placement, int unit, int rank) {
    const stc_unit_state *state = &placement->states[unit];
    for (int i = 0; i < state->weight_replicas.count; i++)
        if (state->weight_replicas.items[i].rank == rank)
            return &state->weight_replicas.items[i];
    return NULL;
}

stc_accumulator *stc_find_accumulator(const stc_placement *placement, int unit, int layer) {
    const stc_unit_state *state = &placement->states[unit];
    for (int i = 0; i < state->accumulators.count; i++) {
        stc_accumulator *accumulator = &state->accumulators.items[i];
        if (accumulator->layer == layer ||
            (accumulator->layer < 0 && accumulator->rank == stc_rank_of_layer(placement, layer)))
            return accumulator;
    }
    return NULL;
}

stc_buffer_slice stc_slice_elements(stc_buffer_slice slice, stc_dtype dtype, int64_t first,
                                    int64_t count) {
    slice.offset += first * stc_dtype_bytes(dtype);
    slice.bytes = count * stc_dtype_bytes(dtype);
    return slice;
}

// A layer's use of a parameter, in any variant.
typedef struct use {
    int layer;
    const stc_layer_argument *argument;
} use;

typedef struct deployer {
    stc_placement *d;
    const stc_model *model;
    stc_heap heap;
    STC_LIST(use) uses;          // in layer order
    stc_parameter_usage *usages; // in order of first use
    int usage_count;
    stc_parameter_usage **usage_of; // by parameter id
    int *trained_by;                // by parameter id: the last layer so far
} deployer;

static void list_uses(deployer *p, const stc_model_signature *const *signatures,
                      int signature_count) {
    for (int layer = 0; layer < p->model->layers.count; layer++)
        for (int w = 0; w < signature_count; w++)
            for (int i = 0; i < signatures[w]->layers[layer].arguments.count; i++) {
                const stc_layer_argument *argument =
                    &signatures[w]->layers[layer].arguments.items[i];
                if (argument->role == STC_ROLE_WEIGHT || argument->role == STC_ROLE_ACCUMULATOR)
                    STC_PUSH(&p->heap, &p->uses, (use){layer, argument});
            }
}

static stc_parameter_usage *admit(deployer *p, int id, int layer) {
    if (!p->usage_of[id]) {
        p->usage_of[id] = &p->usages[p->usage_count++];
        *p->usage_of[id] = (stc_parameter_usage){
            .id = id,
            .info = &p->model->parameters.items[id - 1],
            .hand_unit = p->model->hand_units.items[id - 1],
            .stage = p->d->stage_of_layer[layer],
            .layer = layer,
            .layer_name = p->model->layers.items[layer].name,
        };
    }
    return p->usage_of[id];
}

// The elements that a layer takes of a parameter, with their padding.
static int64_t elements_taken(const stc_placement *d, const stc_layer_argument *weight) {
    const stc_compiled_model_options *options = &d->options.compiled;
    const stc_parameter_info *info = &options->model->parameters.items[weight->index - 1];
    return weight->use.bytes / stc_dtype_bytes(stc_dtype_used(info, &options->precision));
}

static void list_usages(deployer *p) {
    for (int i = 0; i < p->uses.count; i++) {
        use u = p->uses.items[i];
        stc_parameter_usage *usage = admit(p, u.argument->index, u.layer);
        usage->tied |= usage->stage != p->d->stage_of_layer[u.layer];
        if (u.argument->role == STC_ROLE_WEIGHT) {
            usage->padded_count = stc_max(usage->padded_count, elements_taken(p->d, u.argument));
            continue;
        }
        usage->tied |= usage->trained && p->trained_by[usage->id] != u.layer;
        usage->trained = true;
        p->trained_by[usage->id] = u.layer;
    }
    // A parameter that no layer uses still has weights. It joins the one declared before it.
    for (int id = 1, layer = 0; id <= p->model->parameters.count; id++)
        layer = admit(p, id, layer)->layer;
}

static stc_buffer_slice claim(stc_placement *d, int rank, stc_space space, int64_t bytes) {
    int64_t offset = d->needs[rank].bytes[space];
    d->needs[rank].bytes[space] = stc_size_add(offset, stc_round_up(bytes, STC_ALIGNMENT));
    return (stc_buffer_slice){.space = space, .offset = offset, .bytes = bytes};
}

static stc_buffer_slice claim_room(stc_placement *d, int rank, const stc_unit *unit,
                                   stc_dtype dtype, stc_storage_rule room) {
    return claim(d, rank, room.space, unit->elements / room.parts * stc_dtype_bytes(dtype));
}

static stc_storage_rules storage_rules_of(const stc_placement *d, const stc_unit *unit) {
    return stc_storage_rules_of(&unit->shard_layout, unit->buffers ? 0 : d->options.offload,
                                unit->used != unit->stored);
}

static void add_copy(stc_placement *d, int index, int rank) {
    if (stc_find_weight_replica(d, index, rank))
        return;
    const stc_unit *unit = &d->units.items[index];
    stc_storage_rules storage_rules = storage_rules_of(d, unit);
    stc_weight_replica copy = {
        .rank = rank,
        .shard = claim_room(d, rank, unit, unit->stored, storage_rules.shard),
        .gathered = storage_rules.gathered,
        .packs = STC_NEW(&d->heap, int64_t, unit->slots.count),
    };
    if (!copy.gathered)
        copy.whole = copy.shard;
    else if (storage_rules.whole.parts)
        copy.whole = claim_room(d, rank, unit, unit->used, storage_rules.whole);
    for (int slot = 0; copy.packs && slot < unit->slots.count; slot++)
        copy.packs[slot] = -1;
    if (copy.packs)
        STC_PUSH(&d->heap, &d->states[index].weight_replicas, copy);
}

static void add_pack(stc_placement *d, const stc_parameter_usage *usage, int rank) {
    stc_slot_index address = d->slot_of[usage->id];
    const stc_weight_replica *copy = stc_find_weight_replica(d, address.unit, rank);
    stc_type type = usage->info->type;
    type.dtype = d->units.items[address.unit].used;
    if (copy && copy->whole.bytes && copy->packs[address.slot] < 0)
        copy->packs[address.slot] =
            claim(d, rank, STC_SPACE_PREPACKED, d->options.compiled.backend->pack_bytes(type))
                .offset;
}

static void add_accumulator(stc_placement *d, int index, int layer) {
    if (stc_find_accumulator(d, index, layer))
        return;
    const stc_unit *unit = &d->units.items[index];
    stc_storage_rules storage_rules = storage_rules_of(d, unit);
    stc_unit_state *state = &d->states[index];
    int rank = stc_rank_of_layer(d, layer);
    for (int i = 0;
         state->accumulators.count == 0 && i < stc_optimizer_states(&d->options.optimizer); i++)
        state->states[i] = claim_room(d, rank, unit, unit->summed, storage_rules.state);

    stc_accumulator accumulator = {.rank = rank, .layer = unit->tied ? layer : -1};
    accumulator.whole = accumulator.partial = accumulator.total =
        claim_room(d, rank, unit, unit->summed, storage_rules.total);
    if (storage_rules.partial.parts)
        accumulator.partial = claim_room(d, rank, unit, unit->summed, storage_rules.partial);
    if (storage_rules.unreduced.parts)
        accumulator.whole = claim_room(d, rank, unit, unit->summed, storage_rules.unreduced);
    STC_PUSH(&d->heap, &state->accumulators, accumulator);
}

static stc_status house_units(const deployer *p) {
    stc_placement *d = p->d;
    const stc_placement_options *options = &d->options;
    STC_TRY(stc_form_units(p->usages, p->usage_count, &options->sharding,
                           &options->compiled.precision, options->replicas, &d->heap, &d->units));
    d->states = STC_NEW(&d->heap, stc_unit_state, d->units.count);
    if (!d->states)
        return stc_out_of_memory();
    for (int unit = 0; unit < d->units.count; unit++) {
        const stc_slot *slots = d->units.items[unit].slots.items;
        for (int slot = 0; slot < d->units.items[unit].slots.count; slot++)
            d->slot_of[slots[slot].parameter] = (stc_slot_index){unit, slot};
        add_copy(d, unit, d->rank_of_stage[p->usage_of[slots[0].parameter]->stage]);
    }
    for (int i = 0; i < p->uses.count; i++) {
        use u = p->uses.items[i];
        int unit = d->slot_of[u.argument->index].unit;
        add_copy(d, unit, stc_rank_of_layer(d, u.layer));
        if (u.argument->role == STC_ROLE_ACCUMULATOR)
            add_accumulator(d, unit, u.layer);
        else if (u.argument->use.wants_prepacked && options->prepack)
            add_pack(d, p->usage_of[u.argument->index], stc_rank_of_layer(d, u.layer));
    }
    return stc_heap_status(&d->heap);
}

static void add_echoes(stc_placement *d, int parameter) {
    const stc_unit_state *state = &d->states[d->slot_of[parameter].unit];
    for (stc_weight_replica *copy = state->weight_replicas.items;
         copy < state->weight_replicas.items + state->weight_replicas.count; copy++)
        if (!copy->host_mirror.bytes)
            copy->host_mirror = claim(d, copy->rank, STC_SPACE_OFFLOADED, copy->shard.bytes);
}

static stc_status place_layers(stc_placement *d, int layers) {
    const stc_placement_options *options = &d->options;
    STC_TRY(stc_scheduler_place(options->scheduler, options->ranks, &d->heap, &d->rank_of_stage));
    d->stages = stc_scheduler_stages(options->scheduler, options->ranks);
    d->first_layer = STC_NEW(&d->heap, int, d->stages + 1);
    d->stage_of_layer = STC_NEW(&d->heap, int, layers);
    if (!d->first_layer || !d->stage_of_layer)
        return stc_out_of_memory();
    for (int stage = 0; stage < d->stages; stage++) {
        d->first_layer[stage + 1] = d->first_layer[stage] + options->layers_per_stage[stage];
        for (int layer = d->first_layer[stage]; layer < d->first_layer[stage + 1]; layer++)
            d->stage_of_layer[layer] = stage;
    }
    d->options.layers_per_stage = NULL; // the caller's, and `first_layer` has it all
    return STC_OK;
}

static stc_status deploy(deployer *p, const stc_model_signature *const *signatures,
                         int signature_count) {
    stc_placement *d = p->d;
    int parameters = p->model->parameters.count;
    STC_TRY(place_layers(d, p->model->layers.count));
    d->slot_of = STC_NEW(&d->heap, stc_slot_index, parameters + 1);
    d->needs = STC_NEW(&d->heap, stc_needs, d->options.ranks);
    p->usages = STC_NEW(&p->heap, stc_parameter_usage, parameters);
    p->usage_of = STC_NEW(&p->heap, stc_parameter_usage *, parameters + 1);
    p->trained_by = STC_NEW(&p->heap, int, parameters + 1);
    list_uses(p, signatures, signature_count);
    if (!d->slot_of || !d->needs || !p->usages || !p->usage_of || !p->trained_by || p->heap.failed)
        return stc_out_of_memory();
    list_usages(p);
    STC_TRY(house_units(p));
    for (int w = 0; w < signature_count; w++) {
        for (int i = 0; i < signatures[w]->moments.count; i++) {
            add_echoes(d, signatures[w]->moments.items[i].running.mean.id);
            add_echoes(d, signatures[w]->moments.items[i].running.variance.id);
        }
    }
    return STC_OK;
}

stc_status stc_place_model(const stc_placement_options *options,
                           const stc_model_signature *const *signatures, int signature_count,
                           stc_placement *out_placement) {
    *out_placement =
        (stc_placement){.options = *options,
                        .shard_layout = stc_shard_layout_of(&options->sharding, options->replicas)};
    deployer p = {.d = out_placement, .model = options->compiled.model};
    stc_status status = deploy(&p, signatures, signature_count);
    stc_heap_clear(&p.heap);
    return status;
}

void stc_placement_clear(stc_placement *placement) {
    stc_heap_clear(&placement->heap);
    *placement = (stc_placement){0};
}

static stc_status check_tracked(const stc_placement *d, int layer, stc_parameter buffer) {
    const stc_model *model = d->options.compiled.model;
    STC_REQUIRE(d->states[d->slot_of[buffer.id].unit].weight_replicas.items[0].host_mirror.bytes,
                "layer '%s' tracks moments in buffer '%s' for this batch, but not for the "
                "trainer's example; make it do so in one of the variants",
                stc_model_layer_name(model, layer), stc_model_parameter(model, buffer)->name);
    return STC_OK;
}

// What a layer does with a parameter that the placement has no memory for, or NULL.
static const char *unserved_use(const stc_placement *d, int layer,
                                const stc_layer_argument *argument) {
    int unit = d->slot_of[argument->index].unit;
    const stc_slot *slot = stc_slot_of(d, argument->index);
    if (argument->role == STC_ROLE_ACCUMULATOR)
        return stc_find_accumulator(d, unit, layer) && slot->trained ? NULL : "trains";
    if (!stc_find_weight_replica(d, unit, stc_rank_of_layer(d, layer)))
        return "uses";
    return elements_taken(d, argument) > slot->padded_count ? "pads" : NULL;
}

stc_status stc_placement_serves(const stc_placement *placement,
                                const stc_model_signature *signature) {
    const stc_model *model = placement->options.compiled.model;
    for (int i = 0; i < signature->moments.count; i++) {
        const stc_moment_slot *slot = &signature->moments.items[i];
        STC_TRY(check_tracked(placement, slot->layer, slot->running.mean));
        STC_TRY(check_tracked(placement, slot->layer, slot->running.variance));
    }
    for (int layer = 0; layer < signature->layer_count; layer++) {
        for (int i = 0; i < signature->layers[layer].arguments.count; i++) {
            const stc_layer_argument *argument = &signature->layers[layer].arguments.items[i];
            if (argument->role != STC_ROLE_WEIGHT && argument->role != STC_ROLE_ACCUMULATOR)
                continue;
            int unit = placement->slot_of[argument->index].unit;
            STC_REQUIRE(argument->role != STC_ROLE_WEIGHT || !argument->use.written ||
                            !placement->units.items[unit].tied,
                        "layer '%s' updates buffer '%s', so no other layer may use it",
                        stc_model_layer_name(model, layer),
                        model->parameters.items[argument->index - 1].name);
            const char *unserved = unserved_use(placement, layer, argument);
            STC_REQUIRE(!unserved,
                        "layer '%s' %s parameter '%s' for this batch, but not for the trainer's "
                        "example; make it do so in one of the variants",
                        stc_model_layer_name(model, layer), unserved,
                        model->parameters.items[argument->index - 1].name);
        }
    }
    return STC_OK;
}
