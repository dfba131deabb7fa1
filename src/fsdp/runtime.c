#include "fsdp/runtime.h"

// One unit on one rank.
typedef struct stc_stock {
    bool requested; // its weights are at hand, or on their way
    stc_work_handle gather;
    stc_buffer_slice weights;
    bool packed;

    // Within a tour. Visits are counted from 1 here, so that 0 is none.
    int first_read;
    int last_read;
    int last_sum;
    stc_buffer_slice accumulator; // while it is a buffer that is reduced at each use
    int first_sum;                // the visit in which that buffer was made
} stc_stock;

// One rank. It has a single reduction in flight, which ends when the next begins.
typedef struct stc_depot {
    stc_work_handle reduction;
    stc_buffer_slice to_clear; // once it has ended
    stc_instruction about;
    bool unpacked;                             // some weights at hand may be without their packs
    STC_LIST(const stc_accumulator *) reduced; // whole gradients that this pass is done with
} stc_depot;

static const stc_placement *placement_of(const stc_steward *s) {
    return s->context->placement;
}

static stc_stock *stock_of(const stc_steward *s, int rank, int unit) {
    return &s->stocks[(int64_t)rank * placement_of(s)->units.count + unit];
}

stc_status stc_steward_start(stc_steward *steward) {
    const stc_placement *d = placement_of(steward);
    stc_heap *heap = &steward->emitter->heap;
    steward->stocks = STC_NEW(heap, stc_stock, (int64_t)d->options.ranks * d->units.count);
    steward->depots = STC_NEW(heap, stc_depot, d->options.ranks);
    if (!steward->stocks || !steward->depots)
        return stc_out_of_memory();
    for (int unit = 0; unit < d->units.count; unit++) {
        for (int i = 0; i < d->states[unit].weight_replicas.count; i++) {
            const stc_weight_replica *copy = &d->states[unit].weight_replicas.items[i];
            *stock_of(steward, copy->rank, unit) =
                (stc_stock){.requested = !copy->gathered, .weights = copy->whole};
            steward->depots[copy->rank].unpacked = true;
        }
    }
    return STC_OK;
}

static int layer_at(const stc_steward *s, int visit) {
    return s->tour.first + visit * s->tour.direction;
}

static stc_span_kind action_of(const stc_tour *tour) {
    if (tour->direction > 0)
        return tour->about.recomputing ? STC_SPAN_RECOMPUTE : STC_SPAN_FORWARD;
    if (!(tour->phases >> STC_PHASE_WEIGHT & 1U))
        return STC_SPAN_INPUT_GRADIENT;
    return tour->phases >> STC_PHASE_INPUT & 1U ? STC_SPAN_BACKWARD : STC_SPAN_WEIGHT_GRADIENT;
}

// Gives `about` a span. Within a tour, that also says which visits it serves, counted from 1.
static void add_span(stc_steward *s, int rank, stc_instruction *about, stc_span_kind kind, int unit,
                     int visit, int last_visit) {
    about->span = stc_emit_span(s->emitter, rank, kind, about);
    if (s->emitter->program->heap.failed)
        return;
    stc_span *span = &s->emitter->program->ranks[rank].spans.items[about->span];
    span->unit = unit;
    if (about->stage < 0)
        return;
    span->during = action_of(&s->tour);
    span->layer = layer_at(s, visit - 1);
    span->last_layer = kind == STC_SPAN_GATHER ? layer_at(s, last_visit - 1) : -1;
}

static stc_work_handle start_traffic(stc_steward *s, int rank, stc_instruction about, int unit,
                                     stc_fsdp_collective traffic, stc_buffer_slice source,
                                     stc_buffer_slice target) {
    const stc_stock *stock = stock_of(s, rank, unit);
    if (traffic == STC_AUX_ALL_GATHER)
        add_span(s, rank, &about, STC_SPAN_GATHER, unit, stock->first_read, stock->last_read);
    else
        add_span(s, rank, &about, STC_SPAN_REDUCE, unit, s->visit + 1, 0);
    about.opcode = STC_DO_START;
    about.subject = stc_auxiliary_number(unit, (int)traffic);
    return stc_emit_auxiliary(s->emitter, rank, about,
                              stc_auxiliary_find(s->context->auxiliaries, about.subject),
                              (stc_buffer_slice[]){source, target});
}

// ---- Weights ----

// When something that is kept of a unit's weights has to be made again.
static stc_condition staleness(const stc_unit *unit, bool trained) {
    return trained || unit->buffers ? STC_IF_STALE : STC_IF_WRITTEN;
}

