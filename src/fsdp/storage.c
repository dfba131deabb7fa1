#include "fsdp/storage.h"

#include "base/integer.h"
#include "base/memory.h"
#include "fsdp/storage_rules.h"
#include "fsdp/wrap.h"

stc_weight_replica *stc_find_weight_replica(const stc_parameter_storage *storage, int unit,
                                            int rank) {
    const stc_unit_state *state = &storage->states[unit];
    for (int i = 0; i < state->weight_replicas.count; i++)
        if (state->weight_replicas.items[i].rank == rank)
            return &state->weight_replicas.items[i];
    return NULL;
}

stc_accumulator *stc_find_accumulator(const stc_parameter_storage *storage, int unit, int layer) {
    const stc_unit_state *state = &storage->states[unit];
    for (int i = 0; i < state->accumulators.count; i++) {
        stc_accumulator *accumulator = &state->accumulators.items[i];
        if (accumulator->layer == layer ||
            (accumulator->layer < 0 && accumulator->rank == stc_rank_of_layer(storage, layer)))
            return accumulator;
    }
    return NULL;
}

static stc_buffer_slice reserve(stc_parameter_storage *s, int rank, stc_space space,
                                int64_t bytes) {
    int64_t offset = s->needs[rank].bytes[space];
    s->needs[rank].bytes[space] = stc_size_add(offset, stc_round_up(bytes, STC_ALIGNMENT));
    return (stc_buffer_slice){.space = space, .offset = offset, .bytes = bytes};
}

static stc_buffer_slice reserve_by_rule(stc_parameter_storage *s, int rank, const stc_unit *unit,
                                        stc_dtype dtype, stc_storage_rule rule) {
    return reserve(s, rank, rule.space, stc_unit_bytes(unit, dtype, unit->elements / rule.parts));
}

static stc_storage_rules rules_of(const stc_parameter_storage *s, const stc_unit *unit) {
    return stc_storage_rules_of(&unit->shard_layout, unit->buffers ? 0 : s->options.offload,
                                unit->used != unit->stored);
}

static void add_weight_replica(stc_parameter_storage *s, int index, int rank, stc_heap *heap) {
    if (stc_find_weight_replica(s, index, rank))
        return;
    const stc_unit *unit = &s->units.items[index];
    stc_storage_rules rules = rules_of(s, unit);
    stc_weight_replica weights = {
        .rank = rank,
        .shard = reserve_by_rule(s, rank, unit, unit->stored, rules.shard),
        .gathered = rules.gathered,
        .copied = rules.copied,
        .prepacked = STC_NEW(heap, int64_t, unit->slots.count),
    };
    if (!weights.prepacked)
        return;
    if (!weights.gathered)
        weights.whole = weights.shard;
    else if (rules.whole.parts)
        weights.whole = reserve_by_rule(s, rank, unit, unit->used, rules.whole);
    for (int slot = 0; slot < unit->slots.count; slot++)
        weights.prepacked[slot] = -1;
    STC_PUSH(heap, &s->states[index].weight_replicas, weights);
}

static void add_prepacked(stc_parameter_storage *s, const stc_parameter_usage *parameter,
                          int rank) {
    stc_slot_index index = s->slot_of[parameter->id];
    const stc_weight_replica *weights = stc_find_weight_replica(s, index.unit, rank);
    if (!weights || !weights->whole.bytes || weights->prepacked[index.slot] >= 0)
        return;
    stc_type type = stc_local_type(parameter->info, s->options.compiled.partitioning);
    type.dtype = s->units.items[index.unit].used;
    int64_t bytes = s->options.compiled.backend->prepack_bytes(type);
    weights->prepacked[index.slot] = reserve(s, rank, STC_SPACE_PREPACKED, bytes).offset;
}