static void request(stc_steward *s, int rank, stc_instruction about, int unit) {
    stc_stock *stock = stock_of(s, rank, unit);
    if (stock->requested)
        return;
    const stc_unit *u = &placement_of(s)->units.items[unit];
    const stc_weight_replica *copy = stc_find_weight_replica(placement_of(s), unit, rank);
    about.condition = copy->whole.bytes ? staleness(u, u->trained) : STC_ALWAYS;
    stc_buffer_slice shard = stc_emit_fetch(s->emitter, rank, about, copy->shard);
    stock->weights =
        copy->whole.bytes
            ? copy->whole
            : stc_emit_unit_allocation(s->emitter, rank, u->elements * stc_dtype_bytes(u->used));
    stock->gather = start_traffic(s, rank, about, unit, STC_AUX_ALL_GATHER, shard, stock->weights);
    stock->requested = true;
}

static void receive(stc_steward *s, int rank, int unit) {
    stc_stock *stock = stock_of(s, rank, unit);
    s->depots[rank].unpacked |= stock->gather.instruction && !stock->weights.allocation;
    stc_emit_wait(s->emitter, &stock->gather);
}

static stc_buffer_slice slot_weights(const stc_steward *s, int rank, stc_slot_index address) {
    const stc_unit *unit = &placement_of(s)->units.items[address.unit];
    const stc_slot *slot = &unit->slots.items[address.slot];
    stc_buffer_slice weights = stc_slice_elements(stock_of(s, rank, address.unit)->weights,
                                                  unit->used, slot->first, slot->count);
    weights.pack =
        stc_find_weight_replica(placement_of(s), address.unit, rank)->packs[address.slot];
    weights.packed = weights.pack >= 0;
    return weights;
}

stc_buffer_slice stc_steward_weight(const stc_steward *steward, int parameter) {
    return slot_weights(steward, steward->tour.rank, placement_of(steward)->slot_of[parameter]);
}

void stc_steward_renew_packs(stc_steward *steward, int rank, stc_instruction about) {
    const stc_units *units = &placement_of(steward)->units;
    about.opcode = STC_DO_PREPACK;
    for (int unit = 0; steward->depots[rank].unpacked && unit < units->count; unit++) {
        stc_stock *stock = stock_of(steward, rank, unit);
        if (!stock->requested || stock->gather.instruction || stock->packed)
            continue;
        stock->packed = true;
        for (int slot = 0; slot < units->items[unit].slots.count; slot++) {
            stc_buffer_slice weights = slot_weights(steward, rank, (stc_slot_index){unit, slot});
            about.subject = units->items[unit].slots.items[slot].parameter;
            about.condition =
                staleness(&units->items[unit], units->items[unit].slots.items[slot].trained);
            if (weights.packed) {
                stc_emit_argument(steward->emitter, rank, weights, false);
                stc_emit(steward->emitter, rank, about);
            }
        }
    }
    steward->depots[rank].unpacked = false;
}

void stc_steward_refresh(stc_steward *steward, int rank, stc_instruction about) {
    for (int unit = 0; unit < placement_of(steward)->units.count; unit++) {
        const stc_weight_replica *copy = stc_find_weight_replica(placement_of(steward), unit, rank);
        if (copy && copy->whole.bytes) {
            request(steward, rank, about, unit);
            receive(steward, rank, unit);
        }
    }
    stc_steward_renew_packs(steward, rank, about);
}

// Starts the gathers of the next units that the tour has yet to read, up to the limit.
static void prefetch(stc_steward *s, int visit) {
    int allowed = placement_of(s)->options.sharding.prefetch_limit;
    for (int i = 0; allowed > 0 && i < s->itinerary.count; i++) {
        const stc_stock *stock = stock_of(s, s->tour.rank, s->itinerary.items[i]);
        if (stock->last_read <= visit + 1 || (stock->requested && !stock->gather.instruction))
            continue;
        request(s, s->tour.rank, s->tour.about, s->itinerary.items[i]);
        allowed--;
    }
}

// ---- Gradients ----

static void end_reduction(stc_steward *s, int rank) {
    stc_depot *depot = &s->depots[rank];
    if (!depot->reduction.instruction)
        return;
    stc_emit_wait(s->emitter, &depot->reduction);
    if (!depot->to_clear.allocation)
        stc_emit_clear(s->emitter, rank, depot->about, depot->to_clear);
}

static void begin_reduction(stc_steward *s, int rank, stc_instruction about, int unit,
                            stc_fsdp_collective traffic, stc_buffer_slice source,
                            stc_buffer_slice target) {
    stc_depot *depot = &s->depots[rank];
    end_reduction(s, rank);
    about.condition = STC_ALWAYS;
    depot->reduction = start_traffic(s, rank, about, unit, traffic, source, target);
    depot->to_clear = source;
    depot->about = about;
}

static bool reduces_at_each_use(const stc_steward *s, int unit) {
    return placement_of(s)->units.items[unit].shard_layout.reduces_at_each_use &&
           s->accumulation == STC_SYNCHRONIZED;
}

static void reduce_whole(stc_steward *s, stc_instruction about, int unit,
                         const stc_accumulator *accumulator) {
    stc_depot *depot = &s->depots[accumulator->rank];
    if (!placement_of(s)->units.items[unit].shard_layout.reduces || reduces_at_each_use(s, unit) ||
        s->accumulation == STC_UNSYNCHRONIZED)
        return;
    for (int i = 0; i < depot->reduced.count; i++)
        if (depot->reduced.items[i] == accumulator)
            return;
    STC_PUSH(&s->emitter->heap, &depot->reduced, accumulator);
    begin_reduction(s, accumulator->rank, about, unit, STC_AUX_REDUCE_SCATTER, accumulator->whole,
                    accumulator->partial);
}

void stc_steward_settle(stc_steward *steward, int rank, stc_instruction about) {
    const stc_placement *d = placement_of(steward);
    for (stc_fsdp_collective traffic = STC_AUX_REDUCE_SCATTER;
         traffic <= STC_AUX_REDUCE_ACROSS && steward->accumulation != STC_UNSYNCHRONIZED;
         traffic++) {
        for (int unit = d->units.count - 1; unit >= 0; unit--) {
            for (int i = 0; i < d->states[unit].accumulators.count; i++) {
                const stc_accumulator *accumulator = &d->states[unit].accumulators.items[i];
                if (accumulator->rank == rank && traffic == STC_AUX_REDUCE_SCATTER)
                    reduce_whole(steward, about, unit, accumulator);
                else if (accumulator->rank == rank &&
                         stc_unit_has_collective(&d->units.items[unit], STC_AUX_REDUCE_ACROSS))
                    begin_reduction(steward, rank, about, unit, STC_AUX_REDUCE_ACROSS,
                                    accumulator->partial, accumulator->total);
            }
        }
    }
    end_reduction(steward, rank);
}

// The argument through which the visit's layer can store a parameter's gradient without adding, or
// NULL.
static const stc_layer_argument *storing_argument(const stc_steward *s, int parameter) {
    const stc_layer_signature *layer = &s->signature->layers[layer_at(s, s->visit)];
    for (const stc_layer_argument *argument = layer->arguments.items;
         argument < layer->arguments.items + layer->arguments.count; argument++)
        if (argument->role == STC_ROLE_ACCUMULATOR && argument->index == parameter)
            return argument->use.can_store && argument->use.touched & s->tour.phases ? argument
                                                                                     : NULL;
    return NULL;
}

static void clear_part(stc_steward *s, stc_buffer_slice whole, int64_t from, int64_t to) {
    whole.offset += from;
    whole.bytes = to - from;
    if (whole.bytes > 0)
        stc_emit_clear(s->emitter, s->tour.rank, s->tour.about, whole);
}

// Makes the buffer for one micro-batch's gradients of a unit. Most of them are products, which
// store theirs, so only the rest is cleared. An empty micro-batch adds zeros.
static void start_accumulator(stc_steward *s, int unit) {
    const stc_placement *d = placement_of(s);
    const stc_unit *u = &d->units.items[unit];
    stc_stock *stock = stock_of(s, s->tour.rank, unit);
    stock->first_sum = s->visit + 1;
    stock->accumulator = stc_emit_unit_allocation(
        s->emitter, s->tour.rank, d->states[unit].accumulators.items[0].whole.bytes);
    stc_instruction if_empty = s->tour.about;
    if_empty.condition = STC_IF_EMPTY;
    stc_emit_clear(s->emitter, s->tour.rank, if_empty, stock->accumulator);

    int64_t done = 0;
    for (const stc_slot *slot = u->slots.items; slot < u->slots.items + u->slots.count; slot++) {
        const stc_layer_argument *argument = storing_argument(s, slot->parameter);
        int64_t start = slot->first * stc_dtype_bytes(u->summed);
        if (argument) {
            clear_part(s, stock->accumulator, done, start);
            done = start + argument->use.bytes;
        }
    }
    clear_part(s, stock->accumulator, done, stock->accumulator.bytes);
}

stc_buffer_slice stc_steward_accumulator(const stc_steward *steward, int parameter, int layer) {
    const stc_placement *d = placement_of(steward);
    int unit = d->slot_of[parameter].unit;
    const stc_slot *slot = stc_slot_of(d, parameter);
    const stc_stock *stock = stock_of(steward, steward->tour.rank, unit);
    bool temporary = reduces_at_each_use(steward, unit);
    stc_buffer_slice sum = stc_slice_elements(
        temporary ? stock->accumulator : stc_find_accumulator(d, unit, layer)->whole,
        d->units.items[unit].summed, slot->first, slot->count);
    sum.fresh =
        temporary && stock->first_sum == steward->visit + 1 && storing_argument(steward, parameter);
    return sum;
}