static void add_accumulator(stc_parameter_storage *s, int index, int layer, stc_heap *heap) {
    if (stc_find_accumulator(s, index, layer))
        return;
    const stc_unit *unit = &s->units.items[index];
    stc_storage_rules rules = rules_of(s, unit);
    stc_unit_state *state = &s->states[index];
    int rank = stc_rank_of_layer(s, layer);
    for (int i = 0; state->accumulators.count == 0 && i < unit->optimizer.states; i++)
        state->optimizer_states[i] = reserve_by_rule(s, rank, unit, unit->summed, rules.state);

    stc_accumulator accumulator = {.rank = rank, .layer = unit->tied ? layer : -1};
    accumulator.whole = accumulator.partial = accumulator.total =
        reserve_by_rule(s, rank, unit, unit->summed, rules.total);
    if (rules.partial.parts)
        accumulator.partial = reserve_by_rule(s, rank, unit, unit->summed, rules.partial);
    if (rules.unreduced.parts)
        accumulator.whole = reserve_by_rule(s, rank, unit, unit->summed, rules.unreduced);
    STC_PUSH(heap, &state->accumulators, accumulator);
}

static stc_status lay_out_units(stc_parameter_storage *s, const stc_model_usage *usage,
                                stc_heap *heap) {
    const stc_storage_options *options = &s->options;
    STC_TRY(stc_wrap_parameters(usage->parameters, usage->parameter_count, &options->sharding,
                                &options->compiled, options->optimizers, s->shard_layout, heap,
                                &s->units));
    s->states = STC_NEW(heap, stc_unit_state, s->units.count);
    s->slot_of = STC_NEW(heap, stc_slot_index, usage->parameter_count + 1);
    s->needs = STC_NEW(heap, stc_needs, options->ranks);
    if (!s->states || !s->slot_of || !s->needs)
        return stc_out_of_memory();
    for (int unit = 0; unit < s->units.count; unit++) {
        const stc_slot *slots = s->units.items[unit].slots.items;
        for (int slot = 0; slot < s->units.items[unit].slots.count; slot++)
            s->slot_of[slots[slot].parameter] = (stc_slot_index){unit, slot};
        int first_stage = usage->by_id[slots[0].parameter]->stage;
        add_weight_replica(s, unit, options->rank_of_stage[first_stage], heap);
    }
    for (int i = 0; i < usage->accesses.count; i++) {
        const stc_layer_argument *argument = usage->accesses.items[i].argument;
        int layer = usage->accesses.items[i].layer, unit = s->slot_of[argument->index].unit;
        add_weight_replica(s, unit, stc_rank_of_layer(s, layer), heap);
        if (argument->role == STC_ROLE_ACCUMULATOR)
            add_accumulator(s, unit, layer, heap);
        else if (argument->use.wants_prepacked && options->prepack)
            add_prepacked(s, usage->by_id[argument->index], stc_rank_of_layer(s, layer));
    }
    return stc_heap_status(heap);
}

static void add_host_mirrors(stc_parameter_storage *s, stc_parameter buffer) {
    const stc_unit_state *state = &s->states[s->slot_of[buffer.id].unit];
    for (int i = 0; i < state->weight_replicas.count; i++) {
        stc_weight_replica *weights = &state->weight_replicas.items[i];
        if (!weights->host_mirror.bytes)
            weights->host_mirror =
                reserve(s, weights->rank, STC_SPACE_OFFLOADED, weights->shard.bytes);
    }
}

stc_status stc_lay_out_storage(const stc_storage_options *options,
                               const stc_model_signature *const *signatures, int signature_count,
                               stc_heap *heap, stc_parameter_storage *out_storage) {
    *out_storage = (stc_parameter_storage){.options = *options};
    out_storage->shard_layout =
        stc_shard_layout_of(&options->sharding, stc_storage_mesh(out_storage), options->node_size);
    stc_heap scratch = {0};
    stc_model_usage usage;
    stc_status status = stc_find_usage(&options->compiled, signatures, signature_count,
                                       options->stage_of_layer, &scratch, &usage);
    if (!status)
        status = lay_out_units(out_storage, &usage, heap);
    stc_heap_clear(&scratch);
    for (int variant = 0; !status && variant < signature_count; variant++) {
        for (int i = 0; i < signatures[variant]->moments.count; i++) {
            add_host_mirrors(out_storage, signatures[variant]->moments.items[i].running.mean);
            add_host_mirrors(out_storage, signatures[variant]->moments.items[i].running.variance);
        }
    }
    return status;
}