// ---- Tours ----

// The unit of the next argument from `*argument` on that has this role and is touched during a
// visit, or -1.
static int next_unit(const stc_steward *s, int visit, stc_role role, int *argument) {
    const stc_layer_signature *layer = &s->signature->layers[layer_at(s, visit)];
    while (*argument < layer->arguments.count) {
        const stc_layer_argument *p = &layer->arguments.items[(*argument)++];
        if (p->role == role && p->use.touched & s->tour.phases)
            return placement_of(s)->slot_of[p->index].unit;
    }
    return -1;
}

#define EACH_UNIT(steward, visit, role)                                                            \
    for (int argument = 0, unit; (unit = next_unit((steward), (visit), (role), &argument)) >= 0;)

void stc_steward_begin_tour(stc_steward *steward, const stc_tour *tour) {
    steward->tour = *tour;
    steward->itinerary.count = 0;
    steward->gathers = false;
    for (int visit = 0; visit < tour->count; visit++) {
        EACH_UNIT (steward, visit, STC_ROLE_WEIGHT) {
            stc_stock *stock = stock_of(steward, tour->rank, unit);
            if (!stock->last_read) {
                STC_PUSH(&steward->emitter->heap, &steward->itinerary, unit);
                stock->first_read = visit + 1;
                steward->gathers |= !stock->requested;
            }
            stock->last_read = visit + 1;
        }
        EACH_UNIT (steward, visit, STC_ROLE_ACCUMULATOR) {
            stock_of(steward, tour->rank, unit)->last_sum = visit + 1;
        }
    }
}

void stc_steward_arrive(stc_steward *steward, int visit) {
    const stc_placement *d = placement_of(steward);
    const stc_tour *tour = &steward->tour;
    steward->visit = visit;
    steward->arrival = steward->emitter->program->ranks[tour->rank].instructions.count;
    EACH_UNIT (steward, visit, STC_ROLE_WEIGHT) {
        request(steward, tour->rank, tour->about, unit);
    }
    EACH_UNIT (steward, visit, STC_ROLE_WEIGHT) {
        receive(steward, tour->rank, unit);
    }
    if (tour->direction > 0 ? !d->options.sharding.no_forward_prefetch
                            : d->options.sharding.backward_prefetch == STC_PREFETCH_BEFORE)
        prefetch(steward, visit);

    EACH_UNIT (steward, visit, STC_ROLE_ACCUMULATOR) {
        if (reduces_at_each_use(steward, unit) &&
            !stock_of(steward, tour->rank, unit)->accumulator.bytes)
            start_accumulator(steward, unit);
    }
}

// The timeline shows layers only where it has gathers to hold them against.
static void add_layer_spans(stc_steward *s, int visit) {
    stc_rank_program *own = &s->emitter->program->ranks[s->tour.rank];
    for (int at = s->arrival; s->gathers && at < own->instructions.count; at++)
        if (own->instructions.items[at].opcode == STC_DO_RUN)
            add_span(s, s->tour.rank, &own->instructions.items[at], STC_SPAN_LAYER, -1, visit + 1,
                     0);
}

void stc_steward_depart(stc_steward *steward, int visit) {
    const stc_placement *d = placement_of(steward);
    const stc_tour *tour = &steward->tour;
    bool released = false;
    add_layer_spans(steward, visit);
    EACH_UNIT (steward, visit, STC_ROLE_WEIGHT) {
        stc_stock *stock = stock_of(steward, tour->rank, unit);
        if (stock->last_read != visit + 1)
            continue;
        stock->last_read = 0;
        stock->requested = !stock->weights.allocation;
        released |= !stock->requested;
    }
    if (released && tour->direction < 0 &&
        d->options.sharding.backward_prefetch == STC_PREFETCH_AFTER)
        prefetch(steward, visit);

    EACH_UNIT (steward, visit, STC_ROLE_ACCUMULATOR) {
        stc_stock *stock = stock_of(steward, tour->rank, unit);
        const stc_accumulator *accumulator =
            stc_find_accumulator(d, unit, layer_at(steward, visit));
        if (stock->last_sum != visit + 1 && !d->units.items[unit].tied)
            continue;
        if (stock->accumulator.bytes)
            begin_reduction(steward, tour->rank, tour->about, unit, STC_AUX_REDUCE_SCATTER,
                            stock->accumulator, accumulator->partial);
        else if (tour->final)
            reduce_whole(steward, tour->about, unit, accumulator);
        stock->accumulator = (stc_buffer_slice){0};
    }
}
